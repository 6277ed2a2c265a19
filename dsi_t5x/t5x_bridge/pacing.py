"""Has T5X's trainer log the pace of the run."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
from t5x.trainer import ArrayMapFuture, BaseTrainer

from dsi_t5x.models.base import Batch
from dsi_t5x.training.pace import Pace, flops_of


def paced(trainer_cls: Callable[..., BaseTrainer], **arguments: Any) -> BaseTrainer:
    """It wraps a trainer, since a subclass would miss the bindings of `trainer.Trainer`."""
    trainer = trainer_cls(**arguments)
    usual = trainer.train

    def train(batches: Iterator[Batch], steps: int, start_step: int) -> ArrayMapFuture:
        pace = Pace()
        metrics = usual(pace.timed(batches), steps, start_step)
        pace.flops = steps * flops_of(trainer._compiled_train_step)
        jax.block_until_ready(trainer.train_state)
        trainer.train_metrics_manager.write_scalars(start_step + steps, pace.summary())
        return metrics

    trainer.train = train
    return trainer
