"""A run's first state."""

from typing import Any

import flax
import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree
from t5x import utils

from dsi_t5x import recipes
from dsi_t5x.mixture.task_data import current
from dsi_t5x.pretrained import weights_for_run
from dsi_t5x.settings import Run


class StateInitializer(utils.TrainStateInitializer):
    """Starts a new run at step 0, from the weights that the one-machine loop would start from."""

    def from_scratch(self, init_rng: PRNGKeyArray) -> Any:
        state, data = super().from_scratch(init_rng), current()
        stored = data.stored
        params = weights_for_run(data.model, stored, recipes.bound(Run).seed)
        mutables = {"trie": stored.trie.arrays(), "reference": params}
        return state.replace_params(_laid_out_like(state.params, params)).replace_flax_mutables(
            _laid_out_like(state.flax_mutables, {n: mutables[n] for n in state.flax_mutables})
        )


def _laid_out_like(sharded: PyTree, values: PyTree) -> PyTree:
    def shard(old: jax.Array, new: Any) -> jax.Array:
        return jax.make_array_from_callback(old.shape, old.sharding, np.asarray(new).__getitem__)

    return jax.tree.map(shard, sharded, flax.core.freeze(values))
