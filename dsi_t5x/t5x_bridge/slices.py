"""Cloud TPU slices, by the names that gcloud gives them."""

import dataclasses
import math
from typing import Self

from dsi_t5x.errors import DsiError
from dsi_t5x.settings import Pod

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
    for family, (_, cores, _, _, shapes) in _FAMILIES.items()
    for shape in shapes
}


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
    def of(cls, pod: Pod, batch_size: int, num_heads: int) -> Self:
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
        require_divisible(chips, math.prod(submesh), batch_size, num_heads)
        family, cores, gib, runtime, _ = _FAMILIES[pod.slice.partition("-")[0]]
        topology = f"{family}:{'x'.join(map(str, shape))}"
        return cls(pod.slice, topology, chips, chips * cores, gib, runtime, submesh)


def require_divisible(devices: int, per_model: int, batch_size: int, num_heads: int) -> None:
    """Refuses a model or a batch that cannot be shared out evenly."""
    for count, things in ((devices, "devices"), (num_heads, "attention heads")):
        if count % per_model:
            raise DsiError(
                f"Pod.model_parallel_submesh puts {per_model} devices in a model, which does not "
                f"divide the {count} {things}; choose a smaller one"
            )
    if batch_size % (replicas := devices // per_model):
        raise DsiError(
            f"a batch of {batch_size} does not divide among the {replicas} copies of the model; "
            f"set BATCH_SIZE to a multiple of {replicas}"
        )
