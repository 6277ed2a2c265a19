"""What `dsi eval` reports: scores with seen and unseen apart, and what could mislead."""

import statistics
from collections.abc import Container, Mapping, Sequence
from typing import Any, TypeVar

from dsi_t5x import console
from dsi_t5x.corpus.generated import GeneratedQueries
from dsi_t5x.corpus.records import Document, Query
from dsi_t5x.corpus.splits import Split, plain
from dsi_t5x.evaluation.baselines import bm25, dual_encoder
from dsi_t5x.evaluation.measures import DEPTH, score
from dsi_t5x.evaluation.trec import TrecRun

Ranked = TypeVar("Ranked", bound=tuple[str | None, float])
Rankings = Mapping[str, Sequence[tuple[str | None, float]]]
"""Like a run, with None for the id of an invalid docid."""


def as_run(rankings: Rankings) -> TrecRun:
    """An invalid docid keeps its rank, as a miss."""
    return {
        query_id: [
            (name or f"<invalid-docid-{rank}>", score) for rank, (name, score) in enumerate(hits, 1)
        ]
        for query_id, hits in rankings.items()
    }


def depth(split: Split) -> int:
    """How many hits to search for, so that enough are left for `scored`."""
    return DEPTH + bool(split.own_documents)


def scored(rankings: Mapping[str, Sequence[Ranked]], split: Split) -> dict[str, list[Ranked]]:
    """The hits that count: the first ten that are not the query's own document."""
    return {
        name: [h for h in hits if h[0] != name or name not in split.own_documents][:DEPTH]
        for name, hits in rankings.items()
    }


def summary(
    rankings: Rankings,
    split: Split,
    training: Split,
    generated: GeneratedQueries,
    *,
    constrained: bool,
) -> dict[str, Any]:
    """The DSI's scores, and the counts of what does not belong in the split."""
    result = _seen_and_unseen(as_run(rankings), split, training.relevant_documents) | {
        "judgements_of_unknown_documents": len(split.unknown_documents),
        "judgements_of_unknown_queries": len(split.unknown_queries),
        "queries_trained_on": len(trained_on(split.queries, training.queries, generated)),
        "queries_left_out": len(split.unanswered),
        "queries_that_are_documents": len(split.own_documents),
    }
    if own := len(split.own_documents):
        count = console.counted(own, "query is a document", "queries are documents")
        console.note(f"{count} of the corpus. As in BEIR, none counts as a hit for itself.")
    if not constrained:
        names = (name for hits in rankings.values() for name, _ in hits)
        result["invalid_docids"] = statistics.fmean(name is None for name in names)
    return result


def baselines(documents: Sequence[Document], split: Split, training: Split) -> dict[str, Any]:
    """Each baseline's scores."""
    seen = training.relevant_documents
    runs = {f.__name__: f(documents, split.queries, depth(split)) for f in (bm25, dual_encoder)}
    return {name: _seen_and_unseen(scored(run, split), split, seen) for name, run in runs.items()}


def _seen_and_unseen(run: TrecRun, split: Split, seen: Container[str]) -> dict[str, Any]:
    """Scores overall, then apart. A query is seen if one of its relevant documents is `seen`."""
    parts: dict[str, dict[str, dict[str, int]]] = {"seen": {}, "unseen": {}}
    for query_id, grades in split.grades.items():
        parts["seen" if any(name in seen for name in grades) else "unseen"][query_id] = grades
    return score(run, split.grades, split.lesser) | {
        name: score(run, part, split.lesser) for name, part in parts.items()
    }


def trained_on(
    queries: Sequence[Query], training: Sequence[Query], generated: GeneratedQueries
) -> list[str]:
    """The queries that have a training query's id, or the text of one or of a generated one."""
    ids = {query.id for query in training}
    texts = {plain(query.text) for query in training}
    texts.update(plain(text) for own in generated.values() for text in own)
    leaked = [query.id for query in queries if query.id in ids or plain(query.text) in texts]
    if leaked:
        console.note(
            f"{len(leaked):,} of {len(queries):,} queries were trained on, by id or by text, "
            f"which flatters their scores: {console.first_few(leaked)}"
        )
    return leaked
