"""What `dsi eval` reports: scores with seen and unseen apart, and what could mislead."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from dsi_t5x import console
from dsi_t5x.evaluation.measures import MEASURES, Measures, depth_of, score
from dsi_t5x.evaluation.trec import TrecRun
from dsi_t5x.models.base import Model
from dsi_t5x.records import Query
from dsi_t5x.store.splits import Split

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


def depth(split: Split, measures: Measures = MEASURES) -> int:
    """Returns how many hits to search for, so that enough are left for `scored`."""
    return depth_of(measures) + bool(split.own_documents)


def scored(
    rankings: Mapping[str, Sequence[Ranked]], split: Split, measures: Measures = MEASURES
) -> dict[str, list[Ranked]]:
    """Keeps as many hits as the measures read, without the query's own document."""
    count = depth_of(measures)
    return {
        name: [h for h in hits if h[0] != name or name not in split.own_documents][:count]
        for name, hits in rankings.items()
    }


def summary(
    rankings: Rankings,
    split: Split,
    training: Split,
    generated: Iterable[str],
    model: Model,
    measures: Measures = MEASURES,
) -> dict[str, Any]:
    """Returns the DSI's scores, and the counts of what does not belong in the split."""
    result = seen_and_unseen(as_run(rankings), split, training, measures) | {
        "judgements_of_unknown_documents": len(split.unknown_documents),
        "judgements_of_unknown_queries": len(split.unknown_queries),
        "queries_trained_on": len(trained_on(split.queries, training.queries, generated, model)),
        "queries_cut": model.reader.count_cut([query.text for query in split.queries]),
        "queries_left_out": len(split.unanswered),
        "queries_that_are_documents": len(split.own_documents),
    }
    if itself := len(split.own_documents):
        count = console.counted(itself, "query is a document", "queries are documents")
        console.note(f"{count} of the corpus. As in BEIR, none counts as a hit for itself.")
    if not model.settings.decoding.constrained:
        names = (name for hits in rankings.values() for name, _ in hits)
        result["invalid_docids"] = statistics.fmean(name is None for name in names)
    return result


def seen_and_unseen(
    run: TrecRun, split: Split, training: Split, measures: Measures = MEASURES
) -> dict[str, Any]:
    """Scores overall, then apart."""
    seen = seen_queries(split, training)
    of = lambda ids: score(run, {name: split.grades[name] for name in ids}, split.lesser, measures)
    return of(split.grades) | {"seen": of(seen), "unseen": of(split.grades.keys() - seen)}


def seen_queries(split: Split, training: Split) -> set[str]:
    """Returns the queries with a relevant document that had a training query."""
    documents = training.relevant_documents
    return {name for name, grades in split.grades.items() if not documents.isdisjoint(grades)}


def trained_on(
    queries: Sequence[Query], training: Sequence[Query], generated: Iterable[str], model: Model
) -> list[str]:
    """Returns the queries that are the same as a training query or as a generated one."""
    made = (Query("", text) for text in alike(queries, generated, model))
    known = {item for query in (*training, *made) for item in model.reader.identities(query)}
    leaked = [query.id for query in queries if model.reader.identities(query) & known]
    if leaked:
        console.note(
            f"{len(leaked):,} of {len(queries):,} queries were trained on, by id or by text, "
            f"which flatters their scores: {console.first_few(leaked)}"
        )
    return leaked


def alike(queries: Sequence[Query], texts: Iterable[str], model: Model) -> set[str]:
    """Returns the texts that are the same as one of the queries. It holds none of the others."""
    identities = model.reader.identities
    asked = {item for query in queries for item in identities(query)}
    return {t for t in texts if not asked.isdisjoint(identities(Query("", t)))} if asked else set()
