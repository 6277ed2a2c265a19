"""Docids that are a passage's own words in any order (Zhang et al. 2024), as a docid table.

Any few words of a passage's set name it, so its docids are too many for a trie. The table has one
token for each passage, such as `boiler+october+engineer#0`, and the sets are in its extras.
"""

import collections
import dataclasses
import itertools
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.methods.word_sets import word_choice
from dsi_t5x.methods.word_sets.postings import (
    ASKED,
    ROW_SHIFT,
    STRENGTH_BITS,
    STRONGEST,
    WordSets,
    inverse_frequency,
)
from dsi_t5x.methods.word_sets.word_choice import PassageWords
from dsi_t5x.methods.word_sets.words import words

PIECES = 8
"""The most tokens that spell a word."""
_WORDS_IN_A_NAME = 3

Speller = Callable[[list[int]], Iterable[Sequence[int]]]
"""Gives each word's tokens."""


class TermArrays(NamedTuple):
    """The arrays that a model reads beside the sets."""

    by_row: Int[Any, "rows size"]
    """Each row's postings, the most telling first, with the word's place in place of the row."""
    spellings: Int[Any, "vocabulary pieces"]
    """Each word's tokens, padded with 0."""
    first_counts: Int[Any, " tokens"]
    """For each token, the sum of the counts of the words that begin with it. The last is 0."""

    @classmethod
    def of(cls, extras: Mapping[str, Any]) -> Self:
        return cls(*(extras[name] for name in cls._fields))


class TermDocids(NamedTuple):
    """A row for each passage."""

    ids: Sequence[str] = ()
    spans: Int[np.ndarray, "rows 2"] = np.zeros((0, 2), np.int32)
    sets: WordSets = word_choice.EMPTY
    spellings: Int[np.ndarray, "vocabulary pieces"] = np.zeros((1, PIECES), np.int32)

    @classmethod
    def of(cls, table: DocidTable) -> Self:
        return cls(
            table.ids, table.extras["spans"], WordSets.of(table.extras), table.extras["spellings"]
        )

    def without(self, ids: Container[str], gone: Iterable[PassageWords]) -> Self:
        kept = np.array([name not in ids for name in self.ids])
        sets = word_choice.with_rows(self.sets, kept, gone)
        spellings = self.spellings[np.searchsorted(self.sets.words, sets.words)]
        return type(self)(
            list(itertools.compress(self.ids, kept)), self.spans[kept], sets, spellings
        )

    def with_passages(
        self,
        ids: Sequence[str],
        spans: Int[np.ndarray, "new 2"],
        passages: Iterable[PassageWords],
        size: int,
        spell: Speller,
    ) -> Self:
        sets = word_choice.with_passages(self.sets, passages, len(self.ids), size)
        spellings = np.zeros((len(sets.words), PIECES), np.int32)
        spellings[is_old := np.isin(sets.words, self.sets.words)] = self.spellings
        joined = type(self)([*self.ids, *ids], np.vstack([self.spans, spans]), sets, spellings)
        return joined.respelt(sets.words[~is_old].tolist(), spell)

    def respelt(self, words: list[int], spell: Speller) -> Self:
        spellings, places = self.spellings.copy(), np.flatnonzero(np.isin(self.sets.words, words))
        for place, tokens in zip(places, spell(self.sets.words[places].tolist()), strict=True):
            spellings[place] = [*tokens, *[0] * PIECES][:PIECES]
        return self._replace(spellings=spellings)

    def table(self, size: int, decode: Callable[[list[int]], str]) -> DocidTable:
        """`decode` turns tokens into text."""
        by_row, in_a_set = self._by_row(size), np.diff(self.sets.starts) > 0
        first_counts = np.bincount(self.spellings[:, 0], self.sets.counts * in_a_set)
        first_counts[0] = 0

        best = by_row[:, :_WORDS_IN_A_NAME] >> ROW_SHIFT
        spelt = {p: "".join(decode(self.spellings[p].tolist()).split()) for p in np.unique(best)}
        numbers: dict[str, itertools.count[int]] = collections.defaultdict(itertools.count)
        names = ("+".join(filter(None, map(spelt.get, places))) for places in best.tolist())
        table = DocidTable.from_docids(self.ids, ([f"{n}#{next(numbers[n])}"] for n in names))
        terms = TermArrays(by_row, self.spellings, np.append(first_counts, 0))
        extras = {"spans": self.spans, **self.sets._asdict(), **terms._asdict()}
        return dataclasses.replace(
            table, extras={n: np.asarray(a, np.int32) for n, a in extras.items()}
        )

    def _by_row(self, size: int) -> Int[np.ndarray, "rows size"]:
        sets = self.sets
        places, postings = word_choice.places_of_postings(sets)[1:], sets.postings[1:]
        rows, is_asked = postings >> ROW_SHIFT, postings >> STRENGTH_BITS & ASKED == ASKED
        weights = (postings & STRONGEST) * inverse_frequency(sets.counts, sets.totals[0])[places]
        order = np.lexsort((-weights, is_asked, rows))
        ranks = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
        by_row = np.zeros((len(self.ids), size), np.int32)
        by_row[rows[order], ranks] = (places << ROW_SHIFT | postings % (1 << ROW_SHIFT))[order]
        return by_row


def commonest_spellings(texts: Iterable[str], language: str | None) -> dict[int, str]:
    """Returns how each word is most often written.

    One that is only ever a part of another has none.
    """
    chunks = collections.Counter(chunk for text in texts for chunk in text.split())
    counts: collections.Counter[str] = collections.Counter()
    for chunk, count in chunks.items():
        for written in {*re.findall(r"\w+(?:[-./:@]\w+)*", chunk), *re.findall(r"\w+", chunk)}:
            counts[written] += count
    found: dict[int, str] = {}
    for written in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        for word in words(written, language)[:1]:
            found.setdefault(word, written)
    return found
