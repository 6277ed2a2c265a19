"""A teacher's scores: a query's id, a document's id and any number, in the forms of judgements."""

import dataclasses
import json
import math
from collections.abc import Collection
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.app.corpus import fields
from dsi_t5x.app.corpus.columns import JUDGEMENTS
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
_RUN = "qid", "iteration", "docid", "rank", "score", "tag"
_LAYOUT = dataclasses.replace(
    JUDGEMENTS,
    kind="scores",
    needed=tuple(JUDGEMENTS.usual),
    headerless=lambda cells: _RUN if len(cells) == len(_RUN) else JUDGEMENTS.headerless(cells),
)
_LARGEST = 1e6


def as_json_lines(scores: TeacherScores) -> str:
    rows = ((query, *pair) for query, own in scores.items() for pair in own.items())
    records = (dict(zip(("query-id", "corpus-id", "score"), row, strict=True)) for row in rows)
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def read_scores(path: Path, reading: ReadOptions = USUAL) -> TeacherScores:
    """Reads a file, which may be a TREC run, or a folder of shards."""
    scores: TeacherScores = {}
    layout = reading.layout(_LAYOUT)
    for file in shard_files(path, SHARDS, "score_negatives"):
        for place, row in read_file(file, layout):
            query, name, text = layout.pick(place, layout.as_record(place, row)).values()
            score = fields.to_number(text)
            if math.isnan(score) or abs(score) > _LARGEST:
                raise DsiError(f"{place}: the score {text!r:.40} is no number below a million")
            own = scores.setdefault(fields.to_id(place, query), {})
            if own.setdefault(fields.to_id(place, name), score) != score:
                raise DsiError(f"{place}: {query!r} and {name!r} have two scores; keep one")
    return scores


def require_usable(
    scores: TeacherScores, train: Split, generated: GeneratedQueries, ids: Collection[str]
) -> None:
    """Says how many of the training queries the teacher has a margin for."""
    queries = [*real_queries(train, ids), *made_queries(generated, ids)]
    taught = sum(any(margins(scores, q, right, ids) for right in q.relevant) for q in queries)
    if not taught:
        raise DsiError(
            "the teacher scores no training query's relevant document beside another document; "
            "check its ids, or run tools.score_negatives"
        )
    console.note(f"The teacher has margins for {taught:,} of {len(queries):,} training queries.")
