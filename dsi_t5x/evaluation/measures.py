"""A run's scores, through ir_measures."""

from collections.abc import Mapping

import ir_measures

from dsi_t5x.evaluation.trec import Run

DEPTH = 10
MEASURES = {
    "hits@1": ir_measures.Success @ 1,
    "hits@10": ir_measures.Success @ DEPTH,
    "mrr@10": ir_measures.RR @ DEPTH,
    "ndcg@10": ir_measures.nDCG @ DEPTH,
    "recall@10": ir_measures.R @ DEPTH,
}

Scores = dict[str, float | None]


def score(run: Run, grades: Mapping[str, Mapping[str, int]]) -> Scores:
    """The number of judged queries, and each measure's mean over them, or None if there are none.

    A query for which the run has nothing scores zero.
    """
    if not grades:
        return {"queries": 0} | dict.fromkeys(MEASURES)
    # Ranks stand in for scores, so that ties keep the order in which they were returned.
    ranks = {
        query_id: {name: -float(rank) for rank, (name, _) in enumerate(run.get(query_id, ()))}
        for query_id in grades
    }
    means = ir_measures.calc_aggregate(MEASURES.values(), grades, ranks)
    return {"queries": len(grades)} | {name: means[measure] for name, measure in MEASURES.items()}
