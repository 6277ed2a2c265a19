"""A dense layer's matrix product, arranged for the CPU. Other devices get the plain product.

XLA hands a product to YNNPACK if its left side is stored row by row, and otherwise to Eigen, which
is slower. YNNPACK reads the left side in place, and first copies the right side into panels. A
CPU's bfloat16 units are used only if both sides are stored row by row, and the result is float32.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax.experimental.layout import Layout, with_layout_constraint
from jax.experimental.xla_metadata import set_xla_metadata
from jax.lax import optimization_barrier
from jaxtyping import Array, Float

TRANSPOSED = "transposed_kernel"
PANEL = 16
"""This many rows cost a search no more than fewer do."""
_FEW_ROWS = 96

Rows = Float[Array, "rows inputs"]
Kernel = Float[Array, "inputs features"]
Product = Float[Array, "rows features"]


def transpose_kernels(params: dict[str, Any], dtype: str) -> dict[str, Any]:
    """Returns the same weights, with the kernels stored as `for_search` reads them fastest."""
    if jax.default_backend() != "cpu":
        return params
    tensors = traverse_util.flatten_dict(params)
    for path in [path for path in tensors if path[-1] == "kernel"]:
        kernel = np.asarray(tensors.pop(path), dtype)
        tensors[*path[:-1], TRANSPOSED] = jax.device_put(kernel.T)
    return traverse_util.unflatten_dict(tensors)


def for_search(rows: Rows, kernel: Kernel) -> Product:
    """One query has so few rows that copying the kernel would cost as much as the product.

    So the kernel, which is stored transposed, goes on the left, and the rows are copied. In
    bfloat16 it always does, since that is the only way to read it row by row.
    """
    if rows.dtype == jnp.float32 and not 1 < len(rows) <= _FEW_ROWS:
        return _product(rows, kernel)
    return _swapped(jnp.pad(rows, ((0, -len(rows) % PANEL), (0, 0))), kernel.T)[: len(rows)]


def for_training(rows: Rows, kernel: Kernel) -> Product:
    """JAX's own gradient of the kernel would go to Eigen, and come out transposed.

    Ours is for one device, since XLA would gather a sharded matrix to give it a layout.
    """
    devices = max(jax.device_count(), jax.sharding.get_abstract_mesh().size)
    if jax.default_backend() != "cpu" or devices > 1:
        return rows @ kernel.astype(rows.dtype)
    return _with_own_gradient(rows, kernel)


def _product(left: Float[Array, "m k"], right: Float[Array, "k n"]) -> Float[Array, "m n"]:
    return jnp.matmul(left, right.astype(left.dtype), preferred_element_type=jnp.float32)


def _swapped(rows: Float[Array, "m k"], columns: Float[Array, "n k"]) -> Float[Array, "m n"]:
    """`rows @ columns.T`, with `columns` read in place."""
    turned = optimization_barrier(rows.T.ravel()).reshape(rows.shape[::-1])  # A real copy.
    return optimization_barrier(_product(columns.astype(rows.dtype), turned)).T


def _transposed(matrix: Float[Array, "m n"]) -> Float[Array, "n m"]:
    """Returns a real copy, stored row by row.

    XLA transposes in blocks only if it cannot fuse that with the step before, so this is a call of
    its own. A fused transposition takes five times as long. `jax.export` takes no layouts, so
    search cannot use this.
    """
    return set_xla_metadata(_by_rows(matrix), inlineable="false")


@jax.jit
def _by_rows(matrix: Float[Array, "m n"]) -> Float[Array, "n m"]:
    return with_layout_constraint(matrix.T, Layout(major_to_minor=(0, 1)))


def _forward(rows: Rows, kernel: Kernel) -> tuple[Product, tuple[Rows, Kernel]]:
    return _product(rows, kernel), (rows, kernel)


def _backward(operands: tuple[Rows, Kernel], gradient: Product) -> tuple[Rows, Kernel]:
    rows, kernel = operands
    if rows.dtype == jnp.float32:
        by_rows = _product(gradient, kernel.T)
    else:
        by_rows = _swapped(gradient.astype(rows.dtype), kernel).astype(rows.dtype)
    return by_rows, _product(_transposed(rows), gradient)


_with_own_gradient = jax.custom_vjp(_product)
_with_own_gradient.defvjp(_forward, _backward)
