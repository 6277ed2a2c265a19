"""A double of `gcloud compute tpus`, whose slice is two workers on this Linux machine.

Each worker has a home folder of its own, and really runs the commands that it is sent. Three
things stand in: this Python's packages for those that uv would fetch, a file for the kernel's boot
id, and plain paths for `file://` ones, which Orbax does not take.
"""

import contextlib
import dataclasses
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path

WORKERS = 2
_DEVICES_PER_WORKER = 2


@dataclasses.dataclass(frozen=True)
class LocalSlice:
    root: Path

    def environment(self) -> dict[str, str]:
        """An environment in which `gcloud` is this double, and nothing asks for cloud metadata."""
        gcloud = shlex.join([sys.executable, __file__, str(self.root)])
        _write_script(self.root / "bin" / "gcloud", f'exec {gcloud} "$@"')
        activate = shlex.quote(f'PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"')
        venv = f"mkdir -p .venv/bin && echo {activate} > .venv/bin/activate"
        _write_script(self.root / "worker-bin" / "python3", f'[ "$3" != venv ] || {{ {venv}; }}')
        return os.environ | {
            "PATH": f"{self.root / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "JAX_PLATFORMS": "cpu",
            "NO_GCE_CHECK": "true",
            "TPU_SKIP_MDS_QUERY": "1",
        }

    @property
    def state(self) -> str | None:
        file = self.root / "slice" / "state"
        return file.read_text() if file.exists() else None

    @property
    def request(self) -> str | None:
        """The name of the queued resource, if there is one."""
        file = self.root / "request"
        return file.read_text() if file.exists() else None

    def run_out_of_stock(self, polls: int) -> None:
        """From now on, a request is granted only when it has been seen waiting this often."""
        (self.root / "stock-out").write_text("." * polls)

    def calls(self) -> list[str]:
        """The verbs that gcloud was given, in order."""
        return (self.root / "calls").read_text().split()

    def home(self, worker: int) -> Path:
        return self.root / "slice" / f"worker-{worker}"

    def preempt(self) -> None:
        (self.root / "slice" / "state").write_text("PREEMPTED")
        for worker in range(WORKERS):
            self.reboot(worker)

    def reboot(self, worker: int) -> None:
        """Ends the worker's jobs, and keeps its disk."""
        home = self.home(worker)
        for file in home.glob("*.pid"):
            with contextlib.suppress(OSError, ValueError):
                # The number of a job that has ended may since have gone to another process.
                if Path(f"/proc/{int(file.read_text())}/cwd").samefile(home):
                    os.killpg(int(file.read_text()), signal.SIGKILL)
        (home / "boot_id").write_text(uuid.uuid4().hex)

    def delete(self) -> None:
        if self.state:
            self.preempt()
            shutil.rmtree(self.root / "slice")
        (self.root / "request").unlink(missing_ok=True)

    def gcloud(self, arguments: Sequence[str]) -> int:
        group, verb, *names = (word for word in arguments[2:] if not word.startswith("--"))
        with (self.root / "calls").open("a") as calls:
            print(verb, file=calls)
        if group == "queued-resources":
            return self._queue(verb, names, arguments)
        if verb == "list":
            if self.state:
                print(self.request, self.state, "HEALTHY", sep="\t")
        elif verb == "scp" and self.state == "READY":
            for worker in range(WORKERS):
                shutil.copy(names[0], self.home(worker) / names[1].partition(":")[2])
        elif verb == "ssh" and self.state == "READY":
            [script] = (word for word in arguments if word.startswith("--command="))
            return self._ssh(script.removeprefix("--command="))
        else:
            print(f"cannot {verb} a slice that is {self.state or 'absent'}", file=sys.stderr)
            return 1
        return 0

    def _queue(self, verb: str, names: Sequence[str], arguments: Sequence[str]) -> int:
        waits, stock_out = self.root / "waits", self.root / "stock-out"
        if verb == "create" and not self.request and f"--node-id={names[0]}" in arguments:
            (self.root / "request").write_text(names[0])
            waits.write_text(stock_out.read_text() if stock_out.exists() else "")
        elif verb == "delete" and self.request and (not self.state or "--force" in arguments):
            self.delete()
        elif verb != "list":
            print(f"cannot {verb} that queued resource", file=sys.stderr)
            return 1
        elif self.request and waits.read_text():
            waits.write_text(waits.read_text()[1:])
            print(self.request, "WAITING_FOR_RESOURCES", sep="\t")
        elif self.request:
            print(self.request, "ACTIVE" if self.state else "PROVISIONING", sep="\t")
            if not self.state:
                self._create()
        return 0

    def _create(self) -> None:
        for worker in range(WORKERS):
            (self.home(worker) / "tmp").mkdir(parents=True)
            self.reboot(worker)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        for file, text in {"address": address, "state": "READY"}.items():
            (self.root / "slice" / file).write_text(text)

    def _ssh(self, script: str) -> int:
        script = script.replace("/proc/sys/kernel/random/boot_id", "boot_id").replace("file://", "")
        shells = [
            subprocess.Popen(["bash", "-c", script], cwd=self.home(i), env=self._worker_env(i))
            for i in range(WORKERS)
        ]
        return max(shell.wait() for shell in shells)

    def _worker_env(self, worker: int) -> dict[str, str]:
        """JAX takes Open MPI's variables for a cluster, with no need to ask the network."""
        address = (self.root / "slice" / "address").read_text()
        return os.environ | {
            "PATH": f"{self.root / 'worker-bin'}{os.pathsep}{os.environ['PATH']}",
            "TMPDIR": str(self.home(worker) / "tmp"),
            "XLA_FLAGS": f"--xla_force_host_platform_device_count={_DEVICES_PER_WORKER}",
            "JAX_COORDINATOR_ADDRESS": address,
            "JAX_COORDINATOR_BIND_ADDRESS": address,
            "OMPI_MCA_orte_hnp_uri": f"0.0;tcp://{address}",
            "OMPI_COMM_WORLD_SIZE": str(WORKERS),
            "OMPI_COMM_WORLD_RANK": str(worker),
            "OMPI_COMM_WORLD_LOCAL_RANK": "0",
        }


def _write_script(path: Path, body: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


if __name__ == "__main__":
    sys.exit(LocalSlice(Path(sys.argv[1])).gcloud(sys.argv[2:]))
