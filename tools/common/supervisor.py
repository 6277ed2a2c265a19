"""Sees a job through on a slice that may be pre-empted, repaired or rebooted."""

import collections
import contextlib
import time
from collections.abc import Callable

from dsi_t5x import console
from dsi_t5x.errors import DsiError
from tools.common.tpu_vm import ABSENT, IDLE, RUNNING, SILENT, Job, TpuVm

# UNKNOWN follows a failed repair. States that are in neither list pass by themselves.
_LOST = ("PREEMPTED", "TERMINATED", "UNKNOWN")
_WITHDRAWN = {
    ABSENT: "does not exist; to go on, run create install train watch",
    "STOPPED": "was stopped; to go on, run gcloud compute tpus tpu-vm start, then train watch",
}
# When one worker goes down the others fail, possibly before the slice says why. So a failure is
# believed only when this many polls in a row have seen it.
_TRIES = 3
_SILENT_POLLS = 60


class SliceWithdrawnError(DsiError):
    """Somebody stopped or deleted the slice, which is not ours to undo."""


class Supervisor:
    def __init__(self, vm: TpuVm, poll_seconds: float) -> None:
        self._vm, self._poll_seconds = vm, poll_seconds

    def install(self) -> None:
        self._insist(self._vm.install, self._vm.install)

    def start(self, job: Job) -> None:
        def again() -> None:
            self._vm.install()
            self._vm.on_workers(job.start)

        self._insist(lambda: self._vm.on_workers(job.start), again)

    def run(self, job: Job) -> None:
        """Starts a job, waits for its end, and shows its log."""
        self.start(job)
        self.watch(job)
        self._try(lambda: self._vm.on_workers(job.log))

    def watch(self, job: Job) -> None:
        """Returns when every worker has succeeded. A job that a worker has lost starts again."""
        vm = self._vm
        if not vm.execute:
            print(f"# Until {job.name} ends; a lost slice is made again, and a lost job restarted:")
            vm.state()
            vm.statuses(job)
            return
        streak: collections.Counter[str] = collections.Counter()
        while True:
            if self._next_poll():
                streak.clear()
            statuses = vm.statuses(job)
            if statuses == {"0"}:
                return
            trouble = self._tend(job, statuses)
            streak = collections.Counter({trouble: streak[trouble] + 1})
            if streak["worker down"] == _SILENT_POLLS:
                console.note(f"A worker of {vm.name} has not come back.")
                self._await_ready(replace=True)
            elif streak["no restart"] == _TRIES:
                raise DsiError(f"{job.name} could not be restarted; the cause is above")
            elif streak["failed"] == _TRIES:
                self._try(lambda: vm.on_workers(f"{job.log}; {job.stop}"))
                ends = ", ".join(sorted(statuses))
                raise DsiError(f"{job.name} stopped ({ends}); its log is above")

    def _tend(self, job: Job, statuses: set[str]) -> str:
        """Restarts a job that a worker has lost. Returns what is still wrong, if anything."""
        vm, stopped = self._vm, statuses - {"0", RUNNING, SILENT}
        if SILENT in statuses:
            console.note(f"Waiting for every worker of {vm.name} to answer.")
            # Unless another worker's job has stopped, the fault may be in this machine's network.
            return "worker down" if stopped else ""
        if IDLE in statuses:
            console.note(f"A worker is new or has rebooted; restarting {job.name} on all of them.")
            steps = (lambda: vm.on_workers(job.stop), vm.install, lambda: vm.on_workers(job.start))
            return "" if all(map(self._try, steps)) else "no restart"
        return "failed" if stopped else ""

    def _insist(self, step: Callable[[], None], again: Callable[[], None]) -> None:
        """Runs `step`, then `again` until one succeeds or the slice is not to blame."""
        failures = 0
        while True:
            try:
                return step()
            except DsiError:
                step, failures = again, 0 if self._next_poll() else failures + 1
                if failures == _TRIES:
                    raise

    def _next_poll(self) -> bool:
        time.sleep(self._poll_seconds)
        return self._await_ready()

    def _await_ready(self, replace: bool = False) -> bool:
        """Waits with no limit, and makes a lost slice again. Returns whether it had to wait."""
        vm, waited, deleted = self._vm, False, False
        while (state := vm.state()) != "READY" or (replace and not deleted):
            waited = True
            if state in _LOST or (state == "READY" and replace):
                console.note(f"{vm.name} is {state}, and is being replaced.")
                replace, deleted = True, self._try(vm.delete)
            elif state == ABSENT and replace:
                deleted = True
                self._try(vm.create)  # A zone may have no room for days.
            elif state in _WITHDRAWN:
                raise SliceWithdrawnError(f"{vm.name} {_WITHDRAWN[state]}")
            else:
                console.note(f"Waiting for {vm.name}, which is {state or 'out of reach'}.")
            time.sleep(self._poll_seconds)
        return waited

    @staticmethod
    def _try(step: Callable[[], None]) -> bool:
        """Whether a step succeeded. If not, gcloud has said why."""
        with contextlib.suppress(DsiError):
            step()
            return True
        return False
