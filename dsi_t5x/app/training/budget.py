"""How long a run lasts. The learning rate and the progress bar follow its `progress`."""

import dataclasses
import math
import numbers
import time
from collections.abc import Mapping

from dsi_t5x.errors import DsiError
from dsi_t5x.settings import Settings


@dataclasses.dataclass(frozen=True)
class StepBudget:
    """A number of steps. Nothing depends on the clock."""

    steps: int

    def begin(self, progress: float) -> None:
        """Called when the step has compiled, with the share that earlier runs did."""

    def progress(self, step: int, reserve: float) -> float:
        """The share of the run done after `step` steps, with `reserve` seconds kept for its end."""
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


Budget = StepBudget | TimeBudget


@dataclasses.dataclass(frozen=True)
class TrainingLength:
    """What the user asked for: steps, or minutes from now, or neither."""

    steps: int | None = None
    minutes: float | None = None
    started: float = dataclasses.field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        steps, minutes = self.steps, self.minutes
        if steps is not None and minutes is not None:
            raise DsiError("both steps and minutes are given; choose one")
        if steps is not None and (type(steps) is not int or steps < 0):
            raise DsiError(f"steps is {steps!r}; give a whole number, 0 or more")
        is_number = isinstance(minutes, numbers.Real) and not isinstance(minutes, bool)
        if minutes is not None and not (is_number and 0 < minutes < math.inf):
            raise DsiError(f"minutes is {minutes!r}; give a number above zero")

    @property
    def is_given(self) -> bool:
        return bool(self.steps or self.minutes)

    def budget(self, usual_steps: int, reserve: float = 0.0) -> Budget:
        """`reserve` is the seconds of work that will follow the loop."""
        if self.minutes is None:
            return StepBudget(self.steps or usual_steps)
        return TimeBudget(self.started + 60 * self.minutes - reserve)


def usual_steps(settings: Settings, sizes: Mapping[str, int], batch_size: int) -> int:
    """The length of a run that is given none, by the counts of each kind of record."""
    training, rates = settings.training, settings.tasks.rates(sizes)
    shares = {task: batch_size * rate / (sum(rates.values()) or 1) for task, rate in rates.items()}
    if training.query_epochs or not shares["indexing"]:
        kinds = [kind for kind in ("retrieval", "generated") if shares[kind]]
        epoch = sum(sizes[kind] for kind in kinds) / (sum(shares[kind] for kind in kinds) or 1)
        steps = math.ceil((training.query_epochs or training.epochs) * epoch)
        steps *= steps >= training.min_steps
    else:
        epoch = sizes["indexing"] / shares["indexing"]
        steps = max(training.min_steps, math.ceil(training.epochs * epoch))
    return steps if training.max_steps is None else min(steps, training.max_steps)
