"""The queries that a run trains on, judged or generated, and a teacher's margins for them."""

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from dsi_t5x.store.splits import Split

GeneratedQueries = Mapping[str, list[str]]
"""Each document's generated queries, by its id."""
TeacherScores = dict[str, dict[str, float]]
"""A teacher's scores, by the query's id and then by the document's."""


class TrainingQuery(NamedTuple):
    id: str
    text: str
    relevant: list[str]


def real_queries(train: Split, ids: Container[str]) -> Iterator[TrainingQuery]:
    for name, text in train.queries:
        if relevant := [document for document in train.grades[name] if document in ids]:
            yield TrainingQuery(name, text, relevant)


def made_queries(generated: Iterable[tuple[str, list[str]]]) -> Iterator[TrainingQuery]:
    """A document's first generated query has the id `generated:0:` and then the document's."""
    for name, texts in generated:
        for number, text in enumerate(texts):
            yield TrainingQuery(f"generated:{number}:{name}", text, [name])


def margins(
    scores: TeacherScores, query: TrainingQuery, right: str, ids: Container[str]
) -> dict[str, float]:
    """Returns how far the teacher puts `right` above each known document that is not relevant."""
    if right not in (of_query := scores.get(query.id, {})):
        return {}
    return {
        n: of_query[right] - score
        for n, score in of_query.items()
        if n in ids and n not in query.relevant
    }
