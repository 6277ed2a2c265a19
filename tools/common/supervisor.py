"""Gets a slice, and sees a job through on it though it is pre-empted, repaired or rebooted."""

import collections
import contextlib
import time
from collections.abc import Callable

from dsi_t5x import console
from dsi_t5x.errors import DsiError
from tools.common.tpu_vm import ABSENT, IDLE, RUNNING, SILENT, Job, TpuVm

# UNKNOWN follows a failed repair. A request is SUSPENDED once Google has taken its slice back.
# States that are in neither list pass by themselves.
_LOST = ("PREEMPTED", "TERMINATED", "UNKNOWN", "SUSPENDED", "FAILED")
_WITHDRAWN = {
    ABSENT: "does not exist; to go on, run create install train watch",
    "DELETED": "was deleted; to go on, run create install train watch",
    "STOPPED": "was stopped; to go on, run gcloud compute tpus tpu-vm start, then train watch",
}
# In these states Google may refuse to delete a request, until it has finished its own work.
_BUSY = ("CREATING", "PROVISIONING", "DELETING", "SUSPENDING")
# When one worker goes down the others fail, possibly before the slice says why. So a failure is
# believed only when this many polls in a row have seen it.
_TRIES = 3
_SILENT_POLLS = 60


class SliceWithdrawnError(DsiError):
    """Somebody stopped or deleted the slice, which is not ours to undo."""


class Supervisor:
    def __init__(self, vm: TpuVm, request: Callable[[], None], poll_seconds: float) -> None:
        self._vm, self._request, self._poll_seconds = vm, request, poll_seconds
        self.is_queued = False
        """Whether a request of ours is waiting, which could start a bill at any time."""

    def create(self) -> None:
        """Asks for the slice, and waits with no limit until the zone has one."""
        vm = self._vm
        if not vm.execute:
            self._request()
            return
        state = vm.state()
        if state in (*_LOST, "DELETED"):
            self.release()
        elif state != ABSENT:
            remedy = "leave out create to use it, or delete it" if state else "see gcloud's error"
            raise DsiError(f"{vm.name} is {state or 'out of reach'}; {remedy}")
        self._join_queue(tries=_TRIES)
        self._await_ready(tries=_TRIES)

    def delete(self) -> None:
        if self._vm.execute and self._vm.state() == ABSENT:
            raise DsiError(f"there is no {self._vm.name} to delete; check --name and --zone")
        self.release()

    def release(self) -> None:
        """Leaves neither a slice nor a request."""
        vm, failures = self._vm, 0
        while not self._try(vm.delete) and (state := vm.state()) != ABSENT:
            failures += state not in _BUSY
            if failures == _TRIES:
                raise DsiError(f"{vm.name} is not deleted, and may cost money; run delete again")
            time.sleep(self._poll_seconds)
        self.is_queued = False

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
                self._replace()
                self._await_ready()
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

    def _await_ready(self, tries: int | None = None) -> bool:
        """Waits with no limit, and replaces a lost slice. Returns whether it had to wait.

        `tries` limits the requests that may fail, while none is known to be sound.
        """
        vm, waited, failures = self._vm, False, 0
        while (state := vm.state()) != "READY":
            waited = True
            if state == "FAILED":
                self._try(vm.show_failure)
                if (failures := failures + 1) == tries:
                    self.release()
                    raise DsiError(f"{tries} requests for {vm.name} failed; the cause is above")
            if state in _LOST:
                console.note(f"{vm.name} is {state}, and is being replaced.")
                self._replace()
            elif state in _WITHDRAWN:
                raise SliceWithdrawnError(f"{vm.name} {_WITHDRAWN[state]}")
            else:
                console.note(f"Waiting for {vm.name}, which is {state or 'out of reach'}.")
            time.sleep(self._poll_seconds)
        self.is_queued = False
        return waited

    def _replace(self) -> None:
        while not self._try(self.release):
            time.sleep(self._poll_seconds)
        self._join_queue()

    def _join_queue(self, tries: int | None = None) -> None:
        """A request may have been made though gcloud failed, so the queue is looked at then."""
        self.is_queued, failures = True, 0
        while not self._try(self._request) and (state := self._vm.state()) in (ABSENT, None):
            if (failures := failures + 1) == tries:
                if state is None:
                    self.release()
                raise DsiError(f"{self._vm.name} could not be asked for; the cause is above")
            time.sleep(self._poll_seconds)

    @staticmethod
    def _try(step: Callable[[], None]) -> bool:
        """Whether a step succeeded. If not, gcloud has said why."""
        with contextlib.suppress(DsiError):
            step()
            return True
        return False
