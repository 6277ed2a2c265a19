"""Scores a node's children by their codes, and by the best set that lies beneath each.

That look-ahead keeps a passage with the right words in the beam before its codes have told much.
It is a bonus and not a filter, so a paraphrase that shares no word can still win. Each step takes
back its parent's bonus, and so a whole path sums to its own codes' logits and its own set's score.
"""

import functools
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dsi_t5x.app.pag.common_words import common_words
from dsi_t5x.app.pag.network import EncodedQuery, Words
from dsi_t5x.app.pag.packing import unpack
from dsi_t5x.app.pag.settings import Pag
from dsi_t5x.decoding.beam_search import Level, Scorer
from dsi_t5x.docids.trie import NONE, ROOT, Trie
from dsi_t5x.methods.word_sets.postings import (
    ANYWHERE,
    ASKED,
    SENTENCES,
    WordSets,
    inverse_frequency,
    places_in,
)
from dsi_t5x.methods.word_sets.set_scores import set_scores
from dsi_t5x.methods.word_sets.words import Sets
from dsi_t5x.models.base import Model
from dsi_t5x.nn.devices import top_k

Nodes = Int[Array, "batch beams"]
Children = Int[Array, "#batch beams width"]
Logits = Float[Array, "batch positions size"]
Scores = Float[Array, "batch rows"]
Gains = Float[Array, "batch beams width"]

_LOOKUP_BOOST = 5.0
"""A word that is much of a query and in few passages is being looked up, and outweighs codes."""


class _Leaders(NamedTuple):
    """One query's passages with the best sets, best first."""

    scores: Float[Array, " leaders"]
    paths: Int[Array, "leaders depth+1"]

    def bonuses(
        self, nodes: Int[Array, " beams"], children: Int[Array, "beams width"], level: Level
    ) -> Float[Array, "beams width"]:
        """The best set score beneath each child. With no leader there, it is the last leader's."""
        beams = jnp.argmax(self.paths[:, level, None] == nodes, axis=1)
        is_above = children[beams] == self.paths[:, level + 1, None]
        # Slicing off the last score would make XLA sort every passage, in place of a top-k.
        bonuses = jnp.full(children.shape, self.scores.min())
        return bonuses.at[beams].max(jnp.where(is_above, self.scores[:, None], -jnp.inf))


def word_scores(model: Model, trie: Trie, words: Words, query: EncodedQuery) -> Scores:
    """A query's words share one unit of weight, in proportion to how rare they are.

    A small corpus says little about that, so its counts are joined by those of `Pag.background`
    passages of ordinary text. With those, a word that the corpus lacks keeps its share too.
    """
    pag, sets = model.settings[Pag], WordSets.of(trie.extras)
    places = places_in(sets.words, words)
    counts, has_share = sets.counts[places], places > 0
    if pag.background:
        common, chances = common_words(model.tokenizer, model.settings[Sets].language)
        counts += pag.background * jnp.asarray(chances)[places_in(common, words)]
        has_share = words > 0
    rarities = inverse_frequency(counts, sets.totals[0] + pag.background) * has_share
    shares = rarities / jnp.maximum(rarities.sum(axis=1, keepdims=True), 1e-9)
    shares *= 1 + _LOOKUP_BOOST * shares / jnp.maximum(counts, 1)
    sums = set_scores(len(trie.extras["codes"]), sets, places, shares * query.word_factors)
    # A set holds the words of its training queries, which in training would give the answers away.
    asked_weight = pag.asked_weight if model.training_key is None else 0
    # XLA would copy a slice of the sums before it took their maximum.
    best_sentence = functools.reduce(jnp.maximum, (sums[..., own] for own in SENTENCES))
    return (
        sums[..., ANYWHERE]
        + asked_weight * sums[..., ASKED]
        + pag.sentence_weight * query.sentence_factor * best_sentence
    )


def code_scorer(trie: Trie, logits: Logits) -> Scorer:
    """By the codes alone."""
    extras, (_, positions, size) = trie.extras, logits.shape
    branching = extras["fit"][1]

    def of_rest(children: Children) -> Gains:
        """All that is left of each beam's one docid, in one pass."""
        codes = unpack(extras["codes"][trie.documents(children[..., 0])], size, positions)
        own = jax.vmap(lambda table, rows: table[jnp.arange(positions), rows])(logits, codes)
        rest = jnp.where(jnp.arange(positions) >= branching, own, 0).sum(axis=-1, keepdims=True)
        return jnp.broadcast_to(rest, children.shape)

    def score(nodes: Nodes, children: Children, level: Level, cache: tuple) -> tuple[Gains, tuple]:
        codes = extras["code_of_token"][trie.tokens(children)]
        own = jnp.take_along_axis(logits[:, level, None], codes, axis=-1, mode="clip")
        gains = jnp.where(level < branching, own, 0)
        if isinstance(level, int):
            return gains, cache
        return jax.lax.cond(level == trie.depth - 1, of_rest, lambda _: gains, children), cache

    return Scorer(trie, score, ())


def pag_scorer(trie: Trie, logits: Logits, by_words: Scores, look_ahead: int) -> Scorer:
    is_allowed = trie.is_leaf(trie.extras["paths"][:, -1])  # A filter closes the others' leaves.
    best, rows = top_k(by_words * is_allowed, min(look_ahead, by_words.shape[1]))
    paths = jnp.pad(trie.extras["paths"][rows], ((0, 0), (0, 0), (1, 0)), constant_values=ROOT)
    leaders = _Leaders(jax.lax.stop_gradient(best), paths)
    by_codes = code_scorer(trie, logits).score_children

    def score(nodes: Nodes, children: Children, level: Level, cache: tuple) -> tuple[Gains, tuple]:
        children = jnp.broadcast_to(children, (len(logits), *children.shape[1:]))
        bonuses = jax.vmap(_Leaders.bonuses, (0, 0, 0, None))(leaders, nodes, children, level)
        gains, _ = by_codes(nodes, children, level, cache)
        if isinstance(level, int):
            return gains + bonuses, cache
        own = jax.vmap(operator.getitem)(by_words, trie.documents(children[..., 0]))
        gains += jnp.where(level == trie.depth - 1, own[..., None], bonuses)
        return jnp.where(children == NONE, 0, gains - bonuses.max(axis=-1, keepdims=True)), cache

    return Scorer(trie, score, ())
