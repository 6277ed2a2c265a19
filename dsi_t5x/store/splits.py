"""A split: queries joined to their judgements."""

import collections
import dataclasses
import unicodedata
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import Self, TypeVar

import regex

from dsi_t5x.records import Document, Judgement, Query

Value = TypeVar("Value")


def under_judged_ids(by_id: Mapping[str, Value], judged: Collection[str]) -> dict[str, Value]:
    """Topic `098` is 98, unless one side has both."""
    spellings = collections.defaultdict(list)
    for name in judged:
        spellings[_unpadded(name)].append(name)
    counts, renamed = collections.Counter(map(_unpadded, by_id)), {}
    for name, value in by_id.items():
        same = spellings.get(number := _unpadded(name), ())
        renamed[same[0] if len(same) == counts[number] == 1 else name] = value
    return renamed


def plain(text: str) -> str:
    """Normalises a text's letter case, accents, spacing and punctuation."""
    return unicodedata.normalize("NFKD", text).casefold().translate(_LETTERS) or text.strip()


class _Letters(dict[int, int | None]):
    """A table for `str.translate`, which is quicker than a pattern. It fills as it is used."""

    def __missing__(self, code: int) -> int | None:
        is_dropped = regex.match(r"(?![+#])[\p{P}\p{S}\s\u0300-\u036f]", chr(code))
        return self.setdefault(code, None if is_dropped else code)


_LETTERS = _Letters()


def _unpadded(name: str) -> str:
    return name.lstrip("0") if name.isdecimal() else name


@dataclasses.dataclass(frozen=True)
class Split:
    """The queries that have a relevant document, and those documents' grades, by id."""

    queries: list[Query] = dataclasses.field(default_factory=list)
    grades: dict[str, dict[str, int]] = dataclasses.field(default_factory=dict)
    unknown_documents: list[Judgement] = dataclasses.field(default_factory=list)
    """Judgements that name a document outside the corpus. They stay in `grades`."""
    unknown_queries: list[Judgement] = dataclasses.field(default_factory=list)
    unanswered: list[str] = dataclasses.field(default_factory=list)
    """The judged queries that are left out because no document is relevant to them."""
    lesser: dict[str, dict[str, int]] = dataclasses.field(default_factory=dict)
    """Grades from zero up that are too low to be relevant."""
    own_documents: frozenset[str] = frozenset()
    """The queries that are themselves documents of the corpus, and must not find themselves."""

    @classmethod
    def join(
        cls,
        queries: Iterable[Query],
        judgements: Sequence[Judgement],
        document_ids: Container[str],
        min_grade: int = 1,
    ) -> Self:
        """A query takes the id by which it is judged."""
        judged = dict.fromkeys(judgement.query_id for judgement in judgements)
        texts = under_judged_ids(dict(queries), judged)
        grades: dict[str, dict[str, int]] = {}
        lesser: dict[str, dict[str, int]] = {}
        for query_id, document_id, grade in judgements:
            if grade >= 0 and query_id in texts:
                by_query = grades if grade >= min_grade else lesser
                by_query.setdefault(query_id, {})[document_id] = grade
        return cls(
            [Query(name, texts[name]) for name in grades],
            grades,
            [j for j in judgements if j.document_id not in document_ids],
            [j for j in judgements if j.query_id not in texts],
            [name for name in judged if name in texts and name not in grades],
            lesser,
        )

    def beside(self, document: Callable[[str], Document | None]) -> Self:
        """With its `own_documents`: those with a query's id and text, unless judged relevant."""

        def is_own(query: Query) -> bool:
            if (same := document(query.id)) is None or same.id in self.grades[query.id]:
                return False
            return plain(query.text) in (plain(same.text), plain(same.content))

        return dataclasses.replace(
            self, own_documents=frozenset(q.id for q in self.queries if is_own(q))
        )

    def pairs(self, document_ids: Container[str]) -> Iterator[tuple[Query, str]]:
        """Returns each query with each of its relevant documents that is among `document_ids`."""
        for query in self.queries:
            yield from ((query, name) for name in self.grades[query.id] if name in document_ids)

    @property
    def relevant_documents(self) -> set[str]:
        return {name for grades in self.grades.values() for name in grades}
