"""How the benchmarks time things."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp

TURNS = 5

Item = TypeVar("Item")


def side_by_side(
    sides: Mapping[str, Callable[[Item], object]], items: Sequence[Item]
) -> dict[str, float]:
    """Each side's median seconds for an item.

    The sides take turns, so that a drift in the machine's speed falls on all. Each starts with
    an untimed call. The pause lets the threads of the side before it stop spinning.
    """
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for turn in range(min(TURNS, len(items))):
        for name, work in sides.items():
            time.sleep(0.25)
            if not turn:
                jax.block_until_ready(work(items[0]))
            for item in items[turn::TURNS]:
                started = time.perf_counter()
                jax.block_until_ready(work(item))
                seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(values) for name, values in seconds.items()}


class Matmul:
    """A large float32 product, by whose speed steps and machines are compared."""

    def __init__(self, size: int = 2_048) -> None:
        self._matrix, self.flops = jnp.ones((size, size)), 2 * size**3
        self._product = jax.jit(jnp.matmul)

    def __call__(self, _: object) -> jax.Array:
        return self._product(self._matrix, self._matrix)
