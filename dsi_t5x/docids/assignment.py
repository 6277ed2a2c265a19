"""The paper's three kinds of docid. Each gives distinct docids, none a prefix of another."""

import warnings

import numpy as np
import threadpoolctl
from jaxtyping import Float, Int
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

Docid = tuple[int, ...]


def atomic_docids(count: int) -> list[Docid]:
    """One token for each document."""
    return [(row,) for row in range(count)]


def naive_docids(count: int, seed: int) -> list[Docid]:
    """Arbitrary integers, digit by digit. Leading zeros keep 1 from being a prefix of 12."""
    width = len(str(count - 1))
    numbers = np.random.default_rng(seed).permutation(count)
    return [tuple(map(int, f"{number:0{width}}")) for number in numbers]


def semantic_docids(
    embeddings: Float[np.ndarray, "documents dim"], k: int, c: int, seed: int
) -> list[Docid]:
    """Paths through a k-means tree, whose clusters of `c` documents or fewer number them from 0."""
    docids: list[Docid] = [()] * len(embeddings)
    clusters: list[tuple[Docid, np.ndarray]] = [((), np.arange(len(embeddings)))]
    # With several threads, k-means adds up its centres in an order that varies between runs.
    with threadpoolctl.threadpool_limits(1, user_api="openmp"):
        while clusters:
            path, rows = clusters.pop()
            if len(rows) <= c:
                for slot, row in enumerate(rows):
                    docids[row] = (*path, slot)
                continue
            labels = _split(embeddings[rows], min(k, len(rows)), seed)
            for slot, label in enumerate(np.unique(labels)):
                clusters.append(((*path, slot), rows[labels == label]))
    return docids


def _split(points: Float[np.ndarray, "n dim"], k: int, seed: int) -> Int[np.ndarray, " n"]:
    """Labels that make two clusters or more. Points that k-means cannot part are cut evenly."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        labels = KMeans(k, random_state=seed).fit_predict(points)
    if np.all(labels == labels[0]):
        return np.arange(len(points)) * k // len(points)
    return labels
