"""The pag network: a retrieval encoder, a table of rows for each position, and word weights.

A docid scores the product of the query's vector with each of its codes' rows, plus its set's score.
No weight belongs to a document, so their number does not grow with the corpus.
"""

from typing import NamedTuple

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, ArrayLike, Float, Int

from dsi_t5x.models.base import Batch
from dsi_t5x.models.pag.decoder import PrefixDecoder
from dsi_t5x.nn.layers import Dense, Table, padded_rows, vector
from dsi_t5x.nn.text_encoder import TextEncoder
from dsi_t5x.settings import Codes, Encoder, T5Config

GATES = 1 << 16
"""Words share this many trained factors, by their hashes."""
_CENTRING = 0.5
"""Centring a query shrinks the codes' noise, but moves the ranking away from the encoder's."""

Words = Int[Array, "batch words"]


class Reading(NamedTuple):
    logits: Float[Array, "batch positions size"]
    word_factors: Float[Array, "batch words"]
    """What each word's share of the query is worth, at full strength."""
    sentence_factor: Float[Array, ""]
    vector: Float[Array, "batch dim"]
    """The query's, whose product with a code's row is that code's logit."""
    states: Float[Array, "batch inputs state_dim"]


class PagNetwork(nn.Module):
    encoder_config: Encoder
    codes: Codes
    config: T5Config
    """The decoder's sizes. With no layers, there is no decoder."""

    def setup(self) -> None:
        self.encoder = TextEncoder(self.encoder_config, self.config.dtype)
        dim = self.encoder.pooled_dim
        self.code_rows = Table(padded_rows(self.codes.positions * self.codes.size), dim)
        self.centre = vector("centre", dim, "embed")
        self.vector_out = Dense(dim, dim, ("embed", "mlp"))
        self.word_gates = vector("word_gates", GATES, "length", 1)
        self.log_scales = vector("log_scales", 3, "stack")
        if self.config.num_decoder_layers:
            self.decoder = PrefixDecoder(self.config, self.encoder.state_dim, dim)

    def __call__(self, inputs: Int[Array, "batch inputs"], _: object) -> Reading:
        reading = self.read({"encoder_input_tokens": inputs}, inputs)
        if self.config.num_decoder_layers:
            memory, cache = self.decoder.start(reading.states, inputs, 1)
            self.decoder(memory, reading.vector[:, None], 0, cache)
        return reading

    def read(self, batch: Batch, words: Words) -> Reading:
        if "embedding" in batch:
            states, embedding = (jnp.asarray(batch[n]) for n in ("encoder_states", "embedding"))
        else:
            states, embedding = self.encoder(jnp.asarray(batch["encoder_input_tokens"]))
        query = self.query_vector(embedding)
        _, set_scale, sentence_scale = jnp.exp(self.log_scales)
        logits = jnp.einsum("bd,psd->bps", query, self.codebooks())
        return Reading(
            logits, set_scale * self.word_gates[words % GATES], sentence_scale, query, states
        )

    def query_vector(self, embedding: Float[ArrayLike, "batch dim"]) -> Float[Array, "batch dim"]:
        return jnp.exp(self.log_scales[0]) * self.vector_out(
            jnp.asarray(embedding) - _CENTRING * self.centre
        )

    def codebooks(self) -> Float[Array, "positions size dim"]:
        shape = self.codes.positions, self.codes.size
        return self.code_rows()[: shape[0] * shape[1]].reshape(*shape, -1)
