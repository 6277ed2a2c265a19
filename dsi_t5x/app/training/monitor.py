"""What the user sees of a run: a progress bar, a line for each check, and TensorBoard summaries."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import jax
from jaxtyping import Array, Float
from tensorboard.summary import Writer
from tqdm import tqdm

from dsi_t5x import console
from dsi_t5x.app.store.build_folder import Curves
from dsi_t5x.app.training.checks import INDEXING_ACCURACY
from dsi_t5x.app.training.stopping import NotFiniteError
from dsi_t5x.nn.params import Params
from dsi_t5x.training.pace import EXAMPLES, PEAK, WAITING, Pace

_STEPS_PER_SUMMARY = 10
_FIRST_CHECK_SECONDS = 45
_TRAINING_PER_CHECK = 12
"""Checks are spaced so that training gets this many seconds for each of theirs."""
_PACE = {
    EXAMPLES: "{:,.0f} examples a second",
    WAITING: "{:.0%} waiting for input",
    PEAK: "{:.0%} of the peak",
}


class Monitor:
    """Watches a run. It reads the clock, and never changes the weights."""

    def __init__(
        self,
        check: Callable[[Params], Mapping[str, float]],
        summaries: Path,
        check_steps: int | None,
    ) -> None:
        self._check, self._check_steps = check, check_steps
        self._writer = Writer(str(summaries))
        self._bar = tqdm(
            total=1.0,
            bar_format="Training {percentage:3.0f}%|{bar}| {desc}",
            disable=None,
            leave=False,
        )
        self._losses: list[Float[Array, ""]] = []
        self._loss = math.nan
        self.curves: Curves = {}
        self.pace = Pace()
        self.check_seconds = 0.0
        """How long the latest check took."""
        self.begin(0.0)

    def begin(self, progress: float) -> None:
        """Starts the estimate of the time left."""
        self._began, self._done_before = time.monotonic(), progress
        self._next_check = self._began + _FIRST_CHECK_SECONDS
        self.pace.start()

    def record(
        self, step: int, progress: float, params: Params, loss: Float[Array, ""], rate: float
    ) -> None:
        """Takes note of a step, and checks the weights if that is due."""
        # Waiting for the step before keeps the clock honest, and one step queued on the device.
        if self._losses:
            self._require_finite(self._losses[-1], step - 1)
        self._losses.append(loss)
        if step % _STEPS_PER_SUMMARY == 0:
            self._summarise_losses(step)
            self._writer.add_scalar("train/learning_rate", rate, step)
        self._bar.set_description_str(self._status(step, progress), refresh=False)
        self._bar.update(progress - self._bar.n)
        if self._check_steps:
            is_due = step % self._check_steps == 0 and progress < 1
        else:
            is_due = time.monotonic() >= self._next_check and progress < 0.9
        if is_due:
            self.check(step, progress, params)

    def check(self, step: int, progress: float, params: Params) -> Mapping[str, float]:
        self._summarise_losses(step)
        parts, pace = [self._status(step, progress)], self.pace.summary()
        started = time.monotonic()
        scores = self._check(params)
        self.check_seconds = time.monotonic() - started
        wait = max(_FIRST_CHECK_SECONDS, _TRAINING_PER_CHECK * self.check_seconds)
        self._next_check = time.monotonic() + wait

        for name, value in scores.items():
            group = "train" if name == INDEXING_ACCURACY else "dev"
            self._plot(f"{group}/{name}", value, step)
            label = "indexing accuracy" if group == "train" else f"dev {name.title()}"
            parts.append(f"{label} {value:.1%}")
        for name, value in pace.items():
            self._writer.add_scalar(name, value, step)
            parts.append(_PACE[name].format(value))
        self.pace.start()
        self._writer.flush()
        console.note(", ".join(parts))
        return scores

    def close(self) -> None:
        self._bar.close()
        self._writer.close()

    def _plot(self, name: str, value: float, step: int) -> None:
        self._writer.add_scalar(name, value, step)
        self.curves.setdefault(name, []).append((step, value))

    def _summarise_losses(self, step: int) -> None:
        if self._losses:
            self._require_finite(self._losses[-1], step)
            self._loss = statistics.fmean(jax.device_get(self._losses))
            self._plot("train/loss", self._loss, step)
            self._losses.clear()

    def _status(self, step: int, progress: float) -> str:
        parts = [f"step {step:,}"]
        if self._done_before < progress < 1:
            pace = (time.monotonic() - self._began) / (progress - self._done_before)
            parts.append(f"{tqdm.format_interval(pace * (1 - progress))} left")
        if math.isfinite(self._loss):
            parts.append(f"loss {self._loss:.3f}")
        return ", ".join(parts)

    @staticmethod
    def _require_finite(loss: Float[Array, ""], step: int) -> None:
        if not math.isfinite(loss):
            raise NotFiniteError(f"the loss is {loss}", step)
