"""A training step for each width of input, so that little arithmetic goes to padding."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PyTree

from dsi_t5x.models.base import Batch
from dsi_t5x.nn.batching import bucket_widths
from dsi_t5x.training.pace import product_flops

_INPUTS = "encoder_input_tokens"
_TILE_ROWS = 8


def tiled(batch: Batch) -> Batch:
    """In a TPU's program, pads the inputs to whole tiles, which it can reshape without a copy.

    The mixture keeps its own widths, so a batch has the same examples on any device.
    """
    device = jax.sharding.get_abstract_mesh().abstract_device
    if not (device and device.device_kind.startswith("TPU")):
        return batch
    spare = -batch[_INPUTS].shape[1] % _TILE_ROWS
    return {**batch, _INPUTS: jnp.pad(batch[_INPUTS], ((0, 0), (0, spare)))}


def trimmed(batches: Iterator[Batch], buckets: int) -> Iterator[Batch]:
    """Cuts each batch's inputs to the narrowest of `buckets` widths that holds them all.

    Under T5X a batch lies on the devices of all hosts, which so agree on its width. It is measured
    a step ahead, or the host would wait for the devices before it could queue the next step.
    """
    if buckets == 1:
        yield from batches
        return
    measured = ((batch, _longest(batch[_INPUTS])) for batch in batches)
    ahead = next(measured, None)
    while ahead:
        (batch, longest), ahead = ahead, next(measured, None)
        width = int(bucket_widths(np.asarray(longest), batch[_INPUTS].shape[1], buckets))
        yield {**batch, _INPUTS: batch[_INPUTS][:, :width]}


def _longest(inputs: Int[Array | np.ndarray, "batch inputs"]) -> Int[Array | np.ndarray, ""]:
    return (inputs != 0).any(axis=0).sum()


class CompiledSteps:
    """Compiles a step when a batch of a new width comes, and counts its operations."""

    def __init__(self, step: jax.stages.Wrapped) -> None:
        self._step, self._flops = step, 0
        self._steps: dict[tuple[int, ...], tuple[jax.stages.Compiled, int]] = {}

    def __call__(self, state: PyTree, batch: Batch, *others: Any) -> Any:
        step, flops = self._compiled(state, batch, *others)
        self._flops += flops
        return step(state, batch, *others)

    def take_flops(self) -> int:
        """The operations of the steps since this was last called."""
        flops, self._flops = self._flops, 0
        return flops

    def compile_ahead(self, state: PyTree, widest: Batch, buckets: int) -> None:
        longest = widest[_INPUTS].shape[1]
        for width in np.unique(bucket_widths(np.arange(1, longest + 1), longest, buckets)):
            self._compiled(state, {**widest, _INPUTS: widest[_INPUTS][:, :width]})

    def _compiled(
        self, state: PyTree, batch: Batch, *others: Any
    ) -> tuple[jax.stages.Compiled, int]:
        if (shape := batch[_INPUTS].shape) not in self._steps:
            flops = product_flops(jax.make_jaxpr(self._step)(state, batch, *others).jaxpr)
            self._steps[shape] = self._step.lower(state, batch, *others).compile(), flops
        return self._steps[shape]
