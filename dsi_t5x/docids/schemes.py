"""The docid schemes, by name. Each gives distinct docids, none of them a prefix of another."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from jaxtyping import Float

from dsi_t5x.corpus.records import Document
from dsi_t5x.settings import Clustering

Docid = tuple[int, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SchemeInputs:
    """Reading the documents and embedding them are slow, and happen only if a scheme asks."""

    count: int
    documents: Callable[[], Iterable[Document]]
    embeddings: Callable[[], Float[np.ndarray, "documents dim"]]
    clustering: Clustering
    seed: int


def atomic(inputs: SchemeInputs) -> list[Docid]:
    """One token for each document."""
    return [(row,) for row in range(inputs.count)]


def naive(inputs: SchemeInputs) -> list[Docid]:
    """Arbitrary integers, digit by digit. Leading zeros keep 1 from being a prefix of 12."""
    width = len(str(inputs.count - 1))
    numbers = np.random.default_rng(inputs.seed).permutation(inputs.count)
    return [tuple(map(int, f"{number:0{width}}")) for number in numbers]


def semantic(inputs: SchemeInputs) -> list[Docid]:
    """Paths through a k-means tree. A corpus that is a single cluster is only numbered."""
    clustering = inputs.clustering
    if inputs.count <= clustering.c:
        return atomic(inputs)
    from dsi_t5x.docids.clustering import balanced_docids, semantic_docids  # It is slow to import.

    cluster = balanced_docids if clustering.balanced else semantic_docids
    return cluster(inputs.embeddings(), clustering.k, clustering.c, inputs.seed)


SCHEMES: dict[str, Callable[[SchemeInputs], Sequence[Sequence[object]]]] = {
    "semantic": semantic,
    "naive": naive,
    "atomic": atomic,
}
