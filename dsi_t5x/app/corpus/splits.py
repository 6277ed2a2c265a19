"""Reads a split's queries and judgements, and checks them against a corpus."""

from collections.abc import Container, Iterator
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.app.corpus.options import USUAL, ReadOptions
from dsi_t5x.app.corpus.reader import PathLike, Source
from dsi_t5x.app.corpus.sources import (
    SplitSources,
    beir_queries,
    brought_splits,
    name_of,
    read_judgements,
    read_queries,
)
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Query
from dsi_t5x.store.splits import Split

_MOST_UNJOINED = 0.2
"""Of the queries, in both files at once. Either file alone may hold any number of others."""


def read_split(
    queries: Source | None,
    qrels: Source,
    document_ids: Container[str],
    reading: ReadOptions = USUAL,
) -> Split:
    """Reads a split and says what does not match. One in which nothing matches is refused.

    A question set given as `qrels` brings its own queries.
    """
    judgements, own = read_judgements(qrels, reading)
    if not own and queries is None:
        raise DsiError("judgements are given without queries; give the queries too")
    texts = own if own or queries is None else read_queries(queries, reading)
    split = Split.join(texts, judgements, document_ids, reading.min_grade)
    name = name_of(qrels, "qrels")
    mismatches = list(_mismatches(split))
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


def _mismatches(split: Split) -> Iterator[str]:
    if split.unanswered:
        count = console.counted(len(split.unanswered), "query is", "queries are")
        shown = console.first_few(split.unanswered)
        yield f"{count} left out, with no relevant document: {shown}"
    for kind, names in (
        ("document", [j.document_id for j in split.unknown_documents]),
        ("query", [j.query_id for j in split.unknown_queries]),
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
    return read_split(queries, qrels, document_ids, reading)


def read_grades(dataset: PathLike, split: str, reading: ReadOptions = USUAL) -> Split:
    """A folder's split, or a file of judgements, without the queries' texts."""
    qrels = _brought(dataset, split).qrels if Path(dataset).is_dir() else dataset
    judgements, _ = read_judgements(qrels, reading)
    queries, documents = (Query(j.query_id, "") for j in judgements), {j[1] for j in judgements}
    judged = Split.join(queries, judgements, documents, reading.min_grade)
    if not judged.grades:
        raise DsiError(f"{dataset} has no grade of {reading.min_grade} or more; check the file")
    for mismatch in _mismatches(judged):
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
