"""T5 1.0 or 1.1, from tokens to logits."""

from typing import NamedTuple

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from dsi_t5x.nn.layers import Dense, KeysValues, Table
from dsi_t5x.nn.t5_stacks import DecoderStack, EncoderStack, PaddingBias, Position, padding_bias
from dsi_t5x.settings import T5Config


class EncodedInputs(NamedTuple):
    """What the decoder reads of the inputs: one copy a query, however many beams it has."""

    layers: list[KeysValues]
    padding: PaddingBias


class T5(nn.Module):
    config: T5Config

    def setup(self) -> None:
        config = self.config
        self.token_embedder = Table(config.vocab_size, config.emb_dim)
        self.encoder = EncoderStack(config)
        self.decoder = DecoderStack(config)
        if not config.logits_via_embedding:
            self.logits_dense = Dense(config.emb_dim, config.vocab_size, ("embed", "vocab"))

    def __call__(
        self,
        inputs: Int[Array, "batch inputs"],
        decoder_inputs: Int[Array, "batch targets"],
        *,
        enable_dropout: bool = False,
    ) -> Float[Array, "batch targets outputs"]:
        rate, padding = self.config.dropout_rate * enable_dropout, padding_bias(inputs)
        encoded = self.encode(inputs, rate)
        return self._logits(self.decoder(self._embed(decoder_inputs), encoded, padding, rate))

    def encode(
        self, inputs: Int[Array, "batch inputs"], dropout_rate: float
    ) -> Float[Array, "batch inputs dim"]:
        return self.encoder(self._embed(inputs), padding_bias(inputs), dropout_rate)

    def start_decoding(
        self, inputs: Int[Array, "batch inputs"], max_length: int
    ) -> tuple[EncodedInputs, list[KeysValues]]:
        """Encodes the inputs, and returns them with an empty key/value cache for one beam."""
        padding = padding_bias(inputs)
        layers = self.decoder.memorise(self.encode(inputs, 0.0))
        return EncodedInputs(layers, padding), self.decoder.empty_cache(len(inputs), max_length)

    def decode_step(
        self,
        tokens: Int[Array, "batch beams"],
        position: Position,
        memory: EncodedInputs,
        cache: list[KeysValues],
    ) -> tuple[Float[Array, "batch beams outputs"], list[KeysValues]]:
        """Feeds each beam its token at `position`, and returns the logits of the next."""
        hidden, cache = self.decoder.step(self._embed(tokens), *memory, cache, position)
        return self._logits(hidden), cache

    def _embed(self, ids: Int[Array, "*shape"]) -> Float[Array, "*shape dim"]:
        return self.token_embedder().take(ids, axis=0, mode="clip").astype(self.config.dtype)

    def _logits(self, hidden: Float[Array, "*shape dim"]) -> Float[Array, "*shape outputs"]:
        scale = self.config.emb_dim**-0.5 if self.config.logits_via_embedding else 1
        return self._project(hidden.astype(jnp.float32) * scale)

    def _project(self, hidden: Float[Array, "*shape dim"]) -> Float[Array, "*shape outputs"]:
        tied = self.config.logits_via_embedding
        return hidden @ self.token_embedder().T if tied else self.logits_dense(hidden)
