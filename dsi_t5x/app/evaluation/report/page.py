"""`dsi report`: one HTML page with no script, which fetches nothing."""

import collections
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np

from dsi_t5x import console
from dsi_t5x.app.evaluation import comparison
from dsi_t5x.app.evaluation.answers import Answers
from dsi_t5x.app.evaluation.baselines import FUSED_DEPTH
from dsi_t5x.app.evaluation.report import clusters
from dsi_t5x.app.search import paths
from dsi_t5x.docids.levels import HEADINGS, levels
from dsi_t5x.evaluation import summary
from dsi_t5x.evaluation.measures import DEPTH, by_system, label, labels_in, named
from dsi_t5x.records import Query

_WORST, _POINTS = 25, 200
_FIRST, _FOUND = "Ranked first", f"Ranked 2 to {DEPTH}"


def page(answers: Answers, name: str, dataset: str) -> str:
    scores, stored, judged = answers.scores(), answers.snapshot.stored, answers.judged
    outcomes, misses = _outcomes(answers)
    deep = named([f"R@{FUSED_DEPTH}"])
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: console.printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"snippet": console.snippet, "counted": console.counted, "label": label}
    return environment.get_template("page.html").render(
        name=name,
        dataset=dataset,
        manifest=stored.manifest,
        scores=scores,
        systems=by_system(scores),
        measures=labels_in(scores),
        compared=comparison.compare(list(answers.runs.items()), judged.grades, judged.lesser),
        curves={n: _thinned(points) for n, points in stored.files.read_curves().items() if points},
        outcomes=outcomes,
        worst=misses[:_WORST],
        best_passage=answers.snapshot.best_passage,
        rankings=answers.rankings,
        baselines={n: summary.scored(run, judged, deep) for n, run in answers.baselines.items()},
        baseline_depth=FUSED_DEPTH,
        levels=levels(stored.table, judged.grades.values()),
        headings=HEADINGS,
        tree=clusters.docid_tree(answers.documents, stored.table),
    )


def _outcomes(answers: Answers) -> tuple[dict[str, int], list[tuple[Query, paths.Path]]]:
    """How many queries met each end. Then, worst first, each miss with its best relevant path."""
    snapshot, judged = answers.snapshot, answers.judged
    counts, misses = collections.Counter({_FIRST: 0, _FOUND: 0}), []
    for query in judged.queries:
        relevant = list(filter(snapshot.can_find, judged.grades[query.id]))
        found = [name for name, _ in answers.rankings[query.id]]
        best = next((name for name in found if name in relevant), None)
        if not relevant or (best and best == found[0]):
            counts[_FIRST if relevant else "No relevant document is in the index"] += 1
            continue
        own = snapshot.explain(
            query.text, summary.depth(judged), [best] if best else relevant, None
        )
        path, ahead = own["document"] | {"beam": own["beam"]}, {hit["id"] for hit in own["hits"]}
        if best:
            path |= {"rank": 1 + found.index(best), "lost_at": None}
        elif path["rank"] and query.id in ahead & judged.own_documents:
            path["rank"] -= 1
        misses.append((query, path))
        lost = path["lost_at"] and f"Fell out of the beam at level {path['lost_at']}"
        counts[_FOUND if best else lost or f"Stayed in the beam, below rank {DEPTH}"] += 1
    return counts, sorted(misses, key=lambda miss: paths.progress(miss[1]))


def _thinned(points: Sequence[tuple[int, float]]) -> list[list[float]]:
    """The means of runs of a curve's steps and values."""
    runs = np.array_split(np.array(points), min(_POINTS, len(points)))
    return [run.mean(axis=0).tolist() for run in runs]
