"""Docids of two parts, quantised codes and a set of words, as a docid table.

The trie branches on a passage's first few codes, and then on a number that parts passages with the
same ones. The last token, `...`, stands for the other codes and the set, which are in the extras.
"""

import dataclasses
import itertools
import math
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int

from dsi_t5x.app.pag.packing import unpack
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.methods.word_sets import word_choice
from dsi_t5x.methods.word_sets.postings import WordSets
from dsi_t5x.settings import Codes

REST = "..."


class PassageDocids(NamedTuple):
    """A row for each passage."""

    ids: Sequence[str]
    spans: Int[np.ndarray, "rows 2"]
    codes: Int[np.ndarray, "rows packs"]
    sets: WordSets
    fitted_on: int
    """How many passages there were when the codebooks were fitted."""

    @classmethod
    def of(cls, table: DocidTable) -> Self:
        extras = table.extras
        sets, fitted_on = WordSets.of(extras), int(extras["fit"][0])
        return cls(table.ids, extras["spans"], extras["codes"], sets, fitted_on)

    def without(self, ids: Container[str], words: Iterable[word_choice.PassageWords]) -> Self:
        """No weights belong to a row or a node, so a removed passage leaves no row behind."""
        kept = np.array([name not in ids for name in self.ids])
        return self._replace(
            ids=list(itertools.compress(self.ids, kept)),
            spans=self.spans[kept],
            codes=self.codes[kept],
            sets=word_choice.with_rows(self.sets, kept, words),
        )

    def table(self, codes: Codes) -> DocidTable:
        branching = min(codes.positions, 1 + math.ceil(math.log(self.fitted_on, codes.size)))
        prefixes = unpack(self.codes[:, :branching], codes.size, branching)
        paths = np.column_stack([prefixes, _numbering(prefixes, codes.size)]).tolist()
        table = DocidTable.from_docids(self.ids, ((*path, REST) for path in paths))
        extras = {
            "spans": self.spans,
            "codes": self.codes,
            "fit": [self.fitted_on, branching],
            "paths": table.paths,
            "code_of_token": [int(token) if token.isdecimal() else 0 for token in table.vocabulary],
            **self.sets._asdict(),
        }
        arrays = {name: np.asarray(array, np.int32) for name, array in extras.items()}
        return dataclasses.replace(table, extras=arrays)


def _numbering(
    prefixes: Int[np.ndarray, "rows length"], base: int
) -> Int[np.ndarray, "rows digits"]:
    """Numbers the rows that share a prefix. Digits keep a node narrow, however many they are."""
    order = np.lexsort(prefixes.T)
    is_first = np.append(True, np.diff(prefixes[order], axis=0).any(axis=1))
    numbers, places = np.empty(len(order), int), np.arange(len(order))
    numbers[order] = places - np.maximum.accumulate(places * is_first)
    digits = next(n for n in itertools.count(1) if base**n > numbers.max())
    return numbers[:, None] // base ** np.arange(digits)[::-1] % base
