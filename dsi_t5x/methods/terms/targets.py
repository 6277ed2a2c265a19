"""The words of its passage's set that a T5 is taught to generate for an input."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dsi_t5x.methods.terms.scoring import TINY, WordDecoder
from dsi_t5x.methods.terms.settings import Terms
from dsi_t5x.methods.word_sets.postings import (
    ASKED,
    ROW_SHIFT,
    STRENGTH_BITS,
    STRONGEST,
    inverse_frequency,
)

_SHARPNESS = 4
"""Of the words that the input lacks, this power of their weights leaves the most telling few."""


class Targets(NamedTuple):
    words: Int[Array, "batch size"]
    """The set's words, by their places in the vocabulary."""
    shares: Float[Array, "batch length size"]
    """Each step is taught all the words that may come next."""
    fed: Int[Array, "batch length"]
    """Each step's input: none, and then one word that was drawn from the step before."""


def draw_targets(
    decoder: WordDecoder, rows: Int[Array, " batch"], terms: Terms, key: PRNGKeyArray | None
) -> Targets:
    """Draws the words that the input and the set share, by BM25 weight, and the set's best."""
    entries, sets = decoder.terms.by_row[rows], decoder.sets
    words, strengths = entries >> ROW_SHIFT, (entries & STRONGEST) / STRONGEST
    weights = strengths * inverse_frequency(sets.counts[words], sets.totals[0])
    weights *= entries >> STRENGTH_BITS & ASKED != ASKED
    is_shared = (words[..., None] == decoder.query.places[:, None]).any(axis=-1)

    shares, fed = [], [jnp.zeros(len(rows), int)]
    for step in range(terms.length):
        shared = _normalised(weights * is_shared) * (1 - terms.novel_share)
        novel = _normalised(weights**_SHARPNESS * ~is_shared) * (terms.novel_share + 1e-6)
        shares.append(_normalised(shared + novel))
        logits = jnp.log(shares[-1])
        if key is not None:
            logits += jax.random.gumbel(jax.random.fold_in(key, step), logits.shape)
        chosen = jnp.argmax(logits, axis=1, keepdims=True)
        fed.append(jnp.take_along_axis(words, chosen, axis=1)[:, 0])
        weights *= jnp.arange(weights.shape[1]) != chosen
    return Targets(words, jnp.stack(shares, axis=1), jnp.stack(fed[:-1], axis=1))


def _normalised(weights: Float[Array, "batch size"]) -> Float[Array, "batch size"]:
    return weights / (weights.sum(axis=1, keepdims=True) + TINY)
