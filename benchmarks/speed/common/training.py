"""Training steps to time, and the work that they must do. None of this needs SeqIO."""

from collections.abc import Callable

import jax
import numpy as np
from flax import traverse_util

from dsi_t5x.app.training.step import TrainStep
from dsi_t5x.models.base import Batch
from dsi_t5x.nn.params import Params


def stepper(train_step: TrainStep) -> Callable[[Batch], object]:
    """The real step, which carries its state from call to call."""
    state = train_step.initial_state()

    def step(batch: Batch) -> jax.Array:
        nonlocal state
        state, loss = jax.block_until_ready(train_step(state, batch, 0, 1e-4))
        return loss

    return step


def useful_flops(params: Params, batch: Batch) -> int:
    """Six for each weight of a dense layer and each token, padding aside, that must meet it.

    Attention itself, the output layer and the optimizer count for nothing. The decoder's
    projections of the inputs count once a target token, since that is all we compute.
    """
    tokens = {"encoder": "encoder_input_tokens", "decoder": "decoder_target_tokens"}
    return sum(
        6 * tensor.size * int(np.count_nonzero(batch[tokens[path[0]]]))
        for path, tensor in traverse_util.flatten_dict(params).items()
        if path[0] in tokens and path[-1] == "kernel"
    )
