"""Traced searches on disk.

JAX's cache finds a compiled program by its text, and making that text is a third of `dsi search`.
Here the text is found by all that it is made from: the settings, the shapes and the source.
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import flax
import jax
from jaxtyping import Array, PyTree

from dsi_t5x import own_code
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Model
from dsi_t5x.store import remote

FOLDER = "DSI_PROGRAMS_DIR"
"""The variable of the environment that turns this on. The `dsi` command sets it."""
_KEPT = 256


def kept(
    function: Callable[..., Sequence[Array]], arguments: PyTree, model: Model, static: object
) -> Sequence[Array]:
    """`function(*arguments)`, under jit. It may depend on `model` and `static`, and no more."""
    settings = model.settings
    code = settings.architecture.name, settings.architecture.module, settings.decoding.function
    if not os.environ.get(FOLDER) or any(map(own_code.is_reference, code)):
        return function(*arguments)
    leaves, structure = jax.tree.flatten(arguments)
    shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
    key = _source(), settings.values(), model.tokenizer.digest, static, structure, shapes
    path = Path(os.environ[FOLDER], hashlib.sha256(repr(key).encode()).hexdigest())
    with contextlib.suppress(Exception):  # A file that is missing or damaged is made again.
        return jax.export.deserialize(bytearray(path.read_bytes())).call(*leaves)

    flat = jax.jit(lambda *own: tuple(function(*jax.tree.unflatten(structure, own))))
    exported = jax.export.export(flat)(*shapes)
    with contextlib.suppress(OSError, DsiError):
        remote.write_bytes(str(path), bytes(exported.serialize()))
        for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-_KEPT]:
            old.unlink()
    return exported.call(*leaves)


@functools.cache
def _source() -> tuple[object, ...]:
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
    options = sorted(pair for pair in os.environ.items() if pair[0].startswith("JAX_"))
    return digest, jax.__version__, flax.__version__, jax.default_backend(), options
