"""Set docids, stored word by word, so that a query reads only the passages that hold its words."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Int

STRENGTH_BITS = 4
STRONGEST = (1 << STRENGTH_BITS) - 1
ROW_SHIFT = STRENGTH_BITS + 3
ANYWHERE, SENTENCES, ASKED = 0, range(1, 7), 7
"""A word's origins: the title or several sentences, one sentence alone, and known queries."""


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


def places_in(
    vocabulary: Int[Any, " vocabulary"], words: Int[Any, "*shape"]
) -> Int[Array, "*shape"]:
    """Returns each word's place in an ascending vocabulary, or 0 if it has none."""
    places = jnp.searchsorted(vocabulary, words)
    return jnp.where(jnp.asarray(vocabulary)[places] == words, places, 0)


def inverse_frequency(counts: Any, total: Any) -> Any:
    """BM25's weight for a word that is in `counts` of `total` passages. It takes any arrays."""
    library = counts.__array_namespace__()
    return library.log1p(library.maximum(total - counts + 0.5, 0) / (counts + 0.5))
