"""The training loss."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dsi_t5x.model.t5 import T5, Params

Batch = Mapping[str, Int[Array | np.ndarray, "batch length"]]


def cross_entropy(
    network: T5, params: Params, batch: Batch, dropout_key: PRNGKeyArray | None = None
) -> Float[Array, ""]:
    """The mean cross-entropy of the target tokens in a batch from `EncDecFeatureConverter`."""
    log_probs = target_log_probs(network, params, batch, dropout_key)
    return -jnp.average(log_probs, weights=batch["decoder_loss_weights"])


def target_log_probs(
    network: T5, params: Params, batch: Batch, dropout_key: PRNGKeyArray | None = None
) -> Float[Array, "batch targets"]:
    """The log-probability of each target token.

    The softmax spans all of the network's outputs, with no regard to the trie. Search sums these
    same log-probabilities, and masks invalid tokens after the softmax.
    """
    logits = network.apply(
        {"params": params},
        batch["encoder_input_tokens"],
        batch["decoder_input_tokens"],
        enable_dropout=dropout_key is not None,
        rngs=None if dropout_key is None else {"dropout": dropout_key},
    )
    log_probs = jax.nn.log_softmax(jnp.asarray(logits))
    labels = batch["decoder_target_tokens"][..., None] - network.first_output
    return jnp.take_along_axis(log_probs, labels, axis=-1, mode="clip")[..., 0]
