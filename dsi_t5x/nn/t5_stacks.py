"""T5's encoder and decoder stacks, from embedded tokens to hidden states."""

import functools

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from dsi_t5x.nn.layers import (
    Attention,
    KeysValues,
    Mlp,
    PositionBias,
    RMSNorm,
    dropout,
    mask_bias,
    sharded,
)
from dsi_t5x.settings import T5Config

PaddingBias = Float[Array, "batch 1 1 inputs"]
Position = int | Int[Array, ""] | None
"""Where all beams are. None is two steps at once: beam 0 is the start, and the others follow it."""

_FEW_TARGETS = 1.5
"""Inputs this many times as long as the targets are attended to without being projected."""


def padding_bias(tokens: Int[Array, "batch inputs"]) -> PaddingBias:
    return mask_bias(tokens != 0)[:, None, None, :]


class EncoderLayer(nn.Module):
    config: T5Config

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch inputs dim"],
        bias: Float[Array, "batch heads inputs inputs"],
        rate: float,
    ) -> Float[Array, "batch inputs dim"]:
        attention = Attention(self.config, name="attention")
        y = RMSNorm(name="pre_attention_layer_norm")(x)
        x += dropout(attention(y, attention.project(y), bias, rate), rate)
        y = RMSNorm(name="pre_mlp_layer_norm")(x)
        return x + dropout(Mlp(self.config, name="mlp")(y, rate), rate)


class EncoderStack(nn.Module):
    config: T5Config

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch inputs dim"], padding: PaddingBias, rate: float
    ) -> Float[Array, "batch inputs dim"]:
        positions = PositionBias(self.config, causal=False, name="relpos_bias")
        bias = positions(x.shape[1]) + padding
        x = dropout(sharded(x, "embed"), rate)
        layer = nn.remat(EncoderLayer, static_argnums=(3,)) if self.config.remat else EncoderLayer
        for i in range(self.config.num_encoder_layers):
            x = layer(self.config, name=f"layers_{i}")(x, bias, rate)
        return dropout(RMSNorm(name="encoder_norm")(x), rate)


class DecoderLayer(nn.Module):
    config: T5Config

    def setup(self) -> None:
        self.pre_self_attention_layer_norm = RMSNorm()
        self.self_attention = Attention(self.config)
        self.pre_cross_attention_layer_norm = RMSNorm()
        self.encoder_decoder_attention = Attention(self.config)
        self.pre_mlp_layer_norm = RMSNorm()
        self.mlp = Mlp(self.config)

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch targets dim"],
        bias: Float[Array, "heads targets targets"],
        encoded: Float[Array, "batch inputs dim"],
        padding: PaddingBias,
        rate: float,
    ) -> Float[Array, "batch targets dim"]:
        y = self.pre_self_attention_layer_norm(x)
        x += dropout(self.self_attention(y, self.self_attention.project(y), bias, rate), rate)
        if _FEW_TARGETS * x.shape[1] <= encoded.shape[1]:
            return self._read_inputs(x, encoded, padding, rate)
        return self._read_inputs(x, self.encoder_decoder_attention.project(encoded), padding, rate)

    def step(
        self,
        x: Float[Array, "batch beams dim"],
        bias: Float[Array, "*#beams heads 1 targets"],
        memory: KeysValues,
        padding: PaddingBias,
        cache: KeysValues,
        position: Position,
    ) -> tuple[Float[Array, "batch beams dim"], KeysValues]:
        """Advances each beam by one token.

        In self-attention a beam is a sequence of its own. In cross-attention the beams of a query
        stand where positions usually do, so they share its keys and values without a copy.
        """
        y = self.pre_self_attention_layer_norm(x)[:, :, None]
        write = functools.partial(_write, position)
        cache = jax.tree.map(write, cache, self.self_attention.project(y))
        x += self.self_attention(y, cache, bias, 0.0)[:, :, 0]
        return self._read_inputs(x, memory, padding, 0.0), cache

    def _read_inputs(
        self,
        x: Float[Array, "batch n dim"],
        memory: KeysValues | Array,
        padding: PaddingBias,
        rate: float,
    ) -> Float[Array, "batch n dim"]:
        y = self.pre_cross_attention_layer_norm(x)
        x += dropout(self.encoder_decoder_attention(y, memory, padding, rate), rate)
        return x + dropout(self.mlp(self.pre_mlp_layer_norm(x), rate), rate)


class DecoderStack(nn.Module):
    config: T5Config

    def setup(self) -> None:
        self.relpos_bias = PositionBias(self.config, causal=True)
        layer = nn.remat(DecoderLayer, static_argnums=(5,)) if self.config.remat else DecoderLayer
        self.layers = [layer(self.config) for _ in range(self.config.num_decoder_layers)]
        self.decoder_norm = RMSNorm()

    def memorise(self, encoded: Float[Array, "batch inputs dim"]) -> list[KeysValues]:
        """Returns each layer's cross-attention keys and values."""
        return [layer.encoder_decoder_attention.project(encoded) for layer in self.layers]

    def empty_cache(self, batch: int, length: int) -> list[KeysValues]:
        """Returns each layer's empty self-attention keys and values, for one beam."""
        config = self.config
        zeros = jnp.zeros((batch, 1, config.num_heads, length, config.head_dim), config.dtype)
        return [KeysValues(zeros, zeros) for _ in self.layers]

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch targets dim"],
        encoded: Float[Array, "batch inputs dim"],
        padding: PaddingBias,
        rate: float,
    ) -> Float[Array, "batch targets dim"]:
        bias = self.relpos_bias(x.shape[1])
        x = dropout(sharded(x, "embed"), rate)
        for layer in self.layers:
            x = layer(x, bias, encoded, padding, rate)
        return dropout(self.decoder_norm(x), rate)

    def step(
        self,
        x: Float[Array, "batch beams dim"],
        memories: list[KeysValues],
        padding: PaddingBias,
        caches: list[KeysValues],
        position: Position,
    ) -> tuple[Float[Array, "batch beams dim"], list[KeysValues]]:
        if not self.layers:
            return self.decoder_norm(x), []
        offset = jnp.minimum(jnp.arange(x.shape[1]), 1) if position is None else position
        bias = self.relpos_bias(caches[0].keys.shape[3]).swapaxes(0, 1)[offset, :, None]
        updated = []
        for layer, memory, cache in zip(self.layers, memories, caches, strict=True):
            x, cache = layer.step(x, bias, memory, padding, cache, position)
            updated.append(cache)
        return self.decoder_norm(x), updated


def _write(
    position: Position,
    cache: Float[Array, "batch old_beams heads targets head_dim"],
    new: Float[Array, "batch beams heads 1 head_dim"],
) -> Float[Array, "batch beams heads targets head_dim"]:
    if position is not None:
        return jax.lax.dynamic_update_slice_in_dim(cache, new, position, axis=3)
    return jnp.where(jnp.arange(cache.shape[3])[:, None] == 0, new[:, :1], new)
