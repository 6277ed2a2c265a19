"""A TPU slice, through gcloud. Each command is printed, and run only if asked."""

import dataclasses
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from dsi_t5x.errors import DsiError
from dsi_t5x.t5x_bridge.slices import Slice

_CHECKOUT = Path(__file__).resolve().parents[2]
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
# Without these, ssh waits for hours on a worker that went down.
_SSH_FLAGS = ("--ssh-flag=-oConnectTimeout=30", "--ssh-flag=-oServerAliveInterval=30")
_NODES, _QUEUE = "tpu-vm", "queued-resources"
_BOOT = "$(cat /proc/sys/kernel/random/boot_id)"

ABSENT = "ABSENT"
"""The state of a slice that neither exists nor is asked for."""
RUNNING, IDLE, SILENT = "running", "idle", "silent"


@dataclasses.dataclass(frozen=True)
class Job:
    """A command that outlives the connection, as the scripts that a worker runs in its home folder.

    It holds a lock while it runs. Its exit status goes in a file that is named for the boot, so
    that a job which a reboot cut short is `idle`, whatever status it ended with.
    """

    name: str
    stem: str
    """What the names of its files begin with."""
    command: Sequence[str]

    @property
    def start(self) -> str:
        """Does nothing if the job is running. Else its old status is gone when this returns."""
        stem = self.stem
        job = f'(cd dsi-t5x && . .venv/bin/activate && "$@"); echo $? > {stem}.exit.{_BOOT}'
        return (
            f"exec 9> {stem}.lock; flock -n 9 || exit 0; rm -f {stem}.exit.*; "
            f"{shlex.join(['setsid', 'sh', '-c', job, stem, *self.command])} "
            f">> {stem}.log 2>&1 < /dev/null & echo $! > {stem}.pid"
        )

    @property
    def stop(self) -> str:
        """With SIGKILL, since JAX's distributed service catches SIGTERM."""
        lock = f"{self.stem}.lock"
        return f"flock -n {lock} true || kill -9 -$(cat {self.stem}.pid); flock -w 60 {lock} true"

    @property
    def status(self) -> str:
        ended = f"cat {self.stem}.exit.{_BOOT} 2>/dev/null || echo {IDLE}"
        return f"if flock -n {self.stem}.lock true; then {ended}; else echo {RUNNING}; fi"

    @property
    def log(self) -> str:
        return f"tail -n 40 {self.stem}.log"


@dataclasses.dataclass(frozen=True, kw_only=True)
class TpuVm:
    """A slice, and the queued resource of the same name that asks for it."""

    name: str
    zone: str
    project: str | None
    execute: bool
    scratch: Path
    """A folder on this machine, for the archive of the checkout."""

    def request(self, tpu: Slice, spot: bool) -> None:
        """Joins the zone's queue, and returns without waiting for the slice."""
        flags = [f"--accelerator-type={tpu.name}", f"--runtime-version={tpu.runtime}"]
        flags += [f"--node-id={self.name}", *["--spot"] * spot]
        self._run(self._gcloud(_QUEUE, "create", self.name, *flags))

    def install(self) -> None:
        """Installs this checkout on every worker, changes included, as it was the first time."""
        archive = str(self.scratch / _ARCHIVE) if self.execute else _ARCHIVE
        if not (self.scratch / _ARCHIVE).exists():
            self._run(
                ["tar", "-czf", archive, "--exclude=__pycache__", "-C", str(_CHECKOUT), *_SHIPPED]
            )
        self._run(self._gcloud(_NODES, "scp", archive, f"{self.name}:{_ARCHIVE}", "--worker=all"))
        self.on_workers(_INSTALL)

    def on_workers(self, script: str) -> None:
        self._run(self._ssh(script))

    def delete(self) -> None:
        """Deletes the request with its slice, or else a slice that was made without one."""
        if self.execute and self._listed(_QUEUE, "state.state") == [ABSENT]:
            self._run(self._gcloud(_NODES, "delete", self.name, "--quiet"))
        else:
            self._run(self._gcloud(_QUEUE, "delete", self.name, "--force", "--quiet"))

    def state(self) -> str | None:
        """The slice's state, such as READY, or its request's while there is no slice.

        It is None if gcloud cannot tell.
        """
        words = self._listed(_NODES, "state,health")
        if words == [ABSENT]:
            words = self._listed(_QUEUE, "state.state,state.stateInitiator")
        if words == ["READY", "UNHEALTHY_MAINTENANCE"]:
            return "UNDER_MAINTENANCE"
        if words == ["SUSPENDED", "USER"]:
            return "DELETED"
        return words[0] if words else None

    def show_failure(self) -> None:
        """Has gcloud print why the request failed."""
        cause = "--format=value(state.failedData.error.message)"
        self._run(self._gcloud(_QUEUE, "describe", self.name, cause))

    def statuses(self, job: Job) -> set[str]:
        """What the workers say: `running`, `idle` or an exit status. `silent` if some do not."""
        answers = self._ask(self._ssh(job.status))
        lines = map(str.strip, answers.stdout.splitlines())
        found = {line for line in lines if line in (RUNNING, IDLE) or line.isdigit()}
        return found | {SILENT} if answers.returncode or not found else found

    def _listed(self, group: str, fields: str) -> list[str]:
        """`describe` fails alike for a thing that is gone and a network that is, so this lists."""
        listed = self._ask(self._gcloud(group, "list", f"--format=value(name.basename(),{fields})"))
        rows = map(str.split, listed.stdout.splitlines())
        own = (row[1:] for row in rows if row[:1] == [self.name])
        return [] if listed.returncode else next(own, [ABSENT])

    def _ssh(self, script: str) -> list[str]:
        flags = "--worker=all", f"--command={script}", *_SSH_FLAGS
        return self._gcloud(_NODES, "ssh", self.name, *flags)

    def _gcloud(self, *arguments: str) -> list[str]:
        where = [f"--zone={self.zone}", *([f"--project={self.project}"] if self.project else [])]
        return ["gcloud", "compute", "tpus", *arguments, *where]

    def _run(self, command: list[str]) -> None:
        print(shlex.join(command), flush=True)
        if self.execute and (status := subprocess.run(command, check=False).returncode):
            raise DsiError(f"{shlex.join(command[:6])} failed with status {status}")

    def _ask(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        """Runs a command that is repeated at each poll, and so shows its notes only if it fails."""
        if not self.execute:
            self._run(command)
            return subprocess.CompletedProcess(command, 0, "")
        finished = subprocess.run(command, input="", capture_output=True, text=True, check=False)
        if finished.returncode:
            sys.stderr.write(finished.stderr)
        return finished
