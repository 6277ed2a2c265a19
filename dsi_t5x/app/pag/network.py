"""The pag network: a retrieval encoder, a table of rows for each position, and word weights.

A docid scores the product of the query's vector with each of its codes' rows, plus its set's score.
No weight belongs to a document, so their number does not grow with the corpus.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from dsi_t5x.app.pag.decoder import PrefixDecoder
from dsi_t5x.nn.layers import Dense, Table, padded_rows, vector
from dsi_t5x.nn.text_encoder import TextEncoder
from dsi_t5x.settings import Codes, Encoder, Ripor, T5Config

GATES = 1 << 16
"""Words share this many trained factors, by their hashes."""
_CENTRING = 0.5
"""Centring a query shrinks the codes' noise, but moves the ranking away from the encoder's."""
_HALVING_LOAD = 4.0
"""The mean square of a word's row at which the word counts half. One passage adds about 0.3."""
_DOUBT = 0.5
"""Added to the query's total weight, so that common words alone leave ranking to the encoder."""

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
    config: T5Config
    """The decoder's sizes. With no layers, there is no decoder."""
    memory: Ripor | None = None
    """The sizes of a memory, in the weights, of which codes each word goes with."""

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
        if self.memory:
            self.word_rows = Table(self.memory.word_rows, self.memory.dim)
            self.memory_rows = Table(self.code_rows.rows, self.memory.dim)

    def __call__(self, inputs: Int[Array, "batch inputs"], _: object) -> EncodedQuery:
        query = self.read(inputs, inputs)
        if self.config.num_decoder_layers:
            memory, cache = self.decoder.start(query.states, inputs, 1)
            self.decoder(memory, query.vector[:, None], 0, cache)
        return query

    def read(self, tokens: Int[Array, "batch inputs"], words: Words) -> EncodedQuery:
        states, embedding = self.encoder(tokens)
        code_scale, set_scale, sentence_scale = jnp.exp(self.log_scales)
        query = code_scale * self.vector_out(embedding - _CENTRING * self.centre)
        logits = jnp.einsum("bd,psd->bps", query, self.codebooks())
        factors = set_scale * self.word_gates[words % GATES]
        if self.memory:
            logits += self._recalled(words, factors).reshape(logits.shape)
        return EncodedQuery(logits, factors, sentence_scale, query, states)

    def _recalled(
        self, words: Words, factors: Float[Array, "batch words"]
    ) -> Float[Array, "batch codes"]:
        """A row that holds many passages tells little and is noisy, so its word weighs less."""
        vectors = self.word_rows()[words % self.word_rows.rows]
        loads = jax.lax.stop_gradient(jnp.square(vectors).mean(axis=-1))
        weights = (words > 0) / (1 + loads / _HALVING_LOAD)
        shares = weights / (weights.sum(axis=1, keepdims=True) + _DOUBT)
        recalled = jnp.einsum("bw,bwd->bd", shares * factors, vectors)
        rows = self.memory_rows()[: self.codes.positions * self.codes.size]
        return recalled @ rows.T / (rows.shape[1] * math.sqrt(self.codes.positions))

    def codebooks(self) -> Float[Array, "positions size dim"]:
        shape = self.codes.positions, self.codes.size
        return self.code_rows()[: shape[0] * shape[1]].reshape(*shape, -1)
