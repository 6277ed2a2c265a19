"""Has T5X's trainer refresh the parameters that a model computes, before they are used."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any

import flax
import gin
from t5x import utils
from t5x.trainer import ArrayMapFuture, BaseTrainer

from dsi_t5x.models.base import Batch, Model
from dsi_t5x.t5x_bridge import run


def refreshed(
    trainer_cls: Callable[..., BaseTrainer], saving: utils.SaveCheckpointConfig, **arguments: Any
) -> BaseTrainer:
    """Calls `Model.refreshed` at the steps that are scored or saved, since it may read the corpus.

    So every checkpoint is ready to be searched.
    """
    trainer, bridge = trainer_cls(**arguments), arguments["model"]
    if type(bridge.model).refreshed is Model.refreshed:
        return trainer
    # Copying a binding's value resolves its macro.
    eval_period, last = (
        copy.deepcopy(gin.query_parameter(f"train.{name}"))
        for name in ("eval_period", "total_steps")
    )
    first, period = run.first_step(), math.gcd(eval_period or 0, saving.period or 0) or last

    def refresh(state: Any) -> Any:
        params, trie = flax.core.unfreeze(state.params), state.flax_mutables["trie"]
        params |= bridge.model.refreshed(params, bridge.trie.with_arrays(trie))
        return state.replace_params(flax.core.freeze(params))

    axes, usual = arguments["train_state_axes"], trainer.train
    on_devices = arguments["partitioner"].partition(refresh, (axes,), axes, donate_argnums=(0,))

    def train(batches: Iterator[Batch], steps: int, start_step: int) -> ArrayMapFuture:
        metrics, step = usual(batches, steps, start_step), start_step + steps
        if (step - first) % period == 0 or step in (last, *(saving.checkpoint_steps or ())):
            trainer.train_state = on_devices(trainer.train_state)
        return metrics

    trainer.train = train
    return trainer
