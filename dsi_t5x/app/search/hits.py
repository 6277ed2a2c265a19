"""A hit, and the passage of it that answers."""

import bisect
import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, cast

from dsi_t5x.docids import passages
from dsi_t5x.methods.word_sets.words import matches, telling_words, words
from dsi_t5x.records import Document, SourceFile

Span = tuple[int, int]

_SHOWN_WORDS = 180
_REACH = 1_000
"""A passage is shown from its heading, if that is within this many characters before it."""
_EXCERPT, _LEAD = 280, 60
"""The characters of an excerpt, and the most of them that come before its first match."""
_SENTENCE_GAP = re.compile(r"\.\s+|!\s+|\?\s+|\u3002|\uff01|\uff1f|\n(?![a-z])\s*")
"""A line that begins in lower case goes on with the sentence above it."""
_HEADING = re.compile(r"\n(?:#{1,6} .*|.++(?=\n[=-]{3})|(?<=\A\n).{0,60}\w(?=\n\n))")
"""Markdown's two kinds, and a short first paragraph that is no sentence, after a line break."""
_IN_HEADING = 0.2


@dataclasses.dataclass(frozen=True, kw_only=True)
class Passage:
    """`text` is the hit's `text[start:end]`. `matches` and `excerpt` are spans of that `text`."""

    text: str
    start: int
    end: int
    line: int | None = None
    """Where the query's words weigh most in the excerpt, counted from 1. A PDF has a `page`."""
    page: int | None = None
    matches: tuple[Span, ...] = ()
    excerpt: Span = (0, _EXCERPT)

    @property
    def place(self) -> str:
        """What follows the document's id where it is cited."""
        return f", page {self.page}" if self.page else f":{self.line}" if self.line else ""

    @property
    def shown(self) -> Span:
        """Where the excerpt is in the hit's `text`."""
        return self.start + self.excerpt[0], self.start + self.excerpt[1]

    def pieces(self) -> Iterator[tuple[str, bool]]:
        """The excerpt on one line, in pieces, each with whether it is a match."""
        start, end = self.excerpt
        within = ((a, b) for a, b in self.matches if start <= a and b <= end)
        ends = [start, *itertools.chain(*within), end]
        yield "... " * (start > 0), False
        for i, (a, b) in enumerate(itertools.pairwise(ends)):
            yield re.sub(r"\s+", " ", self.text[a:b]), i % 2 == 1
        yield " ..." * (end < len(self.text)), False


class _OnFirstUse:
    """A field that may be given as a function, which is called when the field is first read."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, hit: object, _: type) -> Any:
        if callable(value := hit and vars(hit)[self._name]):
            value = vars(hit)[self._name] = value()
        return value

    def __set__(self, hit: object, value: Any) -> None:
        vars(hit)[self._name] = None if value is self else value


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hit:
    """A document found. `score` is its `docid`'s log-probability, or its model's own score."""

    id: str
    docid: str
    score: float
    title: str
    text: str
    passage: Passage = dataclasses.field(default=cast(Any, _OnFirstUse()), compare=False)
    cosine: float | None = dataclasses.field(default=cast(Any, _OnFirstUse()), compare=False)
    """Of the query's vector with the passage's, if its docid encodes one."""
    fields: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False)
    """The other columns of the document's row."""

    def __getstate__(self) -> dict[str, Any]:
        """A pickle gets the fields' values, and not the index that computes them."""
        return {name: getattr(self, name) for name in vars(self)}


def as_json(hit: Hit, with_text: bool = True) -> dict[str, Any]:
    return {name: v for name, v in dataclasses.asdict(hit).items() if with_text or name != "text"}


def passage_of(document: Document, span: Span | None, query: str, language: str | None) -> Passage:
    """The passage at `span`, or with none, the first of `matching_spans`."""
    start, end = span or matching_spans(document.text, query, language)[0]
    whole = document.text[start:end]
    start = passages.section_start(document.text, start + len(whole) - len(whole.lstrip()), _REACH)
    text = document.text[start:end].rstrip()
    wanted = telling_words(query, language)
    spans = matches(text, wanted, language)
    found = {(a, b): wanted.intersection(words(text[a:b], language)) for a, b in spans}
    # A word that the passage repeats, or has in a heading, says little of where to look.
    topic = words("".join([document.heading, *_HEADING.findall(f"\n{text}")]), language)
    counts = collections.Counter(itertools.chain(*found.values()))
    rarity = {word: (_IN_HEADING if word in topic else 1) / n**0.5 for word, n in counts.items()}

    def weight(own: Sequence[Span]) -> float:
        return math.fsum(map(rarity.__getitem__, set().union(*map(found.__getitem__, own))))

    excerpt, answer = _excerpt(text, list(found), weight)
    unit, skipped, _ = document.file or SourceFile("line" if text else "")
    separator, by_unit = "\f" if unit == "page" else "\n", collections.defaultdict(list)
    for a, b in answer:
        by_unit[text.count(separator, 0, a)].append((a, b))
    best = max(by_unit, key=lambda own: weight(by_unit[own]), default=0)
    number = 1 + skipped + document.text.count(separator, 0, start) + best
    return Passage(
        text=text,
        start=start,
        end=start + len(text),
        line=number if unit == "line" else None,
        page=number if unit == "page" else None,
        matches=tuple(found),
        excerpt=excerpt,
    )


def matching_spans(text: str, query: str, language: str | None) -> list[Span]:
    """The passages with a word of the query, best first by its rarer words, or else the first."""
    starts = [word.start() for word in re.finditer(r"\S{1,12}", text)]
    spans, wanted = passages.cut(text, starts, _SHOWN_WORDS), telling_words(query, language)
    held = {(a, b): wanted.intersection(words(text[a:b], language)) for a, b in spans}
    counts = collections.Counter(itertools.chain(*held.values()))
    score = lambda span: sum(math.log1p(len(spans) / counts[word]) for word in held[span])
    return sorted(filter(held.get, spans), key=score, reverse=True) or spans[:1]


def _excerpt(
    text: str, found: Sequence[Span], weight: Callable[[Sequence[Span]], float]
) -> tuple[Span, Sequence[Span]]:
    """The stretch that begins with the sentence whose matches weigh most, and those matches."""
    starts = [start for start, _ in found]
    bounds = [0, *(gap.end() for gap in _SENTENCE_GAP.finditer(text)), len(text)]

    def in_sentence(i: int) -> Sequence[Span]:
        end = min(bounds[bisect.bisect(bounds, starts[i])], starts[i] + _EXCERPT - _LEAD)
        return found[i : bisect.bisect_left(starts, end)]

    answer, start = max(map(in_sentence, range(len(found))), key=weight, default=()), 0
    if answer and len(text) > _EXCERPT:
        first, after = answer[0][0], bisect.bisect(bounds, answer[0][0])
        start = bounds[after - 1]
        if start < (least := min(first - _LEAD, bounds[after] - _EXCERPT)):  # It is too long.
            start = text.find(" ", least, first) + 1 or least
    end = start + _EXCERPT
    space = text.rfind(" ", end - _LEAD, end + 1)
    return (start, len(text) if end >= len(text) else space if space > 0 else end), answer
