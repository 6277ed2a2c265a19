"""Is the model learning? Indexing accuracy and `dev` Hits, by the search that users will run."""

import dataclasses
import random
from collections.abc import Sequence, Set
from typing import TypeVar

import numpy as np

from dsi_t5x.corpus.records import Document
from dsi_t5x.corpus.splits import Split
from dsi_t5x.model.t5 import Params
from dsi_t5x.pipeline.examples import term_set
from dsi_t5x.retriever import Candidate, Retriever

INDEXING_ACCURACY = "indexing_accuracy"
_SAMPLE = 256

Item = TypeVar("Item")


class Checks:
    """Scores weights on a fixed sample of the documents and of the `dev` queries."""

    def __init__(self, retriever: Retriever, documents: Sequence[Document], dev: Split) -> None:
        self._retriever = retriever
        tasks = retriever.tasks
        self._rows = _sample(range(len(documents)))
        texts = [documents[row].content for row in self._rows]
        self._documents = retriever.tokenizer.encode_inputs(
            tasks.document_prompt,
            map(term_set, texts) if tasks.representation == "set" else texts,
            tasks.document_length,
        )
        rows = {document.id: row for row, document in enumerate(documents)}
        queries = _sample(dev.queries)
        self._queries = retriever.encode_queries([query.text for query in queries])
        self._relevant = [{rows.get(name) for name in dev.grades[query.id]} for query in queries]

    def __call__(self, params: Params) -> dict[str, float]:
        """Indexing accuracy is the share of documents that their own text finds first."""
        retriever = dataclasses.replace(self._retriever, params=params)
        own = [{row} for row in self._rows]
        scores = {INDEXING_ACCURACY: _hits(retriever.rank(self._documents, 10), own, 1)}
        if self._queries:
            rankings = retriever.rank(self._queries, 10)
            scores |= {f"hits@{k}": _hits(rankings, self._relevant, k) for k in (1, 10)}
        return scores


def _hits(
    rankings: Sequence[Sequence[Candidate]], relevant: Sequence[Set[int | None]], k: int
) -> float:
    found = [any(c.row in rows for c in r[:k]) for r, rows in zip(rankings, relevant, strict=True)]
    return float(np.mean(found))


def _sample(items: Sequence[Item]) -> list[Item]:
    return random.Random(0).sample(items, min(len(items), _SAMPLE))
