"""The loop: steps until the budget is spent, with checks and checkpoints along the way."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from dsi_t5x import console
from dsi_t5x.app.store.build_folder import Curves
from dsi_t5x.app.store.checkpoints import Checkpoint, Checkpoints
from dsi_t5x.app.training.budget import Budget
from dsi_t5x.app.training.monitor import Monitor
from dsi_t5x.app.training.step import TrainStep
from dsi_t5x.app.training.stopping import (
    LastFiniteWeights,
    NotFiniteError,
    deferring_signals,
    require_finite,
)
from dsi_t5x.models.base import Batch
from dsi_t5x.nn.params import Params
from dsi_t5x.settings import Training
from dsi_t5x.training.optimizers import schedule

_SECONDS_TO_FINISH = 10
"""Kept back from a time budget, beyond the last check, to write the index and exit."""
_WORTH_A_LAST_SAVE = 60
"""Seconds of training that are saved at the end, in case the index cannot be written."""


class TrainingResult(NamedTuple):
    params: Params
    steps: int
    scores: Mapping[str, float]
    curves: Curves
    failure: str | None = None
    """Why the run stopped early. The weights are then the last that were sound."""


def train(
    train_step: TrainStep,
    *,
    batches_from: Callable[[int], Iterator[Batch]],
    check: Callable[[Params], Mapping[str, float]],
    training: Training,
    budget: Budget,
    checkpoint_dir: Path,
    summary_dir: Path,
) -> TrainingResult:
    """Trains from the start, or from the checkpoint that a run left when it was cut short."""
    with (
        deferring_signals() as signals,
        contextlib.closing(Checkpoints(checkpoint_dir)) as checkpoints,
        contextlib.closing(Monitor(check, summary_dir, training.check_steps)) as monitor,
    ):
        state, step, progress, monitor.curves = checkpoints.latest(train_step.initial_state())
        if step:
            console.note(f"Resuming from step {step:,}.")
        first_step, saved_at, sound = step, time.monotonic(), LastFiniteWeights(state.params, step)
        batches = monitor.pace.timed(batches_from(step))
        try:
            while progress < 1:
                rate = float(np.interp(progress, *schedule(training)))
                sound.before_step(state.params, step)
                state, loss = train_step(state, next(batches), step, rate)
                sound.after_step(loss)
                monitor.pace.flops += train_step.take_flops()
                if step == first_step:
                    jax.block_until_ready(loss)
                    budget.begin(progress)
                    monitor.begin(progress)
                step += 1
                progress = budget.progress(step, 1.5 * monitor.check_seconds + _SECONDS_TO_FINISH)
                monitor.record(step, progress, train_step.params(state), loss, rate)

                interval = 60 * training.checkpoint_minutes if progress < 1 else _WORTH_A_LAST_SAVE
                if (stopping := bool(signals)) or time.monotonic() - saved_at >= interval:
                    require_finite(state.params, step)
                    checkpoints.save(Checkpoint(state, step, progress, deepcopy(monitor.curves)))
                    saved_at = time.monotonic()
                if stopping:
                    console.note(f"Saving step {step:,}. The same command resumes from it.")
                    raise KeyboardInterrupt
            require_finite(state.params, step)
            params = train_step.params(state)
            return TrainingResult(params, step, monitor.check(step, 1.0, params), monitor.curves)
        except NotFiniteError as error:
            params = train_step.params(state) | jax.device_put(sound.params)
            return TrainingResult(params, sound.step, check(params), monitor.curves, str(error))
