"""A training step for each width of input, so that little arithmetic goes to padding."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int, PyTree

from dsi_t5x.models.base import Batch
from dsi_t5x.nn.batching import bucket_widths
from dsi_t5x.training.pace import flops_of

_INPUTS = "encoder_input_tokens"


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

    def __init__(self, compile_step: Callable[..., jax.stages.Compiled]) -> None:
        self._compile = compile_step
        self._steps: dict[tuple[int, ...], tuple[jax.stages.Compiled, float]] = {}
        self.flops = 0.0
        """What one device has done in all the steps so far."""

    def __call__(self, state: PyTree, batch: Batch, *others: Any) -> Any:
        step, flops = self._compiled(state, batch, *others)
        self.flops += flops
        return step(state, batch, *others)

    def compile_ahead(self, state: PyTree, widest: Batch, buckets: int) -> None:
        longest = widest[_INPUTS].shape[1]
        for width in np.unique(bucket_widths(np.arange(1, longest + 1), longest, buckets)):
            self._compiled(state, {**widest, _INPUTS: widest[_INPUTS][:, :width]})

    def _compiled(
        self, state: PyTree, batch: Batch, *others: Any
    ) -> tuple[jax.stages.Compiled, float]:
        if (shape := batch[_INPUTS].shape) not in self._steps:
            step = self._compile(state, batch, *others)
            self._steps[shape] = step, flops_of(step)
        return self._steps[shape]
