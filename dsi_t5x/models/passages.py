"""The documents as a model is given them: tokenised once, for every step that needs them."""

import collections
import dataclasses
import functools
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from dsi_t5x.docids import passages
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.nn.tokenizer import TEXTS_AT_ONCE, Tokenizer
from dsi_t5x.records import Document

Embeddings = Float[np.ndarray, "passages dim"]
Pairs = Sequence[tuple[str, str]]
"""Queries' texts, each with the id of a document that answers it."""


class _Passage(NamedTuple):
    document: Document
    """With the passage alone as its text."""
    tokens: Int[np.ndarray, " _length"]
    unknown_share: float
    number: int = 0
    start: int = 0


@dataclasses.dataclass(frozen=True)
class _ByBlock(Sequence[Any]):
    size: int
    block: Callable[[int], Sequence[Any]]

    def __getitem__(self, place: Any) -> Any:
        number, offset = divmod(range(self.size)[place], TEXTS_AT_ONCE)
        return self.block(number)[offset]

    def __len__(self) -> int:
        return self.size


@dataclasses.dataclass(frozen=True, eq=False)
class TokenizedCorpus:
    """An item for each passage. Until the corpus is `cut`, each document is one."""

    documents: Sequence[Document]
    tokens: Sequence[Int[np.ndarray, " _length"]]
    unknown_shares: Sequence[float]
    numbers: Sequence[int]
    """Which of its document's passages each is, from 0."""
    starts: Sequence[int]
    """The character of its document's text at which each begins."""

    @classmethod
    def of(cls, documents: Sequence[Document], tokenizer: Tokenizer) -> Self:
        """Each block of documents is tokenised when its tokens are first read, if they ever are."""

        @functools.cache
        def block(number: int) -> TokenizedCorpus:
            start = number * TEXTS_AT_ONCE
            return cls._join(_tokenised(documents[start : start + TEXTS_AT_ONCE], tokenizer))

        tokens = _ByBlock(len(documents), lambda number: block(number).tokens)
        shares = _ByBlock(len(documents), lambda number: block(number).unknown_shares)
        return cls(documents, tokens, shares, zeros := [0] * len(documents), zeros)

    @classmethod
    def stored(cls, documents: Sequence[Document], table: DocidTable, tokenizer: Tokenizer) -> Self:
        """Returns the documents, cut as they were for their docids."""
        if (spans := table.extras.get("spans")) is None:
            return cls.of(documents, tokenizer).repeated_for(table)
        located = ((d, spans[table.rows_of(d.id)].tolist()) for d in documents)
        return cls._join(p for d, spans in located for p in _parts(d, spans, tokenizer))

    def cut(self, room: int, tokenizer: Tokenizer) -> Self:
        """With each document of over `room` tokens as passages, which all have its title."""

        def parts(whole: _Passage) -> Iterable[_Passage]:
            if len(whole.tokens) <= room:
                return [whole]
            text, title = whole.document.text, whole.document.heading
            left = room - min(len(tokenizer.token_starts(title)), room // 2)
            spans = passages.cut(text, tokenizer.token_starts(text), left)
            return _parts(whole.document, spans, tokenizer)

        return self._join(p for i in range(len(self.documents)) for p in parts(self._passage(i)))

    def repeated_for(self, table: DocidTable) -> Self:
        """With each whole document once for each of its docids."""
        if len(table.live) == len(table.rows):
            return self
        wholes = map(self._passage, range(len(self.documents)))
        counted = ((whole, len(table.rows_of(whole.document.id))) for whole in wholes)
        return self._join(
            whole._replace(number=n) for whole, count in counted for n in range(count)
        )

    def take(self, places: Iterable[int]) -> Self:
        return self._join(map(self._passage, places))

    def __add__(self, other: Self) -> Self:
        return self._join(
            corpus._passage(i) for corpus in (self, other) for i in range(len(corpus.tokens))
        )

    @property
    def spans(self) -> Int[np.ndarray, "passages 2"]:
        """Where each passage is in its document's text."""
        starts = np.array(self.starts)
        return np.column_stack([starts, starts + [len(d.text) for d in self.documents]])

    def rows_in(self, table: DocidTable) -> list[int]:
        return [table.rows[d.id] + n for d, n in zip(self.documents, self.numbers, strict=True)]

    def places(self, pairs: Pairs, tokenizer: Tokenizer) -> list[int]:
        """Returns, for each query, that passage of its document which has the most of its tokens.

        A passage that has several docids shares its queries among them.
        """
        by_id, found = self._places_by_id, []
        for ids, (text, name) in zip(tokenizer.encode(t for t, _ in pairs), pairs, strict=True):
            shared = [len(set(ids).intersection(self.tokens[p].tolist())) for p in by_id[name]]
            start = self.starts[by_id[name][np.argmax(shared)]]
            same = [place for place in by_id[name] if self.starts[place] == start]
            found.append(same[zlib.crc32(text.encode()) % len(same)])
        return found

    def queries(self, pairs: Pairs, tokenizer: Tokenizer) -> dict[int, list[str]]:
        """Returns those of the queries that ask for these documents, by their passages' places."""
        ids, found = {document.id for document in self.documents}, collections.defaultdict(list)
        pairs = [(text, name) for text, name in pairs if name in ids]
        for place, (text, _) in zip(self.places(pairs, tokenizer), pairs, strict=True):
            found[place].append(text)
        return dict(found)

    @functools.cached_property
    def _places_by_id(self) -> dict[str, list[int]]:
        places = collections.defaultdict(list)
        for place, document in enumerate(self.documents):
            places[document.id].append(place)
        return places

    def _passage(self, place: int) -> _Passage:
        columns = self.documents, self.tokens, self.unknown_shares, self.numbers, self.starts
        return _Passage._make(column[place] for column in columns)

    @classmethod
    def _join(cls, items: Iterable[_Passage]) -> Self:
        return cls(*(list(zip(*items, strict=True)) or [()] * len(_Passage._fields)))


def _tokenised(documents: Sequence[Document], tokenizer: Tokenizer) -> Iterator[_Passage]:
    encoded = tokenizer.encode_with_unknown_shares(d.content for d in documents)
    for document, (ids, share) in zip(documents, encoded, strict=True):
        yield _Passage(document, np.array(ids, np.int32), share)


def _parts(
    document: Document, spans: Sequence[tuple[int, int]], tokenizer: Tokenizer
) -> Iterator[_Passage]:
    pieces = [document._replace(text=document.text[start:end]) for start, end in spans]
    for number, passage in enumerate(_tokenised(pieces, tokenizer)):
        yield passage._replace(number=number, start=spans[number][0])
