"""A run's scores, through ir_measures."""

import statistics
from collections.abc import Mapping
from typing import Any

import ir_measures

from dsi_t5x.evaluation.trec import TrecRun

DEPTH = 10
MEASURES = {
    "hits@1": ir_measures.Success @ 1,
    "hits@10": ir_measures.Success @ DEPTH,
    "mrr@10": ir_measures.RR @ DEPTH,
    "ndcg@10": ir_measures.nDCG @ DEPTH,
    "recall@10": ir_measures.R @ DEPTH,
}
LABELS = dict(zip(MEASURES, ("Hits@1", "Hits@10", "MRR@10", "nDCG@10", "Recall@10"), strict=True))
_BASELINES = {"bm25": "BM25", "dual_encoder": "Dual encoder"}

Grades = Mapping[str, Mapping[str, int]]
Scores = dict[str, float | None]


def score(run: TrecRun, grades: Grades, lesser: Grades | None = None) -> Scores:
    """The number of judged queries, and each measure's mean over them, or None if there are none.

    A query for which the run has nothing scores zero.
    """
    if not grades:
        return {"queries": 0} | dict.fromkeys(MEASURES)
    means = {
        name: statistics.fmean(values) for name, values in by_query(run, grades, lesser).items()
    }
    return {"queries": len(grades), **means}


def by_query(run: TrecRun, grades: Grades, lesser: Grades | None = None) -> dict[str, list[float]]:
    """Each measure's value for each query of `grades`, in order. nDCG counts `lesser` ones too."""
    # Ranks stand in for scores, so that ties keep the order in which they were returned.
    ranks = {
        query_id: {name: -float(rank) for rank, (name, _) in enumerate(run.get(query_id, ()))}
        for query_id in grades
    }
    values = {
        (metric.measure, metric.query_id): metric.value
        for metric in ir_measures.iter_calc(MEASURES.values(), grades, ranks)
    }
    if lesser:
        every = {name: {**lesser.get(name, {}), **own} for name, own in grades.items()}
        graded = ir_measures.iter_calc([MEASURES["ndcg@10"]], every, ranks)
        values |= {(metric.measure, metric.query_id): metric.value for metric in graded}
    return {name: [values.get((m, q), 0.0) for q in grades] for name, m in MEASURES.items()}


def by_system(result: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """The index's scores in an evaluation, then any baselines', under the names that users see."""
    baselines = {_BASELINES[name]: scores for name, scores in result.get("baselines", {}).items()}
    return {f"DSI ({result['recipe']})": result, **baselines}
