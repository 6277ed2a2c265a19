"""The model's optimizer, as T5X updates and shards one."""

from collections.abc import Callable
from typing import Any

import flax
import jax
from flax import traverse_util
from jaxtyping import PyTree
from t5x import adafactor, optimizers

from dsi_t5x.models.base import Model
from dsi_t5x.training.optimizers import optimizer_for

PLAIN_AXES = ("length", "stack")
"""Those of the tensors that are never sharded or factored."""


def of_the_recipe(
    model: Model, adafactor_cls: Callable[..., optimizers.OptimizerDef]
) -> optimizers.OptimizerDef:
    """The one that `Optimizer.name` names. Adafactor is T5X's, whose factors follow the shards."""
    if model.settings.optimizer.name != "adafactor":
        return _Optax(optimizer_for(model))
    return adafactor_cls(**{} if model.scales_updates else {"multiply_by_parameter_scale": False})


def factor_rules() -> Any:
    plain_axes = dict.fromkeys(PLAIN_AXES, adafactor.FactorDim.NONE)
    return adafactor.standard_logical_factor_rules().copy(plain_axes)


class _Optax(optimizers.OptaxWrapper):
    """T5X's wrapper ignores the trainer's learning rate, and cannot shard Muon's state."""

    def apply_gradient(
        self, hyper_params: Any, params: PyTree, state: optimizers.OptimizerState, grads: PyTree
    ) -> tuple[PyTree, optimizers.OptimizerState]:
        updates, moments = self.optax_optimizer.update(grads, state.param_states, params)
        moved = jax.tree.map(lambda p, u: p + hyper_params.learning_rate * u, params, updates)
        return moved, optimizers.OptimizerState(step=state.step + 1, param_states=moments)

    def derive_logical_axes(self, optimizer: Any, param_logical_axes: PyTree) -> Any:
        """A moment is sharded as the parameter is in which its path ends, unless it is factored."""
        axes = traverse_util.flatten_dict(flax.core.unfreeze(param_logical_axes))
        params = traverse_util.flatten_dict(flax.core.unfreeze(optimizer.target))

        def axes_of(path: tuple[Any, ...], moment: Any) -> Any:
            own = next((path[n:] for n in range(len(path)) if path[n:] in axes), None)
            return axes[own] if own and getattr(moment, "shape", ()) == params[own].shape else None

        return optimizer.restore_state(
            traverse_util.path_aware_map(axes_of, optimizer.state_dict())
        )
