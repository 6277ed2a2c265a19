"""A TPU slice, through gcloud. Each command is printed, and run only if asked."""

import dataclasses
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dsi_t5x.errors import DsiError
from dsi_t5x.slices import Slice

_CHECKOUT = Path(__file__).resolve().parent.parent
_SHIPPED = (
    *("dsi_t5x", "gin", "tasks", "tools", "README.md", "setup.py", "pyproject.toml"),
    *("constraints.txt", "requirements-t5x.txt"),
)
_ARCHIVE = "dsi-t5x.tar.gz"
# The images come with Python 3.10, so uv fetches 3.11.
_INSTALL = " && ".join(
    [
        f"mkdir -p dsi-t5x && tar -xzf {_ARCHIVE} -C dsi-t5x && cd dsi-t5x",
        "python3 -m pip install --user --quiet uv",
        "python3 -m uv venv --allow-existing --python 3.11 .venv",
        "python3 -m uv pip install -p .venv --compile-bytecode -c constraints.txt -e '.[t5x,tpu]'",
        "python3 -m uv pip install -p .venv --no-deps -r requirements-t5x.txt",
    ]
)
# A job holds the lock while it runs, and leaves its exit status in a file.
_STATUS = (
    "if flock -n dsi.lock true; then cat dsi.exit 2>/dev/null || echo idle; else echo running; fi"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TpuVm:
    name: str
    zone: str
    project: str | None
    tpu: Slice
    spot: bool
    execute: bool

    def create(self) -> None:
        flags = [f"--accelerator-type={self.tpu.name}", f"--version={self.tpu.runtime}"]
        self._gcloud("create", self.name, *flags, *["--spot"] * self.spot)

    def install(self) -> None:
        """Sends this checkout as it is, changes included, to every worker, and installs it."""
        with tempfile.TemporaryDirectory(prefix="dsi-") as scratch:
            archive = str(Path(scratch, _ARCHIVE)) if self.execute else _ARCHIVE
            self._run(
                ["tar", "-czf", archive, "--exclude=__pycache__", "-C", str(_CHECKOUT), *_SHIPPED]
            )
            self._gcloud("scp", archive, f"{self.name}:{_ARCHIVE}", "--worker=all")
        self._on_workers(_INSTALL)

    def start(self, command: Sequence[str]) -> None:
        """Starts a job that outlives the connection, unless one is running."""
        job = f"rm -f dsi.exit; ({_in_project(command)}); echo $? > dsi.exit"
        self._on_workers(
            f"nohup flock -n dsi.lock sh -c {shlex.quote(job)} >> dsi.log 2>&1 < /dev/null &"
        )

    def run(self, command: Sequence[str]) -> None:
        self._on_workers(_in_project(command))

    def logs(self) -> None:
        self._on_workers("tail -n 40 dsi.log")

    def delete(self) -> None:
        self._gcloud("delete", self.name, "--quiet")

    def state(self) -> str:
        """Such as READY or PREEMPTED."""
        return self._gcloud("describe", self.name, "--format=value(state)", capture=True).strip()

    def job_statuses(self) -> set[str]:
        """What the workers say: `running`, `idle` or an exit status."""
        lines = self._on_workers(_STATUS, capture=True).splitlines()
        return {
            line for line in map(str.strip, lines) if line in ("running", "idle") or line.isdigit()
        }

    def _on_workers(self, script: str, capture: bool = False) -> str:
        return self._gcloud(
            "ssh", self.name, "--worker=all", f"--command={script}", capture=capture
        )

    def _gcloud(self, *arguments: str, capture: bool = False) -> str:
        where = [f"--zone={self.zone}", *([f"--project={self.project}"] if self.project else [])]
        return self._run(["gcloud", "compute", "tpus", "tpu-vm", *arguments, *where], capture)

    def _run(self, command: list[str], capture: bool = False) -> str:
        if not (capture and self.execute):
            print(shlex.join(command), flush=True)
        if not self.execute:
            return ""
        stdout = subprocess.PIPE if capture else None
        finished = subprocess.run(command, stdout=stdout, text=True, check=False)
        if finished.returncode:
            raise DsiError(f"{shlex.join(command[:6])} failed with status {finished.returncode}")
        return finished.stdout or ""


def _in_project(command: Sequence[str]) -> str:
    return f"cd dsi-t5x && . .venv/bin/activate && {shlex.join(command)}"
