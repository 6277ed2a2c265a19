"""What `dsi eval` reports: scores with seen and unseen apart, and what could mislead."""

from collections.abc import Container, Sequence
from typing import Any

from dsi_t5x import console
from dsi_t5x.corpus.records import Document, Query
from dsi_t5x.corpus.splits import Split
from dsi_t5x.evaluation.baselines import bm25, dual_encoder
from dsi_t5x.evaluation.measures import DEPTH, score
from dsi_t5x.evaluation.trec import Run


def summary(
    run: Run, split: Split, seen: Container[str], training: Sequence[Query]
) -> dict[str, Any]:
    """A run's scores, and the counts of what does not belong in the split."""
    return _seen_and_unseen(run, split, seen) | {
        "judgements_of_unknown_documents": len(split.unknown_documents),
        "judgements_of_unknown_queries": len(split.unknown_queries),
        "queries_trained_on": len(trained_on(split.queries, training)),
    }


def baselines(documents: Sequence[Document], split: Split, seen: Container[str]) -> dict[str, Any]:
    """Each baseline's scores."""
    return {
        baseline.__name__: _seen_and_unseen(baseline(documents, split.queries, DEPTH), split, seen)
        for baseline in (bm25, dual_encoder)
    }


def _seen_and_unseen(run: Run, split: Split, seen: Container[str]) -> dict[str, Any]:
    """Scores overall, then apart. A query is seen if one of its relevant documents is `seen`."""
    parts: dict[str, dict[str, dict[str, int]]] = {"seen": {}, "unseen": {}}
    for query_id, grades in split.grades.items():
        parts["seen" if any(name in seen for name in grades) else "unseen"][query_id] = grades
    return score(run, split.grades) | {name: score(run, part) for name, part in parts.items()}


def trained_on(queries: Sequence[Query], training: Sequence[Query]) -> list[str]:
    """The queries that share an id with a training query, or its text but for case and spacing."""

    def plain(text: str) -> str:
        return " ".join(text.casefold().split())

    ids = {query.id for query in training}
    texts = {plain(query.text) for query in training}
    leaked = [query.id for query in queries if query.id in ids or plain(query.text) in texts]
    if leaked:
        console.note(
            f"{len(leaked):,} of {len(queries):,} queries were trained on, by id or by text, "
            f"which flatters their scores: {console.first_few(leaked)}"
        )
    return leaked
