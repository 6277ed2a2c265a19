"""T5 with an output head for words. No weight belongs to a word, so a new one needs no training.

The decoder either copies a word of the query, or writes one of the corpus. It copies by pointing at
the encoder's state for that word. It writes by T5's own logit for the word's first token, which the
words that begin alike share by their counts. It reads a word as the mean of its tokens' rows.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from dsi_t5x.nn.layers import mask_bias, vector
from dsi_t5x.nn.t5 import T5

_COPYING_AT_FIRST = 3.0
"""The logit of copying, before training."""


class QueryWords(NamedTuple):
    places: Int[Array, "batch words"]
    """In the corpus's vocabulary, or 0."""
    positions: Int[Array, "batch words"]
    """Among the encoder's inputs."""
    rarities: Float[Array, "batch words"]


class NextWord(NamedTuple):
    """The probabilities of all the ways to go on, which sum to 1."""

    copied: Float[Array, "batch n words"]
    first_tokens: Float[Array, "batch n tokens"]


class TermT5(T5):
    """Adafactor moves a tensor in proportion to its size, so the head's weights all start at 1."""

    def setup(self) -> None:
        super().setup()
        dim = self.config.emb_dim
        self.pointer, self.salience, self.gate = (
            vector(name, dim, "embed", 1) for name in ("pointer", "salience", "gate")
        )
        self.scales = vector("scales", 3, "stack", 1)
        self.score_scales = vector("score_scales", 2, "stack", 1)

    def word_rows(self, spellings: Int[Array, "*shape pieces"]) -> Float[Array, "*shape dim"]:
        """With no tokens it is the row of padding, from which T5's decoder starts."""
        is_used = (spellings != 0).at[..., 0].set(True)[..., None]
        rows = self._embed(spellings)
        return (rows * is_used).sum(axis=-2) / is_used.sum(axis=-2).astype(rows.dtype)

    def next_word(
        self,
        hidden: Float[Array, "batch n dim"],
        encoded: Float[Array, "batch inputs dim"],
        query: QueryWords,
        is_open: Bool[Array, "batch n words"],
        is_first_token: Bool[Array, " tokens"],
    ) -> NextWord:
        """`is_open` says which of the query's words are in the corpus, and not yet generated."""
        by_rarity, by_token, copying = self.scales
        state = _unit(hidden) * hidden.shape[-1] ** -0.5
        keys = _unit(jnp.take_along_axis(encoded, query.positions[..., None], axis=1, mode="clip"))
        probes = state * (self.pointer - 1) + (self.salience - 1) * hidden.shape[-1] ** -0.5
        pointing = jnp.einsum("bnd,bwd->bnw", probes, keys) + mask_bias(is_open)
        pointing += by_rarity * jnp.log(query.rarities + 1e-3)[:, None]
        copies = jax.nn.sigmoid(_COPYING_AT_FIRST * copying + state @ (self.gate - 1))
        copies = (copies * is_open.any(axis=-1))[..., None]
        writing = by_token * self._logits(hidden) + mask_bias(is_first_token)
        return NextWord(copies * jax.nn.softmax(pointing), (1 - copies) * jax.nn.softmax(writing))


def _unit(x: Float[Array, "*shape dim"]) -> Float[Array, "*shape dim"]:
    """With entries of about 1."""
    wide = x.astype(jnp.float32)
    return wide * jax.lax.rsqrt(jnp.square(wide).mean(axis=-1, keepdims=True) + 1e-12)
