"""The optimizers, at a learning rate of 1. Each runner multiplies their updates by its own."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import PartitionSpec
from jaxtyping import Array, Float, PyTree

from dsi_t5x import own_code
from dsi_t5x.models.base import Model
from dsi_t5x.nn.devices import DATA, replicas
from dsi_t5x.settings import Training

_LEAST_SIZE = 1e-3
Stack = Float[Array, "kernels inputs features"]


def optimizer_for(model: Model) -> optax.GradientTransformation:
    own = model.settings.optimizer
    return own_code.choose(own.name, OPTIMIZERS, "optimizer")(model, **dict(own.arguments))


def schedule(training: Training) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the learning rate, by progress: up from a tenth, then down to zero."""
    return np.array([0, training.warmup, 1]), training.learning_rate * np.array([0.1, 1, 0])


def adafactor(model: Model) -> optax.GradientTransformation:
    scales_updates = model.scales_updates

    def scaled(update: Float[Array, "*shape"], param: Float[Array, "*shape"]) -> Array:
        size = jnp.maximum(_root_mean_square(param), _LEAST_SIZE) if scales_updates else 1
        return update * (-size / jnp.maximum(_root_mean_square(update), 1))

    # This is `optax.adafactor`, whose own clipping and scaling copy each tensor twice more.
    return optax.chain(optax.scale_by_factored_rms(), optax.stateless_with_tree_map(scaled))


def _root_mean_square(tensor: Float[Array, "*shape"]) -> Float[Array, ""]:
    return jnp.sqrt(jnp.vdot(tensor, tensor) / tensor.size)


def muon(model: Model) -> optax.GradientTransformation:
    """Muon (Jordan et al. 2024) for the kernels, and Adam for the tables and norms.

    T5 leaves attention logits unscaled, and starts its query kernels that much smaller instead. So
    their updates are scaled down alike.
    """
    own = model.settings.optimizer
    kernels, queries, tables = (_named(end) for end in ("kernel", "query/kernel", "embedding"))
    of_kernels = optax.chain(
        optax.trace(own.momentum, nesterov=True), optax.stateless(_orthogonalised)
    )
    return optax.chain(
        optax.partition({True: of_kernels, False: optax.nadam(1.0, b2=0.99)}, kernels),
        optax.masked(optax.scale(model.settings.network.head_dim**-0.5), queries),
        optax.masked(optax.scale(own.table_factor), tables),
        optax.add_decayed_weights(-own.weight_decay, kernels),
    )


def _orthogonalised(momenta: PyTree, _params: PyTree) -> PyTree:
    """Returns Muon's updates. Kernels of one shape are stacked, or an accelerator would idle.

    Each copy of the model orthogonalises its share of a stack, and then they exchange the results.
    """
    leaves, structure = jax.tree.flatten(momenta)
    stack = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2)
    once = optax.contrib.muon(1.0, beta=0.0, muon_weight_dimension_numbers=stack)
    shapes = sorted({leaf.shape for leaf in leaves})
    stacks = [jnp.stack([leaf for leaf in leaves if leaf.shape == shape]) for shape in shapes]
    padded = (jnp.pad(own, ((0, -len(own) % replicas()), (0, 0), (0, 0))) for own in stacks)
    shares = [_laid_out(own, None, DATA) for own in padded]
    results = (
        _laid_out(own, DATA, None) for own in once.update(shares, once.init(shares), shares)[0]
    )
    updates = dict(zip(shapes, map(iter, results), strict=True))
    return jax.tree.unflatten(structure, [next(updates[leaf.shape]) for leaf in leaves])


def _laid_out(stack: Stack, before: str | None, after: str | None) -> Stack:
    """Moves a stack's first axis between mesh axes, and leaves its other two to XLA."""
    for axis in (before, after) if replicas() > 1 else ():
        layout = PartitionSpec(axis, PartitionSpec.UNCONSTRAINED, PartitionSpec.UNCONSTRAINED)
        stack = jax.lax.with_sharding_constraint(stack, layout)
    return stack


def _named(end: str) -> Callable[[PyTree], PyTree]:
    """A mask of the tensors whose paths end so."""

    def is_named(path: Any, _: object) -> bool:
        return jax.tree_util.keystr(path, simple=True, separator="/").endswith(end)

    return lambda tree: jax.tree.map_with_path(is_named, tree)


OPTIMIZERS: dict[str, Callable[..., optax.GradientTransformation]] = {
    "adafactor": adafactor,
    "muon": muon,
}
"""The values of `Optimizer.name`. A method adds its own."""
