"""Docids that are paths through a tree of k-means clusters."""

import contextlib
import functools
import hashlib
import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import joblib
import numpy as np
import threadpoolctl
from jaxtyping import Float, Int
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from dsi_t5x import console
from dsi_t5x.docids import vectors

Docid = tuple[int, ...]

_THREADS = threadpoolctl.ThreadpoolController()
SAMPLE = 32_768
_SUBTREES_AT_ONCE = 16
"""Each takes about 150 MB."""
_SLACK = 1.5
"""No balanced cluster is more than this many times the size of the average one."""


def semantic_docids(
    embeddings: Float[np.ndarray, "documents dim"],
    k: int,
    c: int,
    seed: int,
    keep: Callable[[str, Callable[[], Any]], Any] | None = None,
) -> list[Docid]:
    """Paths through a k-means tree, whose clusters of `c` documents or fewer number them from 0.

    Each subtree that is no larger than the sample is read into memory, and is clustered apart.
    `keep` is that of `SchemeInputs`.
    """
    docids: list[Docid] = [()] * len(embeddings)

    def fill(path: Docid, rows: vectors.Rows) -> int:
        points, name = vectors.take(embeddings, rows), hashlib.sha256(repr((k, c, seed)).encode())
        name.update(points.tobytes())
        cluster = functools.partial(_subtree, points, k, c, seed)
        tails = keep(name.hexdigest(), cluster) if keep and path else cluster()
        for row, tail in zip(rows.tolist(), tails, strict=True):
            docids[row] = (*path, *tail)
        return len(rows)

    subtrees = _clusters(embeddings, k, max(c, SAMPLE), seed)
    cores = min(joblib.cpu_count(), _SUBTREES_AT_ONCE)
    parallel = joblib.Parallel(cores, require="sharedmem", return_as="generator")
    with _repeatable(), console.progress_bar("Clustering", len(embeddings)) as bar:
        for count in parallel(itertools.starmap(joblib.delayed(fill), subtrees)):
            bar.update(count)
    return docids


def _subtree(points: Float[np.ndarray, "n dim"], k: int, c: int, seed: int) -> list[Docid]:
    docids: list[Docid] = [()] * len(points)
    for path, rows in _clusters(points, k, c, seed):
        for slot, row in enumerate(rows.tolist()):
            docids[row] = (*path, slot)
    return docids


def _clusters(
    embeddings: Float[np.ndarray, "documents dim"], k: int, size: int, seed: int
) -> Iterator[tuple[Docid, vectors.Rows]]:
    """Splits until no cluster has more than `size` documents, and yields their paths and rows."""
    waiting: list[tuple[Docid, vectors.Rows]] = [((), np.arange(len(embeddings)))]
    while waiting:
        path, rows = waiting.pop()
        if len(rows) <= size:
            yield path, rows
            continue
        _, labels, _ = _nearest(embeddings, rows, min(k, len(rows)), seed)
        if np.all(labels == labels[0]):  # Points that k-means cannot part are cut evenly.
            labels = np.arange(len(rows)) * min(k, len(rows)) // len(rows)
        waiting += _children(path, rows, labels)


def _children(
    path: Docid, rows: vectors.Rows, labels: Int[np.ndarray, " _rows"]
) -> list[tuple[Docid, vectors.Rows]]:
    return [((*path, slot), rows[labels == label]) for slot, label in enumerate(np.unique(labels))]


def balanced_docids(
    embeddings: Float[np.ndarray, "documents dim"], k: int, c: int, seed: int
) -> list[Docid]:
    """Paths through the shallowest even tree with `k` clusters a split and `c` documents in each.

    Every docid has the same length, so a beam never weighs a document against a cluster.
    """
    splits = 0
    while c * k**splits < len(embeddings):
        splits += 1
    clusters: list[tuple[Docid, np.ndarray]] = [((), np.arange(len(embeddings)))]
    for _ in range(splits):
        parents, clusters = clusters, []
        for path, rows in console.counting("Clustering", parents):
            labels = _even_split(embeddings, rows, min(k, math.ceil(len(rows) / c)), seed)
            clusters += _children(path, rows, labels)
    docids = {row: (*path, slot) for path, rows in clusters for slot, row in enumerate(rows)}
    return [docids[row] for row in range(len(embeddings))]


def _even_split(
    embeddings: Float[np.ndarray, "documents dim"], rows: vectors.Rows, k: int, seed: int
) -> Int[np.ndarray, " _rows"]:
    """Each point joins the nearest k-means centre with room. Those nearest to one choose first."""
    found, labels, nearness = _nearest(embeddings, rows, k, seed)
    room = np.full(k, math.ceil(_SLACK * len(rows) / k))
    for place in np.argsort(nearness, kind="stable"):
        if not room[labels[place]]:
            distances = np.linalg.norm(found - vectors.take(embeddings, rows[[place]]), axis=1)
            labels[place] = np.where(room, distances, np.inf).argmin()
        room[labels[place]] -= 1
    return labels


def _nearest(
    embeddings: Float[np.ndarray, "documents dim"], rows: vectors.Rows, k: int, seed: int
) -> tuple[Float[np.ndarray, "k dim"], Int[np.ndarray, " _rows"], Float[np.ndarray, " _rows"]]:
    """Fits centres to the rows. Returns them, each row's nearest, and its squared distance."""
    found = centres(embeddings, k, seed, rows).astype(float)
    labels, distances = [], []
    for block in vectors.blocks(embeddings, rows):
        squares = np.square(found).sum(axis=1) - 2 * (block @ found.T)
        labels.append(squares.argmin(axis=1))
        distances.append(squares.min(axis=1) + np.einsum("ij,ij->i", block, block, dtype=float))
    return found, np.concatenate(labels), np.concatenate(distances)


def centres(
    points: Float[np.ndarray, "n dim"], k: int, seed: int, rows: vectors.Rows | None = None
) -> Float[np.ndarray, "k dim"]:
    """Fits k-means to these rows or to all, or to a sample if they are many."""
    rows = np.arange(len(points)) if rows is None else rows
    if len(rows) > (size := max(SAMPLE, k)):
        rows = np.random.default_rng(seed).choice(rows, size, replace=False)
    with _repeatable():
        means = KMeans(k, random_state=seed, copy_x=False)
        return means.fit(vectors.take(points, rows)).cluster_centers_


@contextlib.contextmanager
def _repeatable() -> Iterator[None]:
    """With several threads, k-means adds up its centres in an order that varies between runs."""
    with (
        _THREADS.limit(limits=1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        yield
