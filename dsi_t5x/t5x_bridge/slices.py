"""Cloud TPU slices, by the names that gcloud gives them, and the batches that fit on them."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any, Self

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params

from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.mixture.task_data import feature_lengths
from dsi_t5x.models.base import Model, shapes
from dsi_t5x.models.decoding import decode
from dsi_t5x.settings import Pod, Run

_BLOCKS = (2, 2, 1), (2, 2, 2), (2, 2, 4), (2, 4, 4), (4, 4, 4), (4, 4, 8), (4, 8, 8)
_GRIDS = (2, 2), (2, 4), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16)
# For each family: the compiler's name for it, a chip's cores and GiB, the VM image, and its shapes.
_FAMILIES = {
    "v4": ("v4", 2, 32, "tpu-ubuntu2204-base", _BLOCKS),
    "v5litepod": ("v5e", 1, 16, "v2-alpha-tpuv5-lite", _GRIDS),
    "v5p": ("v5", 2, 95, "v2-alpha-tpuv5", _BLOCKS),
    "v6e": ("v6e", 1, 32, "v2-alpha-tpuv6e", _GRIDS),
}
# A slice is named for its cores, while JAX sees one device for each chip.
_SHAPES = {
    f"{family}-{cores * math.prod(shape)}": shape
    for family, (_, cores, _, _, blocks) in _FAMILIES.items()
    for shape in blocks
}
_LEAST_GIB = 16
_SHARE_OF_A_CHIP = 1 / 8
"""What a search's largest result may take. XLA copies and pads it, beside the weights."""


@dataclasses.dataclass(frozen=True)
class Slice:
    name: str
    topology: str
    chips: int
    cores: int
    gib_per_chip: int
    runtime: str
    submesh: tuple[int, ...]
    """The block of chips that shares one model: x, y, z, and cores."""

    @classmethod
    def of(cls, pod: Pod, run: Run, num_heads: int) -> Self:
        """A pod's slice, once it is known that the model and the batch divide among its chips."""
        if pod.slice not in _SHAPES:
            raise DsiError(f"there is no slice {pod.slice!r}; choose from {', '.join(_SHAPES)}")
        shape, submesh = _SHAPES[pod.slice], pod.model_parallel_submesh or (1, 1, 1, 1)
        bounds = (*shape, 1, 1)[:4]
        if len(submesh) != 4 or any(b % s for b, s in zip(bounds, submesh, strict=True)):
            raise DsiError(
                f"Pod.model_parallel_submesh {submesh} does not divide {pod.slice}; "
                f"give four factors of {bounds}"
            )
        chips = math.prod(shape)
        require_divisible(chips, math.prod(submesh), run, num_heads)
        family, cores, gib, runtime, _ = _FAMILIES[pod.slice.partition("-")[0]]
        topology = f"{family}:{'x'.join(map(str, shape))}"
        return cls(pod.slice, topology, chips, chips * cores, gib, runtime, submesh)


def require_divisible(devices: int, per_model: int, run: Run, num_heads: int) -> None:
    """Refuses a model or a batch that cannot be shared out evenly."""
    for count, things in ((devices, "devices"), (num_heads, "attention heads")):
        if count % per_model:
            raise DsiError(
                f"Pod.model_parallel_submesh puts {per_model} devices in a model, which does not "
                f"divide the {count} {things}; choose a smaller one"
            )
    for macro, size in {
        "BATCH_SIZE": run.batch_size,
        "EVAL_BATCH_SIZE": run.eval_batch_size,
    }.items():
        if size and size % (replicas := devices // per_model):
            raise DsiError(
                f"a batch of {size} does not divide among the {replicas} copies of the model; "
                f"set {macro} to a multiple of {replicas}"
            )


def batch_shapes(lengths: Mapping[str, int], size: int) -> dict[str, jax.ShapeDtypeStruct]:
    """Returns the shapes of a batch whose tasks' features have these lengths."""
    widths = dict(lengths)
    widths["encoder_input_tokens"], targets = widths.pop("inputs"), widths.pop("targets")
    widths |= {f"decoder_{n}": targets for n in ("input_tokens", "target_tokens", "loss_weights")}
    return {name: jax.ShapeDtypeStruct((size, width), "int32") for name, width in widths.items()}


def queries_that_fit(model: Model, trie: Trie, beams: int, pod: Pod, most: int) -> int:
    """Returns how many queries one copy of the model can decode at once, from 1 to `most`.

    The search is only traced. Its largest result is a T5's cache, or else the scores of a corpus.
    """
    family = _FAMILIES.get(str(pod.slice).partition("-")[0])
    room = _SHARE_OF_A_CHIP * 2**30 * (family[2] if family else _LEAST_GIB)
    batch = batch_shapes(feature_lengths(model, trie.depth), most)
    search = jax.make_jaxpr(functools.partial(decode, model, beams))
    needed = _largest_result(search(shapes(model, trie), trie, batch).jaxpr)
    return max(1, min(most, int(most * room / needed)))


def _largest_result(program: Jaxpr) -> int:
    """Returns the most bytes that one operation makes. A loop makes all that it carries."""
    sizes = [0]
    for step in program.eqns:
        results: list[Any] = [own.aval for own in step.outvars]
        sizes.append(sum(own.size * own.dtype.itemsize for own in results))
        sizes += map(_largest_result, jaxprs_in_params(step.params))
    return max(sizes)
