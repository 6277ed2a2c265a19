"""How long a run lasts. The learning rate and the progress bar follow its `progress`."""

import dataclasses
import time
from typing import Protocol


class Budget(Protocol):
    def begin(self, progress: float) -> None:
        """Called when the step has compiled, with the share that earlier runs did."""

    def progress(self, step: int, reserve: float) -> float:
        """The share of the run done after `step` steps, with `reserve` seconds kept for its end."""


@dataclasses.dataclass(frozen=True)
class StepBudget:
    """A number of steps. Nothing depends on the clock."""

    steps: int

    def begin(self, progress: float) -> None:
        pass

    def progress(self, step: int, reserve: float) -> float:
        return min(1.0, step / self.steps)


@dataclasses.dataclass
class TimeBudget:
    """Until a `time.monotonic` deadline. A resumed run takes only its share of the time."""

    deadline: float
    _began: float = dataclasses.field(init=False, default=0.0)
    _done_before: float = dataclasses.field(init=False, default=0.0)

    def begin(self, progress: float) -> None:
        self._began, self._done_before = time.monotonic(), progress

    def progress(self, step: int, reserve: float) -> float:
        available = self.deadline - reserve - self._began
        if available <= 0:
            return 1.0
        return min(1.0, self._done_before + (time.monotonic() - self._began) / available)
