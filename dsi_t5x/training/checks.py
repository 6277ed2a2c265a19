"""Is the model learning? Indexing accuracy and `dev` Hits, by the search that users will run."""

import dataclasses
import statistics
from collections.abc import Sequence, Set

from dsi_t5x.evaluation.measures import DEPTH
from dsi_t5x.model.t5 import Params
from dsi_t5x.pipeline.examples import indexing_inputs
from dsi_t5x.retriever import Candidate, Retriever
from dsi_t5x.store.build_folder import fixed_sample
from dsi_t5x.store.prepared import Prepared

INDEXING_ACCURACY = "indexing_accuracy"
_JUDGED = 2_000


class Checks:
    """Scores weights on a fixed sample of the documents and of the `dev` queries."""

    def __init__(self, retriever: Retriever, prepared: Prepared) -> None:
        self._retriever = retriever
        documents, dev, rows = (
            prepared.files.read_sample(),
            prepared.split("dev"),
            prepared.table.rows,
        )
        self._documents = indexing_inputs(documents, retriever.tokenizer, retriever.tasks)
        self._own = [{rows[document.id]} for document in documents]
        queries = fixed_sample(dev.queries)
        self._queries = retriever.encode_queries([query.text for query in queries])
        self._relevant = [{rows.get(name) for name in dev.grades[query.id]} for query in queries]

    def __call__(self, params: Params) -> dict[str, float]:
        """Indexing accuracy is the share of documents that their own text finds first."""
        retriever = dataclasses.replace(self._retriever, params=params)
        scores = {INDEXING_ACCURACY: _hits(retriever.rank(self._documents, DEPTH), self._own, 1)}
        if self._queries:
            rankings = retriever.rank(self._queries, DEPTH)
            scores |= {f"hits@{k}": _hits(rankings, self._relevant, k) for k in (1, DEPTH)}
        return scores


class Judge:
    """Compares weights on the `dev` queries or, with none, on the held-out ends of documents."""

    def __init__(self, retriever: Retriever, prepared: Prepared) -> None:
        self._retriever = retriever
        dev, rows = prepared.split("dev"), prepared.table.rows
        self.subject = "the dev queries" if dev.queries else "held-out spans"
        if dev.queries:
            queries = fixed_sample(dev.queries, _JUDGED)
            self._inputs = retriever.encode_queries([query.text for query in queries])
            self._relevant = [{rows.get(name) for name in dev.grades[q.id]} for q in queries]
            return
        documents = fixed_sample(prepared.files.read_documents(prepared.table), _JUDGED)
        *prompt, end = retriever.encode_queries([""])[0]
        length = retriever.tasks.held_out_length or retriever.tasks.query_length
        texts = retriever.tokenizer.encode(document.content for document in documents)
        self._inputs = [[*prompt, *ids[-length:], end] for ids in texts]
        self._relevant = [{rows[document.id]} for document in documents]

    def __call__(self, params: Params) -> tuple[float, ...]:
        """Hits@1, then Hits@2 and so on, which break its ties."""
        rankings = dataclasses.replace(self._retriever, params=params).rank(self._inputs, DEPTH)
        return tuple(_hits(rankings, self._relevant, k) for k in range(1, DEPTH + 1))


def _hits(
    rankings: Sequence[Sequence[Candidate]], relevant: Sequence[Set[int | None]], k: int
) -> float:
    pairs = zip(rankings, relevant, strict=True)
    return statistics.fmean(any(c.row in rows for c in ranking[:k]) for ranking, rows in pairs)
