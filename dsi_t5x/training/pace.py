"""How fast a run goes, and whether its input keeps up. Both runners log this."""

import math
import time
from collections.abc import Iterator
from typing import Any, cast

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params

from dsi_t5x.models.base import Batch

EXAMPLES = "timing/examples_per_second"
WAITING = "timing/share_waiting_for_input"
PEAK = "timing/share_of_peak"

_PEAK_TFLOPS = {
    "TPU v4": 275,
    "TPU v5 lite": 197,
    "TPU v5e": 197,
    "TPU v5": 459,
    "TPU v5p": 459,
    "TPU v6 lite": 918,
    "TPU v6e": 918,
    "NVIDIA H100 80GB HBM3": 989,
    "NVIDIA H200": 989,
}
"""The makers' figures for dense products in bfloat16, by JAX's name for each device."""


def peak_flops() -> float:
    """The operations a second of all the devices together, or 0 if they are not known."""
    return 1e12 * _PEAK_TFLOPS.get(jax.devices()[0].device_kind, 0) * jax.device_count()


def product_flops(program: Jaxpr) -> int:
    """The operations in a program's matrix products, padding included.

    XLA's own count takes a loop's body once, and on a GPU misses the products that go to cuBLAS.
    """
    total = 0
    for step in program.eqns:
        if step.primitive.name == "dot_general":
            (summed, _), _ = step.params["dimension_numbers"]
            left, result = cast(Any, step.invars[0].aval), cast(Any, step.outvars[0].aval)
            total += 2 * result.size * math.prod(left.shape[axis] for axis in summed)
        repeats = step.params["length"] if step.primitive.name == "scan" else 1
        total += repeats * sum(map(product_flops, jaxprs_in_params(step.params)))
    return total


class Pace:
    """Times the steps since it was last started."""

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        self._began, self._waited, self._examples = time.monotonic(), 0.0, 0
        self.flops = 0.0
        """What the devices have done since then. The caller adds to it."""

    def timed(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        asked = time.monotonic()
        for batch in batches:
            self._waited += time.monotonic() - asked
            self._examples += len(batch["encoder_input_tokens"])
            yield batch
            asked = time.monotonic()

    def summary(self) -> dict[str, float]:
        """Call it once the device has finished its steps. It is empty if there were none."""
        if not self._examples:
            return {}
        seconds = time.monotonic() - self._began
        summary = {EXAMPLES: self._examples / seconds, WAITING: self._waited / seconds}
        if self.flops > 0 and (peak := peak_flops()):
            summary[PEAK] = self.flops / seconds / peak
        return summary
