"""Set docids, stored word by word, so that a query reads only the passages that hold its words."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

STRENGTH_BITS = 4
STRONGEST = (1 << STRENGTH_BITS) - 1
ROW_SHIFT = STRENGTH_BITS + 3
ANYWHERE, SENTENCES, ASKED = 0, range(1, 7), 7
"""A word's origins: the title or several sentences, one sentence alone, and known queries."""
_CHUNK = 512

Places = Int[Array, "batch words"]
Weights = Float[Array, "batch words"]
Scores = Float[Array, "batch rows origins"]


class WordSets(NamedTuple):
    """The word at place `i` is in the sets of `postings[starts[i] : starts[i + 1]]`.

    Place 0 is for padding and unknown words. Its one posting has no strength.
    """

    words: Int[Any, " vocabulary"]
    """In ascending order."""
    counts: Int[Any, " vocabulary"]
    """How many passages have each word, whether or not their sets had room for it."""
    starts: Int[Any, " vocabulary+1"]
    postings: Int[Any, " postings"]
    """A row of the docid table, then the bits of the word's origin and strength there."""
    totals: Int[Any, " 2"]
    """The number of passages, and the words of an average one."""

    @classmethod
    def of(cls, extras: Mapping[str, Any]) -> Self:
        return cls(*(extras[name] for name in cls._fields))

    def places(self, words: Int[Array, "batch words"]) -> Places:
        places = jnp.searchsorted(self.words, words)
        return jnp.where(self.words[places] == words, places, 0)

    def rarities(self, places: Places) -> Weights:
        """Each word's inverse document frequency, as in BM25."""
        counts = self.counts[places]
        return jnp.log1p(jnp.maximum(self.totals[0] - counts + 0.5, 0) / (counts + 0.5))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def set_scores(rows: int, sets: WordSets, places: Places, weights: Weights) -> Scores:
    """For each row, sums over a query's words.

    `ANYWHERE` has their weights times their strengths in all the text, and `ASKED` the same in its
    known queries. Each of `SENTENCES` has the weights of the words that are in it alone.
    """

    def add(scores: Scores, query: Array, word: Array, found: Array, parts: Array) -> Scores:
        return scores.at[query, found].add(weights[query, word] * parts)

    return _fold_postings(sets, places, add, jnp.zeros((len(places), rows, ASKED + 1)))


def _forward(rows: int, sets: WordSets, places: Places, weights: Weights) -> tuple[Scores, Any]:
    return set_scores(rows, sets, places, weights), (sets, places)


def _backward(rows: int, kept: Any, gradient: Scores) -> tuple[None, None, Weights]:
    """JAX cannot differentiate a loop whose length depends on the data."""

    def add(sums: Weights, query: Array, word: Array, found: Array, parts: Array) -> Weights:
        return sums.at[query, word].add(jnp.vdot(gradient[query, found], parts))

    sets, places = kept
    return None, None, _fold_postings(sets, places, add, jnp.zeros(places.shape))


set_scores.defvjp(_forward, _backward)


def _fold_postings(
    sets: WordSets, places: Places, add: Callable[..., Array], start: Array
) -> Array:
    """Hands `add` the rows and `_parts` of each word of each query, a chunk at a time."""
    firsts, stops = sets.starts[places].ravel(), sets.starts[places + 1].ravel()
    chunks = jnp.where(places.ravel() > 0, -((firsts - stops) // _CHUNK), 0)
    ends = jnp.cumsum(chunks)

    def step(chunk: Array, total: Array) -> Array:
        own = jnp.sum(ends <= chunk)
        slots = firsts[own] + (chunk - ends[own] + chunks[own]) * _CHUNK + jnp.arange(_CHUNK)
        postings = sets.postings[jnp.where(slots < stops[own], slots, 0)]
        query, word = jnp.divmod(own, places.shape[1])
        return add(total, query, word, postings >> ROW_SHIFT, _parts(postings[:, None]))

    return jax.lax.fori_loop(0, ends[-1], step, start)


def _parts(postings: Int[Array, "chunk 1"]) -> Float[Array, "chunk origins"]:
    """What each posting adds to its row's sums, for a word of weight 1."""
    origins, columns = postings >> STRENGTH_BITS & ASKED, jnp.arange(ASKED + 1)
    has_strength = columns == jnp.where(origins == ASKED, ASKED, ANYWHERE)
    return jnp.where(has_strength, (postings & STRONGEST) / STRONGEST, columns == origins)
