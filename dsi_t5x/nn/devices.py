"""Keeps work on the device that holds its examples, where XLA would not.

Both runners trace their steps under a mesh. A search on one machine has none, and is left as it is.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
from jax.sharding import PartitionSpec
from jaxtyping import Array, Float, Int, PyTree

Result = TypeVar("Result")
DATA = "data"
"""The axis of the mesh along which the copies of the model lie, and a batch is split."""


def replicas() -> int:
    """Returns the number of copies of the model in the program that is being traced."""
    return jax.sharding.get_abstract_mesh().shape.get(DATA, 1)


def per_replica(function: Callable[..., Result], shared: PyTree, *batched: Array) -> Result:
    """Has each copy of the model call `function` on `shared` and on its own rows of `batched`.

    No copy waits for another. The results begin with the batch's axis too.
    """
    if replicas() == 1 or len(batched[0]) % replicas():
        return function(shared, *batched)
    split = PartitionSpec(DATA)
    specs = PartitionSpec(), *(split for _ in batched)
    apart = jax.shard_map(function, in_specs=specs, out_specs=split, check_vma=False)
    return apart(shared, *batched)


def top_k(
    scores: Float[Array, "batch n"], k: int
) -> tuple[Float[Array, "batch k"], Int[Array, "batch k"]]:
    """This is `jax.lax.top_k`, for which XLA would copy the whole batch to every device."""
    return per_replica(lambda _, own: jax.lax.top_k(own, k), None, scores)
