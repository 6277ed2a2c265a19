"""Has T5X's trainer take batches of several widths, and log the pace of the run."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
from t5x.trainer import ArrayMapFuture, BaseTrainer

from dsi_t5x import recipes
from dsi_t5x.models.base import Batch
from dsi_t5x.settings import Run
from dsi_t5x.t5x_bridge import applied
from dsi_t5x.training.pace import Pace
from dsi_t5x.training.widths import CompiledSteps, trimmed


def paced(trainer_cls: Callable[..., BaseTrainer], **arguments: Any) -> BaseTrainer:
    """It wraps a trainer, since a subclass would miss the bindings of `trainer.Trainer`."""
    trainer = trainer_cls(**arguments)
    buckets, usual = arguments["model"].model.settings.tasks.length_buckets, trainer.train
    compiled = CompiledSteps(trainer._partitioned_train_step)
    require_called = lambda: applied.require_called(recipes.bound(Run).recipe)

    def train(batches: Iterator[Batch], steps: int, start_step: int) -> ArrayMapFuture:
        pace = Pace()
        metrics = usual(
            trimmed(pace.timed(itertools.islice(batches, steps)), buckets), steps, start_step
        )
        pace.flops = compiled.take_flops()
        jax.block_until_ready(trainer.train_state)
        trainer.train_metrics_manager.write_scalars(start_step + steps, pace.summary())
        return metrics

    def compile_eval(batches: Mapping[str, Batch]) -> None:
        require_called()  # Before the first evaluation and checkpoint, if there is a dev split.
        type(trainer).compile_eval(trainer, batches)

    def compile_train(batch: Batch) -> None:
        require_called()
        compiled.compile_ahead(trainer.train_state, batch, buckets)

    trainer.compile_eval, trainer.compile_train = compile_eval, compile_train
    trainer.train, trainer._compiled_train_step = train, compiled
    return trainer
