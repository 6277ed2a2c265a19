"""Mines hard negatives from an index's own beam, and has a teacher score them."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from dsi_t5x import console
from dsi_t5x.app.corpus import teacher
from dsi_t5x.app.generation.shards import Shards
from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import model_for
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn import hub
from dsi_t5x.nn.cross_encoder import CrossEncoder
from dsi_t5x.store.build_files import WEIGHTS
from dsi_t5x.store.manifest import MANIFEST, is_manifest
from dsi_t5x.store.training_queries import TeacherScores, TrainingQuery, made_queries, real_queries

_QUERIES_PER_SHARD = 512

Teacher = Callable[[Sequence[str], Sequence[int]], np.ndarray]
"""Scores each text for the passage at a place in the corpus."""


def score_negatives(
    stored: StoredIndex, teacher_name: str, count: int, out: str, worker: int, workers: int
) -> None:
    """Writes this worker's shards that `out` lacks: each query's answers and `count` negatives."""
    ids, tasks = stored.table.rows, stored.manifest.settings.tasks
    generated = dict(stored.files.generated())
    queries = [
        *real_queries(stored.trained_on(tasks), ids),
        *made_queries((name, generated.get(name, [])) for name in ids),
    ]
    if not queries:
        raise DsiError(
            f"{stored.location} has no training queries; index with --qrels or --generated-queries"
        )
    _require_weights(stored)
    record = {"teacher": teacher_name, "version": hub.version(teacher_name), "negatives": count}
    record |= {"inputs": stored.manifest.inputs, "weights": stored.manifest.files[WEIGHTS].crc32}

    load = lambda: _Miner(stored, teacher_name, count).shard
    shards = Shards(out, teacher.SHARDS, "scoring.json", record, worker, workers)
    shards.fill(queries, _QUERIES_PER_SHARD, f"Scoring negatives with {teacher_name}", load)


def _require_weights(stored: StoredIndex) -> None:
    if WEIGHTS not in stored.manifest.files:
        raise DsiError(f"{stored.location} has no weights to search with; train it first")


def _retriever(stored: StoredIndex) -> Retriever:
    _require_weights(stored)
    # A set holds the words of its training queries, which would give their answers away.
    model = model_for(stored.manifest.settings, stored)
    model = model.changed("pag", asked_weight=0).changed("terms", asked_weight=0)
    return Retriever(model, stored.read_weights(), stored.trie).constrained()


class _Miner:
    def __init__(self, stored: StoredIndex, teacher_name: str, count: int) -> None:
        self._table, self._tokenizer, self._count = stored.table, stored.tokenizer, count
        self._retriever = _retriever(stored)
        documents = stored.files.read_documents(stored.table)
        self._corpus = TokenizedCorpus.stored(documents, stored.table, stored.tokenizer)
        self._teacher = self._load_teacher(teacher_name)

    def shard(self, number: int, queries: Sequence[TrainingQuery]) -> str:
        """A document is scored by the passage that training will pair with the query."""
        depth = self._count + max(len(query.relevant) for query in queries)
        rankings, pairs = self._retriever.search([query.text for query in queries], depth), []
        for query, hits in zip(queries, rankings, strict=True):
            found = (self._table.ids[hit.row] for hit in hits)
            negatives = [name for name in found if name not in query.relevant][: self._count]
            pairs += [(query, name) for name in (*query.relevant, *negatives)]
        places = self._corpus.places([(q.text, name) for q, name in pairs], self._tokenizer)
        scores: TeacherScores = {}
        taught = self._teacher([query.text for query, _ in pairs], places)
        for (query, name), score in zip(pairs, taught, strict=True):
            scores.setdefault(query.id, {})[name] = round(float(score), 3)
        return teacher.as_json_lines(scores)

    def _load_teacher(self, model: str) -> Teacher:
        passages = self._corpus.documents
        if is_manifest(Path(model, MANIFEST)):
            other = StoredIndex.open(model)
            if missing := [name for name in self._table.rows if name not in other.table.rows]:
                raise DsiError(
                    f"the teacher {model} lacks {console.first_few(missing)}; index the same corpus"
                )
            by_id = functools.partial(_retriever(other).score_documents, other.table)
            return lambda texts, places: np.array(
                by_id([(text, passages[p].id) for text, p in zip(texts, places, strict=True)])
            )
        score = CrossEncoder.from_pretrained(model).score
        return lambda texts, places: score(texts, [passages[place].content for place in places])
