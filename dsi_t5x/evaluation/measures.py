"""A run's scores, through ir_measures."""

import re
import statistics
from collections.abc import Iterable, Mapping
from typing import Any

import ir_measures

from dsi_t5x import limits
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.trec import TrecRun

Measures = Mapping[str, Any]
"""ir_measures' measures, under the names that results give them."""
Grades = Mapping[str, Mapping[str, int]]
Scores = dict[str, float | None]

DEPTH = 10
MEASURES: Measures = {
    "hits@1": ir_measures.Success @ 1,
    "hits@10": ir_measures.Success @ DEPTH,
    "mrr@10": ir_measures.RR @ DEPTH,
    "ndcg@10": ir_measures.nDCG @ DEPTH,
    "recall@10": ir_measures.R @ DEPTH,
}
_LABELS = dict(zip(MEASURES, ("Hits@1", "Hits@10", "MRR@10", "nDCG@10", "Recall@10"), strict=True))
_LABELS |= {"bm25": "BM25", "dual_encoder": "Dual encoder", "fused": "The two fused"}
_LABELS |= {"bm25_with_queries": "BM25 with queries", "most_popular": "Most popular"}
_NAME = re.compile(r"(?:\([^)]*\)|[^\s,])+")


def label(name: str) -> str:
    """Returns the name that users see, of a measure or a baseline."""
    return _LABELS.get(name, name)


def named(lists: Iterable[str]) -> Measures:
    """Returns the measures in texts such as "nDCG@100 AP(rel=2)". With none, the usual ones."""
    return {name: _parsed(name) for text in lists for name in _NAME.findall(text)} or MEASURES


def depth_of(measures: Measures) -> int:
    """Returns how many hits they read.

    A measure with no cutoff reads as many as a search can give.
    """
    return max(measure.params.get("cutoff", limits.K) for measure in measures.values())


def _parsed(name: str) -> Any:
    try:
        measure = ir_measures.parse_measure(re.sub("(?i)^hits@", "Success@", name))
        if measure.params.get("cutoff", 1) < 1 or str(measure).startswith("Num"):
            raise ValueError("it is no share of a ranking")
        list(ir_measures.iter_calc([measure], {"1": {"1": 1}}, {"1": {"1": 1.0}}))
    except Exception as error:  # Each of its providers raises kinds of its own.
        cause = str(error).partition("\n")[0].rstrip(".")
        raise DsiError(
            f"the measure {name!r} cannot be computed ({cause}); give one of ir_measures' names, "
            "such as nDCG@100, R@1000, RR@10 or AP"
        ) from error
    return measure


def score(
    run: TrecRun, grades: Grades, lesser: Grades | None = None, measures: Measures = MEASURES
) -> Scores:
    """Counts the judged queries, and averages each measure over them if there are any.

    A query for which the run has nothing scores zero.
    """
    if not grades:
        return {"queries": 0} | dict.fromkeys(measures)
    values = by_query(run, grades, lesser, measures)
    return {"queries": len(grades), **{name: statistics.fmean(v) for name, v in values.items()}}


def by_query(
    run: TrecRun, grades: Grades, lesser: Grades | None = None, measures: Measures = MEASURES
) -> dict[str, list[float]]:
    """Returns each measure's value for each query of `grades`, in order.

    The `lesser` grades are not relevant, unless a measure is graded or has a `rel` of its own.
    """
    # Ranks stand in for scores, so that ties keep the order in which they were returned.
    ranks = {
        query_id: {name: -float(rank) for rank, (name, _) in enumerate(run[query_id])}
        for query_id in grades
        if run.get(query_id)
    }

    def values(measure: Any) -> list[float]:
        counts = "rel" in measure.params or "rel" not in measure.SUPPORTED_PARAMS
        qrels = {
            query_id: {n: g * counts for n, g in (lesser or {}).get(query_id, {}).items()}
            | {**judged}
            for query_id, judged in grades.items()
        }
        found = {m.query_id: m.value for m in ir_measures.iter_calc([measure], qrels, ranks)}
        return [found.get(query_id, 0.0) for query_id in grades]

    return {name: values(measure) for name, measure in measures.items()}


def by_system(result: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """Returns the index's scores and then any baselines', under the names that users see."""
    baselines = {label(name): scores for name, scores in result.get("baselines", {}).items()}
    return {f"DSI ({result['recipe']})": result, **baselines}


def labels_in(result: Mapping[str, Any]) -> dict[str, str]:
    """Returns the measures of an evaluation, with the names that users see."""
    return {name: label(name) for name in result["seen"] if name != "queries"}
