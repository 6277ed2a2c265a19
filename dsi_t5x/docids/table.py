"""The docid table: which sequence of tokens stands for which document."""

import array
import collections
import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Float, Int

from dsi_t5x.docids.trie import END, OWNERS, Trie, node_paths
from dsi_t5x.errors import DsiError

Extras = Mapping[str, Int[np.ndarray, "..."]]
"""Arrays of int32 that are not negative. `spans` has the characters of each row's passage."""

_LONGEST = 256
RETIRED = ""
"""The id in a removed document's row. The row stays, so tokens and nodes keep their numbers."""


@dataclasses.dataclass(frozen=True, eq=False)
class DocidTable:
    """A docid in each row, in the corpus's order. A document's rows follow one another.

    Tokens are numbered as they first appear, so new rows never renumber old ones. The docids
    "7 3", "7 0" and "5" give `vocabulary == ["", "7", "3", "0", "5"]` and
    `tokens == [[1, 2], [1, 3], [4, END]]`.
    """

    ids: Sequence[str]
    tokens: Int[np.ndarray, "documents depth"]
    vocabulary: Sequence[str]
    extras: Extras = dataclasses.field(default_factory=dict)
    """Those parts of the docids that the trie does not branch on, as their model lays them out."""
    codebook: Float[np.ndarray, "_tokens dim"] | None = None
    """The scheme's vector for each of the first tokens, if it gave any, or else zeros."""

    @classmethod
    def from_docids(cls, ids: Sequence[str], docids: Iterable[Sequence[object]]) -> Self:
        numbers = collections.defaultdict(itertools.count(END + 1).__next__, {"": END})
        values, lengths = array.array("i"), array.array("i")
        for docid in docids:
            values.extend(row := [numbers[str(token)] for token in docid])
            lengths.append(len(row))
        tokens = np.full((len(ids), depth := max(lengths)), END, np.int32)
        tokens[np.arange(depth) < np.asarray(lengths)[:, None]] = values
        return cls(ids, tokens, list(numbers))

    @property
    def depth(self) -> int:
        """The length of the longest docid."""
        return self.tokens.shape[1]

    @functools.cached_property
    def rows(self) -> dict[str, int]:
        """Each document's first row, by its id."""
        starts = enumerate(itertools.pairwise([RETIRED, *self.ids]))
        return {name: row for row, (last, name) in starts if name not in (last, RETIRED)}

    @functools.cached_property
    def live(self) -> Int[np.ndarray, " live"]:
        """The rows that are not retired."""
        return np.flatnonzero([name != RETIRED for name in self.ids])

    def rows_of(self, name: str) -> range:
        stop = first = self.rows[name]
        while stop < len(self.ids) and self.ids[stop] == name:
            stop += 1
        return range(first, stop)

    @functools.cached_property
    def fingerprint(self) -> str:
        """The SHA-256 of each id, a tab, its docid and a newline, and then of the extras."""
        digest = hashlib.sha256()
        for name, docid in zip(self.ids, self._written, strict=True):
            digest.update(f"{name}\t{docid}\n".encode())
        for name in sorted(self.extras):
            digest.update(np.ascontiguousarray(self.extras[name], "<i4").tobytes())
        return digest.hexdigest()

    @functools.cached_property
    def paths(self) -> Int[np.ndarray, "documents depth"]:
        """The trie's nodes along each row's docid, then NONE."""
        return node_paths(self.tokens)

    @property
    def leaves(self) -> Int[np.ndarray, " documents"]:
        return self.paths.max(axis=1)

    @functools.cached_property
    def trie(self) -> Trie:
        extras = dict(self.extras)
        if len(self.live) > len(self.rows):
            extras[OWNERS] = np.array([self.rows.get(name, 0) for name in self.ids], np.int32)
        trie = Trie.build(self.tokens, self.paths, self.live)
        return dataclasses.replace(trie, extras=jax.device_put(extras))

    @functools.cached_property
    def _written(self) -> list[str]:
        columns = np.array(self.vocabulary, object)[self.tokens.T]
        return [" ".join(filter(None, tokens)) for tokens in zip(*columns, strict=True)]

    def docid(self, row: int) -> str:
        """Returns a docid as it is written: its tokens, with spaces between."""
        return self._written[row]

    def target(self, row: int) -> Int[np.ndarray, " length"]:
        """Returns the model's target: the docid, then END unless decoding stops there."""
        return self.tokens[row, : np.count_nonzero(self.tokens[row]) + 1]

    def id_of(self, docid: str) -> str | None:
        """Returns the document that a written docid names, if any."""
        return None if (row := self.row_of(docid)) is None else self.ids[row]

    def row_of(self, docid: str) -> int | None:
        return self._rows_by_docid.get(docid)

    def without(self, ids: Container[str]) -> Self:
        """Returns the table with these documents' rows retired."""
        return dataclasses.replace(self, ids=[RETIRED if n in ids else n for n in self.ids])

    def extended(self, ids: Sequence[str], wanted: Iterable[Sequence[object]]) -> Self:
        """Adds a row for each new id, under the docid that it wants if that is free.

        Otherwise the docid stops short of the one in its way, and ends in the first number that no
        other child has there, counting from the number of children. So a cluster is never full, and
        no docid is used twice.
        """
        docids: list[tuple[str, ...]] = []
        children: dict[tuple[str, ...], set[str]] = collections.defaultdict(set)
        whole: set[tuple[str, ...]] = set()

        def append(docid: tuple[str, ...]) -> None:
            docids.append(docid)
            whole.add(docid)
            for level, token in enumerate(docid):
                children[docid[:level]].add(token)

        for written in self._written:
            append(tuple(written.split()))
        for docid in (tuple(map(str, tokens)) for tokens in wanted):
            blocked = [n for n in range(len(docid)) if docid[: n + 1] in whole]
            if blocked or docid in children:
                taken = children[parent := docid[: min(blocked, default=len(docid))]]
                numbers = map(str, itertools.count(len(taken)))
                docid = (*parent, next(number for number in numbers if number not in taken))
            append(docid)
        grown = self.from_docids([*self.ids, *ids], docids)
        return dataclasses.replace(grown, codebook=self.codebook)

    def without_tokens(self, tokens: Container[str]) -> Self:
        """Returns the table in which these tokens are spelt by their numbers, which they keep."""
        spelt = [f"#t{n}" if token in tokens else token for n, token in enumerate(self.vocabulary)]
        return dataclasses.replace(self, vocabulary=spelt)

    @functools.cached_property
    def _rows_by_docid(self) -> dict[str, int]:
        return {self.docid(row): row for row in self.live.tolist()}


class Entry(NamedTuple):
    id: str
    docid: tuple[str, ...]
    place: str
    """For messages."""


def checked_table(entries: Iterable[Entry]) -> DocidTable:
    """Refuses docids that search could not tell apart."""
    ids: list[str] = []
    places: list[str] = []

    def checked(entry: Entry) -> tuple[str, ...]:
        name, docid, place = entry
        if not 0 < len(docid) <= _LONGEST:
            raise DsiError(f"{place}: the docid has {len(docid)} tokens; give 1 to {_LONGEST}")
        if tuple(" ".join(docid).split()) != docid:
            raise DsiError(f"{place}: a token is empty or holds white space in {docid}")
        ids.append(name)
        places.append(place)
        return docid

    table = DocidTable.from_docids(ids, map(checked, entries))
    # In sorted order, whatever a docid is a prefix of comes right after it.
    ordered = table.tokens[order := np.lexsort(table.tokens.T[::-1])]
    is_prefix = ((ordered[:-1] == ordered[1:]) | (ordered[:-1] == END)).all(axis=1)
    for clash in np.flatnonzero(is_prefix):
        first, second = order[clash : clash + 2]
        short, long = table.docid(first), table.docid(second)
        raise DsiError(
            f"{places[second]}: the docid {long!r} {'repeats' if short == long else 'begins with'} "
            f"the docid {short!r} at {places[first]}; add a token that tells them apart"
        )
    return table
