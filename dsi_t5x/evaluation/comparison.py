"""Runs side by side: confidence intervals, and a paired test of each against the first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import stats

from dsi_t5x import console
from dsi_t5x.corpus.splits import under_judged_ids
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.measures import MEASURES, Grades, by_query
from dsi_t5x.evaluation.trec import TrecRun

CONFIDENCE = 0.95

Values = Float[np.ndarray, " queries"]


def compare(
    runs: Sequence[tuple[str, TrecRun]], grades: Grades, lesser: Grades | None = None
) -> dict[str, Any]:
    """What `dsi compare --json` prints, which docs/evaluation.md describes."""
    runs = [(name, under_judged_ids(run, grades)) for name, run in runs]
    results: list[dict[str, Any]] = []
    for name, run in runs:
        missing = [query_id for query_id in grades if query_id not in run]
        if len(missing) == len(grades):
            raise DsiError(f"{name} answers none of the judged queries; check the split")
        if missing:
            count = console.counted(len(missing), "judged query", "judged queries")
            console.note(f"{name} lacks {count}, which score zero: {console.first_few(missing)}")
        results.append({"run": name, "missing_queries": len(missing)})

    scored = [by_query(run, grades, lesser) for _, run in runs]
    for measure in MEASURES:
        is_binary = measure.startswith("hits")
        first, *others = columns = [np.array(values[measure]) for values in scored]
        for result, values in zip(results, columns, strict=True):
            interval = _wilson(values) if is_binary else _t_interval(values, least=0)
            result[measure] = {"mean": float(values.mean()), "interval": interval}
        tests = [(_mcnemar if is_binary else _t_test)(values - first) for values in others]
        for result, values, p in zip(results[1:], others, _holm(tests), strict=True):
            result[measure] |= {
                "difference": float((values - first).mean()),
                "difference_interval": _t_interval(values - first, least=-1),
                "p": p,
            }
    return {"queries": len(grades), "confidence": CONFIDENCE, "runs": results}


def _wilson(hits: Values) -> list[float]:
    test = stats.binomtest(int(hits.sum()), len(hits))
    return [float(end) for end in test.proportion_ci(CONFIDENCE, "wilson")]


def _t_interval(values: Values, least: float) -> list[float]:
    if len(values) < 2:
        return [least, 1.0]
    half = stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * stats.sem(values)
    return np.clip(values.mean() + np.array([-half, half]), least, 1).tolist()


def _mcnemar(differences: Values) -> float:
    """The exact test: were the queries on which the runs differ won by tosses of a coin?"""
    differing = np.count_nonzero(differences)
    return stats.binomtest(int((differences > 0).sum()), differing).pvalue if differing else 1.0


def _t_test(differences: Values) -> float:
    """Differences that are all alike have no variance, so they get the sign test."""
    if np.allclose(differences, differences[0]):
        return _mcnemar(differences)
    return stats.ttest_1samp(differences, 0).pvalue


def _holm(p_values: Sequence[float]) -> list[float]:
    """Corrects for testing several runs."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    corrected[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return corrected.tolist()
