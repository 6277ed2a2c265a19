"""The way that a search took through the tree, and where it lost a document."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from dsi_t5x.decoding.beam_search import Standing, follow_paths
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.models.base import Batch, Model
from dsi_t5x.models.inputs import query_inputs
from dsi_t5x.nn.params import Params
from dsi_t5x.search.retriever import Retriever

_QUERIES_AT_ONCE = 16

Path = dict[str, Any]
"""A document's `id`, `docid` and `levels`, and its final `rank` or the level it was `lost_at`.

That rank is among documents. Each level's is among docids, of which a document may have several.
"""


def follow(
    retriever: Retriever,
    table: DocidTable,
    texts: Sequence[str],
    rows: Int[np.ndarray, "texts documents"],
    beams: int,
) -> list[list[Path]]:
    """For each query, how the docids in its `rows` fare in a constrained search."""
    inputs, retriever = query_inputs(retriever.model, texts), retriever.constrained()
    rankings = retriever.rank(inputs, beams)
    program = functools.partial(_follow, retriever.model, beams, retriever.params, retriever.trie)
    paths: list[list[Path]] = [[] for _ in texts]
    for place, found in retriever.run(program, inputs, _QUERIES_AT_ONCE, docids=table.tokens[rows]):
        ranks = {table.ids[hit.row]: rank for rank, hit in enumerate(rankings[place], start=1)}
        paths[place] = [
            _describe(table, row, Standing(*own), ranks.get(table.ids[row]))
            for row, *own in zip(rows[place], *np.broadcast_arrays(*found), strict=True)
        ]
    return paths


def progress(path: Path) -> tuple[float, int, int]:
    """Higher for a path that lasted longer, or ranked better where it ended."""
    return path["lost_at"] or np.inf, -(path["rank"] or 0), -path["levels"][-1]["rank"]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _follow(model: Model, beams: int, params: Params, trie: Trie, batch: Batch) -> Standing:
    paths = trie.walk(jax.numpy.asarray(batch["docids"]))
    return follow_paths(model.scorer(params, trie, batch), paths, num_beams=beams)


def _describe(table: DocidTable, row: int, standing: Standing, rank: int | None) -> Path:
    tokens, kept = table.docid(row).split(), standing.kept.tolist()
    lost_at = None if all(kept) else 1 + kept.index(False)
    levels = [
        {
            "docid": " ".join(tokens[: level + 1]),
            "score": float(standing.scores[level]),
            "rank": int(standing.ranks[level]),
            "candidates": int(standing.candidates[level]),
            "cutoff": float(standing.cutoffs[level]),
        }
        for level in range(lost_at or len(tokens))
    ]
    names = {"id": table.ids[row], "docid": " ".join(tokens)}
    return names | {"levels": levels, "rank": None if lost_at else rank, "lost_at": lost_at}
