"""Sums a query's word weights over the sets that hold its words, with a gradient."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dsi_t5x.methods.word_sets.postings import (
    ANYWHERE,
    ASKED,
    ROW_SHIFT,
    STRENGTH_BITS,
    STRONGEST,
    WordSets,
)
from dsi_t5x.nn.devices import per_replica

_CHUNK = 512

Places = Int[Array, "batch words"]
Weights = Float[Array, "batch words"]
Scores = Float[Array, "batch rows origins"]


def set_scores(rows: int, sets: WordSets, places: Places, weights: Weights) -> Scores:
    """For each row, sums over a query's words.

    `ANYWHERE` has their weights times their strengths in all the text, and `ASKED` the same in its
    known queries. Each of `SENTENCES` has the weights of the words that are in it alone.
    """
    return per_replica(functools.partial(_sums, rows), sets, places, weights)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sums(rows: int, sets: WordSets, places: Places, weights: Weights) -> Scores:
    def add(scores: Scores, query: Array, word: Array, found: Array, parts: Array) -> Scores:
        return scores.at[query, found].add(weights[query, word] * parts)

    return _fold_postings(sets, places, add, jnp.zeros((len(places), rows, ASKED + 1)))


def _forward(rows: int, sets: WordSets, places: Places, weights: Weights) -> tuple[Scores, Any]:
    return _sums(rows, sets, places, weights), (sets, places)


def _backward(rows: int, kept: Any, gradient: Scores) -> tuple[None, None, Weights]:
    """JAX cannot differentiate a loop whose length depends on the data."""

    def add(sums: Weights, query: Array, word: Array, found: Array, parts: Array) -> Weights:
        return sums.at[query, word].add(jnp.vdot(gradient[query, found], parts))

    sets, places = kept
    return None, None, _fold_postings(sets, places, add, jnp.zeros(places.shape))


_sums.defvjp(_forward, _backward)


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
