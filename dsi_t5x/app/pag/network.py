"""The pag network: a retrieval encoder, a table of rows for each position, and word weights.

A docid scores the product of the query's vector with each of its codes' rows, plus its set's score.
No weight belongs to a document, so their number does not grow with the corpus.
"""

from typing import NamedTuple

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from dsi_t5x.nn.layers import Dense, Table, padded_rows, vector
from dsi_t5x.nn.text_encoder import TextEncoder
from dsi_t5x.settings import Codes, Encoder

GATES = 1 << 16
"""Words share this many trained factors, by their hashes."""
_CENTRING = 0.5
"""Centring a query shrinks the codes' noise, but moves the ranking away from the encoder's."""

Words = Int[Array, "batch words"]


class EncodedQuery(NamedTuple):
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
    dtype: str

    def setup(self) -> None:
        self.encoder = TextEncoder(self.encoder_config, self.dtype)
        dim = self.encoder.pooled_dim
        self.code_rows = Table(padded_rows(self.codes.positions * self.codes.size), dim)
        self.centre = vector("centre", dim, "embed")
        self.vector_out = Dense(dim, dim, ("embed", "mlp"))
        self.word_gates = vector("word_gates", GATES, "length", 1)
        self.log_scales = vector("log_scales", 3, "stack")

    def __call__(self, inputs: Int[Array, "batch inputs"], _: object) -> EncodedQuery:
        return self.read(inputs, inputs)

    def read(self, tokens: Int[Array, "batch inputs"], words: Words) -> EncodedQuery:
        states, embedding = self.encoder(tokens)
        code_scale, set_scale, sentence_scale = jnp.exp(self.log_scales)
        query = code_scale * self.vector_out(embedding - _CENTRING * self.centre)
        logits = jnp.einsum("bd,psd->bps", query, self.codebooks())
        factors = set_scale * self.word_gates[words % GATES]
        return EncodedQuery(logits, factors, sentence_scale, query, states)

    def codebooks(self) -> Float[Array, "positions size dim"]:
        shape = self.codes.positions, self.codes.size
        return self.code_rows()[: shape[0] * shape[1]].reshape(*shape, -1)
