"""A hit, and the passage of it that answers."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dsi_t5x.docids import passages
from dsi_t5x.docids.words import matches, telling_words, words
from dsi_t5x.records import Document, SourceFile

_SHOWN_WORDS = 180
_REACH = 1_000
"""A passage is shown from its heading, if that is within this many characters before it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Passage:
    """`text` is the hit's `text[start:end]`. It begins on that `line` or `page`, counted from 1."""

    text: str
    start: int
    end: int
    line: int | None = None
    page: int | None = None
    matches: tuple[tuple[int, int], ...] = ()
    """Where the query's words are, as spans of the passage's own `text`."""


class _OnFirstUse:
    """A field that may be given as a function, which is called when the field is first read."""

    def __get__(self, hit: object, _: type) -> Passage | None:
        if hit is None:
            return None  # The field's default.
        if callable(value := vars(hit)["passage"]):
            value = vars(hit)["passage"] = value()
        return value

    def __set__(self, hit: object, value: Any) -> None:
        vars(hit)["passage"] = value


_ON_FIRST_USE: Any = _OnFirstUse()


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Hit:
    """A document found. `score` is its `docid`'s log-probability, and without a T5 its logit."""

    id: str
    docid: str
    score: float
    title: str
    text: str
    passage: Passage | None = _ON_FIRST_USE
    fields: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The other columns of the document's row."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hit) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[object, ...]:
        return self.id, self.docid, self.score, self.title, self.text


def passage_of(
    document: Document, span: tuple[int, int] | None, query: str, language: str | None
) -> Passage:
    """The passage at `span`, or with none, the one that has most of the query's rarer words."""
    wanted, file = telling_words(query, language), document.file
    start, end = span or _best_span(document.text, wanted, language)
    whole = document.text[start:end]
    start = passages.section_start(document.text, start + len(whole) - len(whole.lstrip()), _REACH)
    text = document.text[start:end].rstrip()
    unit, skipped, _ = file or SourceFile("line")
    number = 1 + skipped + document.text.count("\f" if unit == "page" else "\n", 0, start)
    return Passage(
        text=text,
        start=start,
        end=start + len(text),
        line=number if unit == "line" else None,
        page=number if unit == "page" else None,
        matches=tuple(matches(text, wanted, language)),
    )


def _best_span(text: str, wanted: set[int], language: str | None) -> tuple[int, int]:
    starts = [word.start() for word in re.finditer(r"\S{1,12}", text)]
    if len(spans := passages.cut(text, starts, _SHOWN_WORDS)) == 1:
        return spans[0]
    held = [wanted.intersection(words(text[start:end], language)) for start, end in spans]
    counts = {word: sum(word in own for own in held) for word in wanted}
    scores = [sum(math.log1p(len(spans) / counts[word]) for word in own) for own in held]
    return spans[scores.index(max(scores))]


def marked(text: str, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[str, bool]]:
    """All of `text` in pieces, each with whether it is one of `spans`."""
    ends = [0, *itertools.chain.from_iterable(spans), len(text)]
    return ((text[a:b], i % 2 == 1) for i, (a, b) in enumerate(itertools.pairwise(ends)))
