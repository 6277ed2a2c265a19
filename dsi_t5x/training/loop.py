"""The loop: steps until the budget is spent, with checks and checkpoints along the way."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from dsi_t5x import console
from dsi_t5x.model.loss import Batch
from dsi_t5x.model.t5 import Params
from dsi_t5x.settings import Training
from dsi_t5x.store.checkpoints import Checkpoint, Checkpoints
from dsi_t5x.training.budget import Budget
from dsi_t5x.training.monitor import Monitor
from dsi_t5x.training.step import TrainStep

_SECONDS_TO_FINISH = 10
"""Kept back from a time budget, beyond the last check, to write the index and exit."""


class Trained(NamedTuple):
    params: Params
    steps: int
    scores: Mapping[str, float]


def schedule(training: Training) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the learning rate, by progress: up from a tenth, then down to zero."""
    return np.array([0, training.warmup, 1]), training.learning_rate * np.array([0.1, 1, 0])


def train(
    train_step: TrainStep,
    *,
    batches_from: Callable[[int], Iterator[Batch]],
    check: Callable[[Params], Mapping[str, float]],
    training: Training,
    budget: Budget,
    checkpoint_dir: Path,
    summary_dir: Path,
) -> Trained:
    """Trains from the start, or from the checkpoint that a run left when it was cut short."""
    with (
        contextlib.closing(Checkpoints(checkpoint_dir)) as checkpoints,
        contextlib.closing(Monitor(check, summary_dir)) as monitor,
    ):
        state, step, progress = checkpoints.latest(train_step.initial_state())
        if step:
            console.note(f"Resuming from step {step:,}.")
        first_step, saved_at = step, time.monotonic()
        batches = batches_from(step)
        while progress < 1:
            rate = float(np.interp(progress, *schedule(training)))
            state, loss = train_step(state, next(batches), step, rate)
            if step == first_step:
                jax.block_until_ready(loss)
                budget.begin(progress)
                monitor.begin(progress)
            step += 1
            progress = budget.progress(step, 1.5 * monitor.check_seconds + _SECONDS_TO_FINISH)
            monitor.record(step, progress, train_step.params(state), loss, rate)
            if time.monotonic() - saved_at >= 60 * training.checkpoint_minutes and progress < 0.99:
                checkpoints.save(Checkpoint(state, step, progress))
                saved_at = time.monotonic()
        params = train_step.params(state)
        return Trained(params, step, monitor.check(step, 1.0, params))
