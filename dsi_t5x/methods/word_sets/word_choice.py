"""Chooses each passage's set: its most telling words by BM25, each with its strength."""

import collections
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from dsi_t5x.methods.word_sets.postings import (
    ANYWHERE,
    ASKED,
    ROW_SHIFT,
    SENTENCES,
    STRENGTH_BITS,
    STRONGEST,
    WordSets,
    inverse_frequency,
)

# BM25's k1 and b.
_SATURATION, _LENGTH_WEIGHT = 0.9, 0.75
_COMMON_SHARE, _COMMON_COUNT = 0.25, 1_000
"""A word in more passages than both is in no set. It would tell little, and be slow to score."""
_BLOCK = 16_384

EMPTY = WordSets(*(np.array(values, np.int32) for values in ([0], [0], [0, 1], [0], [0, 0])))


class PassageWords(NamedTuple):
    """A passage's words, with their repeats."""

    sentences: Sequence[Sequence[int]]
    title: Sequence[int] = ()
    asked: Sequence[int] = ()
    """Those of the known queries that it answers."""

    def distinct(self) -> set[int]:
        return set(itertools.chain(self.title, self.asked, *self.sentences))

    def entries(self) -> Int[np.ndarray, "entries 4"]:
        """Returns each word of the text and then of the queries, with its origin and two counts.

        They are its count before this entry, and with it. Neighbouring sentences share an origin
        if there are more sentences than origins.
        """
        times = collections.Counter(itertools.chain(self.title, *self.sentences))
        origins, count = dict.fromkeys(self.title, ANYWHERE), max(len(self.sentences), 1)
        for number, sentence in enumerate(self.sentences):
            origin = SENTENCES[number * len(SENTENCES) // count]
            origins |= {
                w: origin if origins.get(w, origin) == origin else ANYWHERE for w in sentence
            }
        asked = collections.Counter(self.asked)
        entries = [(word, origins[word], 0, n) for word, n in times.items()]
        entries += [(word, ASKED, times[word], times[word] + n) for word, n in asked.items()]
        return np.array(entries, np.int32).reshape(-1, 4)


class Bags(NamedTuple):
    """The `PassageWords.entries` of some passages, in their order."""

    rows: Int[np.ndarray, " entries"]
    words: Int[np.ndarray, " entries"]
    origins: Int[np.ndarray, " entries"]
    before: Int[np.ndarray, " entries"]
    after: Int[np.ndarray, " entries"]
    sizes: Int[np.ndarray, " passages"]

    @classmethod
    def of(cls, passages: Iterable[PassageWords]) -> Self:
        bags = [passage.entries() for passage in passages]
        sizes, (words, origins, *times) = np.array([len(b) for b in bags]), np.concatenate(bags).T
        rows = np.repeat(np.arange(len(bags), dtype=np.int32), sizes)
        before, after = np.minimum(times, 255).astype(np.uint8)
        return cls(rows, words.copy(), origins.astype(np.uint8), before, after, sizes)

    def strengths(self, average_length: int) -> Float[np.ndarray, " entries"]:
        """Returns what each entry adds to BM25's term frequency, which goes from 0 to 1."""
        lengths = np.bincount(self.rows, self.after - self.before)
        damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths / average_length)
        by_entry = damping.astype(np.float32)[self.rows]
        return self.after / (self.after + by_entry) - self.before / (self.before + by_entry)


def with_passages(
    sets: WordSets, passages: Iterable[PassageWords], first_row: int, size: int
) -> WordSets:
    """`sets` and a new one of up to `size` words for each passage."""
    passages = iter(passages)
    blocks = list(map(Bags.of, iter(lambda: list(itertools.islice(passages, _BLOCK)), [])))
    vocabulary = np.unique(np.concatenate([sets.words, *(np.unique(b.words) for b in blocks)]))

    def place_of(words: Int[np.ndarray, " count"]) -> Int[np.ndarray, " count"]:
        return np.searchsorted(vocabulary, words).astype(np.int32)

    blocks = [bags._replace(words=place_of(bags.words)) for bags in blocks]
    counts = np.zeros(len(vocabulary), int)
    counts[place_of(sets.words)] = sets.counts
    for bags in blocks:
        counts += np.bincount(bags.words[bags.before == 0], minlength=len(vocabulary))
    total = int(sets.totals[0]) + sum(len(bags.sizes) for bags in blocks)
    length = np.prod(sets.totals, dtype=float) + sum((b.after - b.before).sum() for b in blocks)
    average = max(1, round(length / total))
    rarities = inverse_frequency(counts, total).astype(np.float32)
    rarities[counts > max(_COMMON_SHARE * total, _COMMON_COUNT)] = 0

    entries = [np.stack([place_of(sets.words)[places_of_postings(sets)], sets.postings])]
    for first in range(first_row, first_row + len(blocks) * _BLOCK, _BLOCK):
        entries.append(_chosen(blocks.pop(0), rarities, average, size, first))
    places, postings = np.hstack(entries)
    postings = postings[np.argsort(places, kind="stable")]
    return _assembled(vocabulary, counts, places, postings, [total, average])


def _chosen(
    bags: Bags, rarities: Float[np.ndarray, " vocabulary"], average: int, size: int, first_row: int
) -> Int[np.ndarray, "2 postings"]:
    """Returns the place and the posting of each word in these passages' sets.

    `bags` holds places.
    """
    (rows, places, origins, *_, sizes), strengths = bags, bags.strengths(average)
    order = np.lexsort((-strengths * rarities[places], rows))
    ranks = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    chosen = order[(ranks < size) & (rarities[places[order]] > 0)]
    levels = np.clip(np.rint(STRONGEST * strengths[chosen]), 1, STRONGEST).astype(np.int32)
    postings = (first_row + rows[chosen]) << ROW_SHIFT | origins[chosen] << STRENGTH_BITS | levels
    return np.stack([places[chosen], postings])


def with_rows(
    sets: WordSets, kept: Bool[np.ndarray, " rows"], gone: Iterable[PassageWords]
) -> WordSets:
    """Returns the sets of the `kept` rows, numbered anew from 0.

    No word of the others alone is left.
    """
    numbers = np.maximum(np.cumsum(kept, dtype=np.int32) - 1, 0)
    rows, places = sets.postings >> ROW_SHIFT, places_of_postings(sets)
    stays = kept[rows] | (places == 0)
    words = np.array([word for passage in gone for word in passage.distinct()], np.int32)
    leaving = np.searchsorted(sets.words, words[np.isin(words, sets.words)])
    counts = sets.counts - np.bincount(leaving, minlength=len(sets.words))
    counts = np.maximum(counts, np.isin(np.arange(len(counts)), places[stays & (places > 0)]))
    is_used = (counts > 0) | (sets.words == 0)
    owners = (np.cumsum(is_used) - 1)[places[stays]]
    postings = (numbers[rows] << ROW_SHIFT | sets.postings % (1 << ROW_SHIFT))[stays]
    totals = [int(kept.sum()), sets.totals[1]]
    return _assembled(sets.words[is_used], counts[is_used], owners, postings, totals)


def places_of_postings(sets: WordSets) -> Int[np.ndarray, " postings"]:
    return np.repeat(np.arange(len(sets.words), dtype=np.int32), np.diff(sets.starts))


def _assembled(
    words: Int[np.ndarray, " vocabulary"],
    counts: Int[np.ndarray, " vocabulary"],
    places: Int[np.ndarray, " postings"],
    postings: Int[np.ndarray, " postings"],
    totals: Sequence[int],
) -> WordSets:
    starts = np.append(0, np.cumsum(np.bincount(places, minlength=len(words))))
    return WordSets(*(np.asarray(a, np.int32) for a in (words, counts, starts, postings, totals)))
