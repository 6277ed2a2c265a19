"""A split: queries joined to their judgements, and checked against a corpus."""

import collections
import dataclasses
import unicodedata
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

import regex

from dsi_t5x import console
from dsi_t5x.corpus.options import USUAL, ReadOptions
from dsi_t5x.corpus.reader import PathLike, Source
from dsi_t5x.corpus.sources import (
    SplitSources,
    beir_queries,
    brought_splits,
    name_of,
    read_judgements,
    read_queries,
)
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, Judgement, Query

Value = TypeVar("Value")
_MOST_UNJOINED = 0.2
"""Of the queries, in both files at once. Either file alone may hold any number of others."""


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
    """The same for texts that differ only in letter case, accents, spacing and punctuation."""
    letters = regex.sub(
        r"(?![+#])[\p{P}\p{S}\s\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold()
    )
    return letters or text.strip()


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
                own = grades if grade >= min_grade else lesser
                own.setdefault(query_id, {})[document_id] = grade
        return cls(
            [Query(name, texts[name]) for name in grades],
            grades,
            [j for j in judgements if j.document_id not in document_ids],
            [j for j in judgements if j.query_id not in texts],
            [name for name in judged if name in texts and name not in grades],
            lesser,
        )

    @classmethod
    def read(
        cls,
        queries: Source | None,
        qrels: Source,
        document_ids: Container[str],
        reading: ReadOptions = USUAL,
    ) -> Self:
        """Reads a split and says what does not match. One in which nothing matches is refused.

        A question set given as `qrels` brings its own queries.
        """
        judgements, own = read_judgements(qrels, reading)
        if not own and queries is None:
            raise DsiError("judgements are given without queries; give the queries too")
        texts = own if own or queries is None else read_queries(queries, reading)
        split = cls.join(texts, judgements, document_ids, reading.min_grade)
        name = name_of(qrels, "qrels")
        mismatches = list(split._mismatches())
        if not any(split.pairs(document_ids)):
            raise DsiError(
                f"{name}: no relevant judgement joins a known query to a known document "
                f"({'; '.join(mismatches) or console.counted(len(judgements), 'judgement')}); "
                "check that the files belong together"
            )
        unknown = {judgement.query_id for judgement in split.unknown_queries}
        joined = len(split.queries) + len(split.unanswered)
        unjoined = min(len(unknown), len(texts) - joined)
        if unjoined > _MOST_UNJOINED * (unjoined + joined) and not reading.accept_mismatch:
            raise DsiError(
                f"{name} and the queries may be numbered differently, since only {joined:,} of "
                f"{joined + len(unknown):,} judged ids and of {len(texts):,} queries join; check "
                "that, or give --accept-mismatch"
            )
        for mismatch in mismatches:
            console.note(f"{name}: {mismatch}")
        return split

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
        """Each query with each of its relevant documents that is among `document_ids`."""
        for query in self.queries:
            yield from ((query, name) for name in self.grades[query.id] if name in document_ids)

    @property
    def relevant_documents(self) -> set[str]:
        return {name for grades in self.grades.values() for name in grades}

    def _mismatches(self) -> Iterator[str]:
        if self.unanswered:
            count = console.counted(len(self.unanswered), "query is", "queries are")
            shown = console.first_few(self.unanswered)
            yield f"{count} left out, with no relevant document: {shown}"
        for kind, names in (
            ("document", [j.document_id for j in self.unknown_documents]),
            ("query", [j.query_id for j in self.unknown_queries]),
        ):
            if names:
                count = console.counted(len(names), "judgement names", "judgements name")
                yield f"{count} an unknown {kind}: {console.first_few(list(dict.fromkeys(names)))}"


def read_dataset(
    dataset: PathLike | None,
    split: str,
    queries: Source | None,
    qrels: Source | None,
    document_ids: Container[str],
    reading: ReadOptions = USUAL,
) -> Split:
    """A split of a data set. `queries` and `qrels` stand in for its own, where given."""
    if dataset is not None and qrels is None:
        own = _brought(dataset, split)
        queries, qrels = own.queries if queries is None else queries, own.qrels
    elif dataset is not None and queries is None:
        queries = beir_queries(dataset)
    if qrels is None:
        raise DsiError("there is nothing to evaluate on; give a data set, or queries and qrels")
    return Split.read(queries, qrels, document_ids, reading)


def read_grades(dataset: PathLike, split: str, reading: ReadOptions = USUAL) -> Split:
    """A folder's split, or a file of judgements, without the queries' texts."""
    qrels = _brought(dataset, split).qrels if Path(dataset).is_dir() else dataset
    judgements, _ = read_judgements(qrels, reading)
    queries, documents = (Query(j.query_id, "") for j in judgements), {j[1] for j in judgements}
    judged = Split.join(queries, judgements, documents, reading.min_grade)
    if not judged.grades:
        raise DsiError(f"{dataset} has no grade of {reading.min_grade} or more; check the file")
    for mismatch in judged._mismatches():
        console.note(f"{dataset}: {mismatch}")
    return judged


def _brought(dataset: PathLike, split: str) -> SplitSources:
    splits = brought_splits(dataset)
    if not Path(dataset).is_dir() and len(splits) == 1:  # A file or a name is one split.
        (split,) = splits
    if split not in splits:
        remedy = f"choose from {', '.join(splits)}" if splits else "give --queries and --qrels"
        raise DsiError(f"{dataset} has no judgements for the split {split!r}; {remedy}")
    return splits[split]
