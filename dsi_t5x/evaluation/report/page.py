"""`dsi report`: one HTML page with no script, which fetches nothing."""

import collections
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from dsi_t5x import console
from dsi_t5x.docids.levels import HEADINGS, levels
from dsi_t5x.evaluation.answers import Answers
from dsi_t5x.evaluation.measures import DEPTH, by_system, labels_in
from dsi_t5x.evaluation.report import charts, clusters
from dsi_t5x.records import Query
from dsi_t5x.search import paths

_WORST = 25
_FOUND = ("Ranked first", f"Ranked 2 to {DEPTH}")


class Miss(NamedTuple):
    query: Query
    wanted: paths.Path
    """The relevant document that got furthest."""
    first: str | None
    """The id of the first hit."""


def page(answers: Answers, name: str, dataset: str) -> str:
    scores, documents = answers.scores(), answers.documents
    outcomes, misses = _outcomes(answers)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"snippet": console.snippet, "counted": console.counted}
    return environment.get_template("page.html").render(
        name=name,
        dataset=dataset,
        manifest=answers.stored.manifest,
        scores=scores,
        systems=by_system(scores),
        measures=labels_in(scores),
        charts=charts.charts(answers.stored.files.read_curves()),
        plot=(charts.WIDTH, charts.HEIGHT),
        outcomes=outcomes,
        worst=sorted(misses, key=lambda miss: paths.progress(miss.wanted))[:_WORST],
        documents={document.id: document for document in documents},
        levels=levels(answers.stored.table, answers.judged.grades.values()),
        headings=HEADINGS,
        tree=clusters.docid_tree(documents, answers.stored.table),
    )


def _outcomes(answers: Answers) -> tuple[dict[str, int], list[Miss]]:
    """How many queries met each end, and those whose first hit is wrong."""
    table, grades = answers.stored.table, answers.judged.grades
    counts = collections.Counter(dict.fromkeys(_FOUND, 0))
    pairs: list[tuple[Query, int]] = []
    for query in answers.judged.queries:
        relevant, hits = grades[query.id], answers.rankings[query.id]
        if hits and hits[0][0] in relevant:
            counts[_FOUND[0]] += 1
        else:
            known = [name for name in relevant if name in table.rows]
            pairs += [(query, row) for name in known for row in table.rows_of(name)]

    rows = np.array([row for _, row in pairs], int)[:, None]
    retriever, texts = answers.retriever, [query.text for query, _ in pairs]
    followed = paths.follow(retriever, table, texts, rows, retriever.beams(DEPTH))
    furthest: dict[Query, paths.Path] = {}
    for (query, _), (path,) in zip(pairs, followed, strict=True):
        furthest[query] = max(furthest.get(query, path), path, key=paths.progress)

    misses = []
    for query, path in sorted(
        furthest.items(), key=lambda item: paths.progress(item[1]), reverse=True
    ):
        found = [name for name, _ in answers.rankings[query.id]]
        if not grades[query.id].keys().isdisjoint(found):
            counts[_FOUND[1]] += 1
        elif path["lost_at"]:
            counts[f"Fell out of the beam at level {path['lost_at']}"] += 1
        else:
            counts[f"Stayed in the beam, below rank {DEPTH}"] += 1
        misses.append(Miss(query, path, found[0] if found else None))
    if absent := len(grades) - counts.total():
        counts["No relevant document is in the index"] = absent
    return counts, misses


def _visible(value: Any) -> Any:
    return console.printable(value) if type(value) is str else value
