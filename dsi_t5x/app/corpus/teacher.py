"""A teacher's scores: a query's id, a document's id and any number, in the forms of judgements."""

import collections
import itertools
import json
import math
from collections.abc import Collection
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.app.corpus import fields
from dsi_t5x.app.corpus.columns import SCORES
from dsi_t5x.app.corpus.formats.by_file import read_file
from dsi_t5x.app.corpus.generated import shard_files
from dsi_t5x.app.corpus.options import USUAL, ReadOptions
from dsi_t5x.errors import DsiError
from dsi_t5x.store.splits import Split
from dsi_t5x.store.training_queries import (
    GeneratedQueries,
    TeacherScores,
    made_queries,
    margins,
    real_queries,
)

SHARDS = "scores"
_LARGEST = 1e6


def as_json_lines(scores: TeacherScores) -> str:
    rows = ((query, *pair) for query, own in scores.items() for pair in own.items())
    records = (dict(zip(("query-id", "corpus-id", "score"), row, strict=True)) for row in rows)
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def read_scores(path: Path, reading: ReadOptions = USUAL) -> TeacherScores:
    """Reads a file, which may be a TREC run, or a folder of shards."""
    scores: TeacherScores = {}
    layout = reading.layout(SCORES)
    for file in shard_files(path, SHARDS, "score_negatives"):
        for place, row in read_file(file, layout):
            query, names, values = layout.pick(place, row).values()
            own = scores.setdefault(fields.to_id(place, query), {})
            for name, text in _pairs(place, names, values):
                score = fields.to_number(text)
                if math.isnan(score) or abs(score) > _LARGEST:
                    raise DsiError(f"{place}: the score {text!r:.40} is no number below a million")
                if own.setdefault(fields.to_id(place, name), score) != score:
                    raise DsiError(f"{place}: {query!r} and {name!r} have two scores; keep one")
    return scores


def _pairs(place: str, names: object, scores: object) -> list[tuple[object, object]]:
    """A row has one document and its score, or a list of each."""
    is_number = not math.isnan(fields.to_number(scores))
    if not fields.is_list(scores) and (is_number or len(fields.to_list(names)) < 2):
        return [(names, scores)]
    try:
        return list(zip(fields.to_list(names), fields.to_list(scores), strict=True))
    except ValueError as error:
        raise DsiError(f"{place}: the lists differ in length; give each id one score") from error


def require_usable(
    scores: TeacherScores, train: Split, generated: GeneratedQueries, ids: Collection[str]
) -> None:
    """Says how many of the training queries the teacher has a margin for."""
    queries = itertools.chain(real_queries(train, ids), made_queries(generated.items()))
    counts = collections.Counter(
        any(margins(scores, query, right, ids) for right in query.relevant) for query in queries
    )
    if not (taught := counts[True]):
        raise DsiError(
            "the teacher scores no training query's relevant document beside another document; "
            "check its ids, or run tools.score_negatives"
        )
    console.note(f"The teacher has margins for {taught:,} of {counts.total():,} training queries.")
