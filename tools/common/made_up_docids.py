"""Docids shaped like a corpus's, of any number, for planning and timing without the corpus."""

import numpy as np
from jaxtyping import Int

from dsi_t5x.docids.trie import END
from dsi_t5x.settings import Clustering

_UNEVENNESS = 1.5
"""Real clusters differ in size, which makes the tree deep. Here the largest has twice its share."""


def made_up_docids(count: int, clustering: Clustering) -> Int[np.ndarray, "count depth"]:
    """Tokens as in `DocidTable`. With `c` at `count` or more, the docids are atomic."""
    k, c, rng = clustering.k, clustering.c, np.random.default_rng(0)
    rows, prefixes = np.arange(count), np.zeros(count, np.int64)
    columns: list[np.ndarray] = []
    while len(rows):
        order = np.argsort(prefixes, kind="stable")
        rows, prefixes = rows[order], prefixes[order]
        _, starts, clusters, sizes = np.unique(prefixes, True, True, True)
        slots, sizes = np.arange(len(rows)) - starts[clusters], sizes[clusters]
        if clustering.balanced:
            is_split = np.full(len(rows), c * k ** len(columns) < count)
            labels = slots % np.minimum(k, -(-sizes // c))
        else:
            is_split, labels = sizes > c, (k * rng.random(len(rows)) ** _UNEVENNESS).astype(int)
        columns.append(np.full(count, END, np.int32))
        columns[-1][rows] = 1 + np.where(is_split, labels, slots)
        rows, prefixes = rows[is_split], (clusters * k + labels)[is_split]
    return np.column_stack(columns)
