"""T5's building blocks. Parameter names and logical axes are those of T5X's checkpoints."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax.linen.partitioning import param_with_axes
from jaxtyping import Array, Bool, Float, Int

from dsi_t5x.nn import matmul
from dsi_t5x.settings import T5Config

MASKED = -1e9
_ROW_MULTIPLE = 64
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": nn.relu,
    "gelu": functools.partial(nn.gelu, approximate=True),
    "linear": lambda x: x,
}


class KeysValues(NamedTuple):
    keys: Float[Array, "*batch heads length head_dim"]
    values: Float[Array, "*batch heads length head_dim"]


def padded_rows(count: int) -> int:
    """A table has spare rows, up to a multiple that divides among a pod's chips."""
    return -(-count // _ROW_MULTIPLE) * _ROW_MULTIPLE


def vector(name: str, size: int, axis: str, value: float = 0.0) -> Float[Array, " size"]:
    """Returns a parameter of one axis. Call it from a compact method or from `setup`."""
    init = nn.initializers.constant(value)
    return jnp.asarray(param_with_axes(name, init, (size,), axes=(axis,)))


def mask_bias(visible: Bool[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Returns what to add to attention logits so that only `visible` positions are attended to."""
    return jnp.where(visible, 0.0, MASKED)


def sharded(x: Float[Array, "*batch dim"], axis: str) -> Float[Array, "*batch dim"]:
    """Under T5X, lays activations out by their batch and by their last logical axis."""
    return nn.with_logical_constraint(x, ("batch", *[None] * (x.ndim - 2), axis)[-x.ndim :])


def dropout(x: Float[Array, "*batch length dim"], rate: float) -> Float[Array, "*batch length dim"]:
    """Dropout with one mask for all positions, as in T5X. Call it from a compact method."""
    return nn.Dropout(rate, broadcast_dims=(-2,), deterministic=False)(x) if rate else x


class Dense(nn.Module):
    """A matrix product with no bias."""

    inputs: int
    features: int
    axes: tuple[str, str]
    init_variance: float = 1.0

    @nn.compact
    def kernel(self) -> Float[Array, "inputs features"]:
        if self.has_variable("params", matmul.TRANSPOSED):
            return self.get_variable("params", matmul.TRANSPOSED).T
        init = nn.initializers.variance_scaling(self.init_variance, "fan_in", "normal")
        shape = (self.inputs, self.features)
        return jnp.asarray(param_with_axes("kernel", init, shape, axes=self.axes))

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch features"]:
        return self.product()(x)

    def product(self) -> Callable[[Array], Array]:
        """Returns the layer as a plain function, which JAX's control flow can call."""
        is_transposed, kernel = self.has_variable("params", matmul.TRANSPOSED), self.kernel()
        multiply = matmul.for_search if is_transposed else matmul.for_training

        def apply(x: Array) -> Array:
            rows = multiply(x.reshape(-1, self.inputs), kernel).astype(x.dtype)
            return sharded(rows.reshape(*x.shape[:-1], self.features), self.axes[1])

        return apply


class Table(nn.Module):
    """One row of weights for each token."""

    rows: int
    features: int
    init_stddev: float = 1.0
    row_axis: str = "vocab"

    @nn.compact
    def __call__(self) -> Float[Array, "rows features"]:
        init = nn.initializers.normal(self.init_stddev)
        shape = (self.rows, self.features)
        return jnp.asarray(param_with_axes("embedding", init, shape, axes=(self.row_axis, "embed")))


class RMSNorm(nn.Module):
    """T5's layer norm: no mean, no bias."""

    @nn.compact
    def __call__(self, x: Float[Array, "*batch dim"]) -> Float[Array, "*batch dim"]:
        scale = param_with_axes("scale", nn.initializers.ones, x.shape[-1:], axes=("embed",))
        wide = x.astype(jnp.float32)
        mean_square = jnp.mean(jnp.square(wide), axis=-1, keepdims=True)
        return (wide * jax.lax.rsqrt(mean_square + 1e-6) * scale).astype(x.dtype)


class Mlp(nn.Module):
    """The feed-forward block: one activation in T5 1.0, the product of two in T5 1.1."""

    config: T5Config

    @nn.compact
    def __call__(
        self, x: Float[Array, "*batch dim"], dropout_rate: float
    ) -> Float[Array, "*batch dim"]:
        config = self.config
        gated = len(config.mlp_activations) > 1
        branches = [
            _ACTIVATIONS[activation](
                Dense(
                    config.emb_dim,
                    config.mlp_dim,
                    ("embed", "mlp"),
                    name=f"wi_{i}" if gated else "wi",
                )(x)
            )
            for i, activation in enumerate(config.mlp_activations)
        ]
        hidden = dropout(functools.reduce(jnp.multiply, branches), dropout_rate)
        return Dense(config.mlp_dim, config.emb_dim, ("mlp", "embed"), name="wo")(hidden)


class Attention(nn.Module):
    """Multi-head attention. Keys and values are projected apart, so that they can be kept."""

    config: T5Config

    def setup(self) -> None:
        config = self.config
        width, axes = config.num_heads * config.head_dim, ("embed", "joined_kv")
        # T5 does not scale attention logits: the factor is folded into the first query weights.
        self.query = Dense(config.emb_dim, width, axes, init_variance=1 / config.head_dim)
        self.key = Dense(config.emb_dim, width, axes)
        self.value = Dense(config.emb_dim, width, axes)
        self.out = Dense(width, config.emb_dim, ("joined_kv", "embed"))

    def project(self, x: Float[Array, "*batch length dim"]) -> KeysValues:
        return KeysValues(self._split_heads(self.key(x)), self._split_heads(self.value(x)))

    def __call__(
        self,
        x: Float[Array, "*batch queries dim"],
        memory: KeysValues | Float[Array, "batch length dim"],
        bias: Float[Array, "*#batch #heads #queries length"],
        dropout_rate: float,
    ) -> Float[Array, "*batch queries dim"]:
        """Attends to projected keys and values, or to states that are not projected at all.

        For a few queries, the latter is less work for the same result: it moves the key projection
        onto the queries, and applies the value projection after the weighted sum.
        """
        queries = self._split_heads(self.query(x))
        if isinstance(memory, KeysValues):
            logits = jnp.einsum("...qd,...kd->...qk", queries, memory.keys)
            weights = self._weights(logits, bias, dropout_rate)
            heads = jnp.einsum("...qk,...kd->...qd", weights, memory.values)
        else:
            key, value = (
                dense.kernel().astype(x.dtype).reshape(-1, self.config.num_heads, queries.shape[-1])
                for dense in (self.key, self.value)
            )
            probes = jnp.einsum("bhqd,ehd->bhqe", queries, key)
            weights = self._weights(
                jnp.einsum("bhqe,bke->bhqk", probes, memory), bias, dropout_rate
            )
            mixed = jnp.einsum("bhqk,bke->bhqe", weights, memory)
            heads = jnp.einsum("bhqe,ehd->bhqd", mixed, value)
        return self.out(heads.swapaxes(-2, -3).reshape(*x.shape[:-1], -1))

    @nn.compact
    def _weights(
        self, logits: Float[Array, "*shape"], bias: Float[Array, "*#shape"], dropout_rate: float
    ) -> Float[Array, "*shape"]:
        weights = nn.softmax(logits.astype(jnp.float32) + bias).astype(logits.dtype)
        return dropout(weights, dropout_rate)

    def _split_heads(
        self, x: Float[Array, "*batch length width"]
    ) -> Float[Array, "*batch heads length head_dim"]:
        return x.reshape(*x.shape[:-1], self.config.num_heads, -1).swapaxes(-2, -3)


class PositionBias(nn.Module):
    """A learned attention bias for each bucket of distances. A causal one hides the future."""

    config: T5Config
    causal: bool

    @nn.compact
    def __call__(self, length: int) -> Float[Array, "heads length length"]:
        table = param_with_axes(
            "rel_embedding",
            nn.initializers.variance_scaling(1.0, "fan_avg", "uniform"),
            (self.config.num_heads, self.config.relative_buckets),
            axes=("heads", "relpos_buckets"),
        )
        offsets = np.arange(length)[None, :] - np.arange(length)[:, None]
        bias = jnp.asarray(table)[:, self._buckets(offsets)]
        return bias + mask_bias(jnp.asarray(offsets <= 0)) if self.causal else bias

    def _buckets(self, offsets: Int[np.ndarray, "q k"]) -> Int[np.ndarray, "q k"]:
        """Near distances have a bucket each. Far ones share, on a logarithmic scale."""
        buckets = self.config.relative_buckets // (1 if self.causal else 2)
        exact, distance = buckets // 2, np.abs(offsets)
        reach = np.log(np.maximum(distance, exact) / exact) / np.log(
            self.config.relative_max_distance / exact
        )
        far = np.minimum(exact + (reach * (buckets - exact)).astype(int), buckets - 1)
        bucket = np.where(distance < exact, distance, far)
        return bucket if self.causal else bucket + buckets * (offsets > 0)
