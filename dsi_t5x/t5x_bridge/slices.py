"""Cloud TPU slices, by the names that gcloud gives them."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

from dsi_t5x import recipes
from dsi_t5x.errors import DsiError
from dsi_t5x.pretrained import complete
from dsi_t5x.settings import Pod, Run, Settings

# A v4 slice is named for its cores, two to a chip, and a v5e slice for its chips.
_SHAPES = {
    "v4-8": (2, 2, 1),
    "v4-16": (2, 2, 2),
    "v4-32": (2, 2, 4),
    "v4-64": (2, 4, 4),
    "v4-128": (4, 4, 4),
    "v4-256": (4, 4, 8),
    "v4-512": (4, 8, 8),
    "v5litepod-4": (2, 2),
    "v5litepod-8": (2, 4),
    "v5litepod-16": (4, 4),
    "v5litepod-32": (4, 8),
    "v5litepod-64": (8, 8),
    "v5litepod-128": (8, 16),
    "v5litepod-256": (16, 16),
}
# For each family: the compiler's name for it, a chip's cores and GiB, and the VM image for JAX.
_FAMILIES = {
    "v4": ("v4", 2, 32, "tpu-ubuntu2204-base"),
    "v5litepod": ("v5e", 1, 16, "v2-alpha-tpuv5-lite"),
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
        family, cores, gib, runtime = _FAMILIES[pod.slice.partition("-")[0]]
        topology = f"{family}:{'x'.join(map(str, shape))}"
        return cls(pod.slice, topology, chips, chips * cores, gib, runtime, submesh)


def resolve_pod(
    recipe: str, model: str, pod: str, bindings: Sequence[str], **macros: str
) -> tuple[Settings, Run, Slice]:
    """What T5X would make of these files, found without T5X. Bindings of its own names are left."""
    files = [*map(recipes.gin_file, ("models", "pods", "runs"), (model, pod, "defaults"))]
    given = [f"{name.upper()} = {value!r}" for name, value in macros.items()]
    ours = [binding for binding in bindings if not recipes.is_for_t5x(binding)]
    with recipes.configured(recipe, None, [*given, *ours], files):
        settings, run = complete(recipes.bound_values()), recipes.bound(Run)
        tpu = Slice.of(recipes.bound(Pod), run.batch_size, settings.network.num_heads)
        return settings, run, tpu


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
