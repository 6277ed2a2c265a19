"""The rivals that a DSI's scores are set beside."""

import collections
import logging
from collections.abc import Container, Iterable, Sequence

import bm25s
import numpy as np
import Stemmer
from jaxtyping import Float

from dsi_t5x.evaluation.trec import TrecRun
from dsi_t5x.nn.embedder import Embedder
from dsi_t5x.records import Document, Query
from dsi_t5x.store.splits import Split

DUAL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FUSED_DEPTH = 100
"""How many of each run's hits are fused, at least."""

logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets itself to DEBUG.


def baseline_runs(
    documents: Sequence[Document], queries: Sequence[Query], k: int, training: Split
) -> dict[str, TrecRun]:
    """Each has `k` hits a query or more. `training` is what the DSI has learned from."""
    k = max(k, FUSED_DEPTH)
    runs = {f.__name__: f(documents, queries, k) for f in (bm25, dual_encoder)}
    runs["fused"] = fused(*runs.values())
    if training.queries:
        runs["bm25_with_queries"] = bm25(with_queries(documents, training), queries, k)
    return runs


def with_queries(documents: Sequence[Document], training: Split) -> list[Document]:
    """Each training query is appended to its relevant documents."""
    texts = {document.id: [document.text] for document in documents}
    for query, name in training.pairs(texts):
        texts[name].append(query.text)
    return [document._replace(text=" ".join(texts[document.id])) for document in documents]


def most_popular(ids: Container[str], queries: Sequence[Query], k: int, training: Split) -> TrecRun:
    """For every history, the items that most often come next in training."""
    counts = collections.Counter(name for _, name in training.pairs(ids))
    hits = [(name, float(count)) for name, count in counts.most_common(max(k, FUSED_DEPTH))]
    return {query.id: hits for query in queries}


def bm25(documents: Sequence[Document], queries: Sequence[Query], k: int) -> TrecRun:
    """bm25s with English stop words and stemming. A document that shares no term is no hit."""

    def terms(texts: list[str]) -> list[list[str]]:
        stemmer = Stemmer.Stemmer("english")
        return bm25s.tokenize(texts, stemmer=stemmer, return_ids=False, show_progress=False)

    corpus = terms([document.content for document in documents])
    if not any(corpus):
        return {query.id: [] for query in queries}
    index = bm25s.BM25()
    index.index(corpus, show_progress=False)
    scores = (
        index.get_scores(query) if query else np.zeros(len(documents))
        for query in terms([query.text for query in queries])
    )
    run = _best(documents, queries, scores, k)
    return {query_id: [hit for hit in hits if hit[1] > 0] for query_id, hits in run.items()}


def dual_encoder(documents: Sequence[Document], queries: Sequence[Query], k: int) -> TrecRun:
    """Exact search by the cosine of sentence embeddings."""
    embedder = Embedder.from_pretrained(DUAL_ENCODER)
    vectors = embedder.embed([document.content for document in documents])
    scores = (vectors @ query for query in embedder.embed([query.text for query in queries]))
    return _best(documents, queries, scores, k)


def fused(*runs: TrecRun) -> TrecRun:
    """The sum of the runs' scores, each first scaled to lie between 0 and 1 for each query."""
    sums: dict[str, dict[str, float]] = {query: {} for run in runs for query in run}
    for one in runs:
        for query, hits in one.items():
            for name, score in hits:
                best, worst = hits[0][1], hits[-1][1]
                scaled = (score - worst) / (best - worst) if best > worst else 1
                sums[query][name] = sums[query].get(name, 0) + scaled
    return {query: sorted(own.items(), key=lambda hit: -hit[1]) for query, own in sums.items()}


def _best(
    documents: Sequence[Document],
    queries: Sequence[Query],
    scores: Iterable[Float[np.ndarray, " documents"]],
    k: int,
) -> TrecRun:
    run = {}
    for query, row in zip(queries, scores, strict=True):
        best = np.sort(np.argpartition(-row, min(k, len(row)) - 1)[:k])
        best = best[np.argsort(-row[best], kind="stable")]
        run[query.id] = [(documents[i].id, float(row[i])) for i in best]
    return run
