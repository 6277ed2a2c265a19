"""A loss: dsi train DIR --gin "Loss.function='examples/focal_loss.py:focal'" """

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from dsi_t5x.extending import Batch, Model, Params, Trie


def focal(
    model: Model, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray, gamma: float = 2.0
) -> Float[Array, ""]:
    """Examples that the model gets right already count for less (Lin et al. 2017)."""
    log_probs = model.log_probs(params, trie, batch)
    return -jnp.mean((1 - jnp.exp(log_probs)) ** gamma * log_probs)
