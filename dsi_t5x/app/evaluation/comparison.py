"""Runs side by side: confidence intervals, and a paired test of each against the first."""

import collections
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import stats

from dsi_t5x import console
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.measures import MEASURES, Grades, Measures, by_query
from dsi_t5x.evaluation.trec import TrecRun
from dsi_t5x.store.splits import under_judged_ids

CONFIDENCE = 0.95
_SEED = re.compile(r"(seed[-_=]?)\d+", re.IGNORECASE)

Values = Float[np.ndarray, " queries"]
BySeed = Float[np.ndarray, "seeds queries"]


def compare(
    runs: Sequence[tuple[str, TrecRun]],
    grades: Grades,
    lesser: Grades | None = None,
    measures: Measures = MEASURES,
    group_seeds: bool = False,
) -> dict[str, Any]:
    """What `dsi compare --json` prints, which docs/evaluation.md describes."""
    results: dict[object, dict[str, Any]] = {}
    systems = collections.defaultdict(list)
    for number, (name, run) in enumerate(runs):
        run, group = under_judged_ids(run, grades), _SEED.sub(r"\1*", name) if group_seeds else name
        key = group if group_seeds else number
        result = results.setdefault(key, {"run": group, "missing_queries": 0})
        result["missing_queries"] = max(result["missing_queries"], _missing(name, run, grades))
        systems[key].append(by_query(run, grades, lesser, measures))
        result |= {"seeds": len(systems[key])} if group_seeds else {}
    for name, measure in measures.items():
        by_seed = [np.array([values[name] for values in own]) for own in systems.values()]
        compared = _compared(by_seed, measure.NAME == "Success")
        for result, own in zip(results.values(), compared, strict=True):
            result[name] = own
    return {"queries": len(grades), "confidence": CONFIDENCE, "runs": list(results.values())}


def _missing(name: str, run: TrecRun, grades: Grades) -> int:
    missing = [query_id for query_id in grades if query_id not in run]
    if len(missing) == len(grades):
        raise DsiError(f"{name} answers none of the judged queries; check the split")
    if missing:
        count = console.counted(len(missing), "judged query", "judged queries")
        console.note(f"{name} lacks {count}, which score zero: {console.first_few(missing)}")
    return len(missing)


def _compared(systems: Sequence[BySeed], is_hit: bool) -> list[dict[str, Any]]:
    """A query's value is its mean over a system's seeds, and so may not be 0 or 1 for Hits."""
    first, *others = columns = [by_seed.mean(axis=0) for by_seed in systems]
    are_binary = [is_hit and len(by_seed) == 1 for by_seed in systems]
    results: list[dict[str, Any]] = []
    for by_seed, values, is_binary in zip(systems, columns, are_binary, strict=True):
        interval = _wilson(values) if is_binary else _t_interval(values, least=0)
        results.append({"mean": float(values.mean()), "interval": interval})
        if len(by_seed) > 1:
            results[-1]["seed_deviation"] = float(by_seed.mean(axis=1).std(ddof=1))
    tests = [
        (_mcnemar if are_binary[0] and is_binary else _t_test)(values - first)
        for values, is_binary in zip(others, are_binary[1:], strict=True)
    ]
    for result, values, p in zip(results[1:], others, _holm(tests), strict=True):
        result |= {
            "difference": float((values - first).mean()),
            "difference_interval": _t_interval(values - first, least=-1),
            "p": p,
        }
    return results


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
