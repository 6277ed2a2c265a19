"""The pag network, with a memory in its weights of which codes each word goes with."""

import math

import jax
import jax.numpy as jnp

from dsi_t5x.models.base import Batch
from dsi_t5x.models.pag.network import PagNetwork, Reading, Words
from dsi_t5x.nn.layers import Table, padded_rows
from dsi_t5x.settings import Ripor

_HALVING_LOAD = 4.0
"""The mean square of a word's row at which the word counts half. One passage adds about 0.3."""
_DOUBT = 0.5
"""Added to the query's total weight, so that common words alone leave ranking to the encoder."""


class RiporNetwork(PagNetwork):
    memory: Ripor

    def setup(self) -> None:
        super().setup()
        self.word_rows = Table(self.memory.word_rows, self.memory.dim)
        self.memory_rows = Table(
            padded_rows(self.codes.positions * self.codes.size), self.memory.dim
        )

    def read(self, batch: Batch, words: Words) -> Reading:
        """A row that holds many passages tells little and is noisy, so its word weighs less."""
        reading = super().read(batch, words)
        vectors = self.word_rows()[words % self.memory.word_rows]
        loads = jax.lax.stop_gradient(jnp.square(vectors).mean(axis=-1))
        weights = (words > 0) / (1 + loads / _HALVING_LOAD)
        shares = weights / (weights.sum(axis=1, keepdims=True) + _DOUBT)
        recalled = jnp.einsum("bw,bwd->bd", shares * reading.word_factors, vectors)
        rows = self.memory_rows()[: self.codes.positions * self.codes.size]
        by_words = recalled @ rows.T / (self.memory.dim * math.sqrt(self.codes.positions))
        return reading._replace(logits=reading.logits + by_words.reshape(reading.logits.shape))
