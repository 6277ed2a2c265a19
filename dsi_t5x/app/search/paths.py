"""The way that a search took through the tree, and where it lost a document."""

import functools
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import jax
import numpy as np

from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.decoding.beam_search import Standing, follow_paths
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.models.base import Batch, Model
from dsi_t5x.nn.params import Params

Path = dict[str, Any]
"""A document's `id`, `docid` and `levels`, and its final `rank` or the level it was `lost_at`.

That rank is among documents. Each level's is among the prefixes of docids that the search weighed.
"""


@runtime_checkable
class GeneratesWords(Protocol):
    """A model that ranks the table's rows by docids which are too many for the table."""

    def generate(self, params: Params, trie: Trie, batch: Batch) -> Any: ...

    def spelt(self, beams: Any, table: DocidTable, rows: Sequence[int]) -> list[dict[str, Any]]: ...


def explain(
    retriever: Retriever, table: DocidTable, text: str, k: int, ids: Sequence[str]
) -> dict[str, Any]:
    """The paths of a constrained search's hits, and of that one of `ids` which got furthest."""
    inputs, retriever = retriever.model.reader.queries([text]), retriever.constrained()
    [hits], width = retriever.widening(inputs, k)
    [ranking] = retriever.rank(inputs, width) if ids else [hits]
    ranks = {table.ids[hit.row]: rank for rank, hit in enumerate(ranking, start=1)}
    rows = [*(hit.row for hit in hits), *(row for name in ids for row in table.rows_of(name))]
    docids = table.tokens[np.resize(rows, (1, 1 << len(rows).bit_length()))]  # Few shapes.
    program = functools.partial(_follow, retriever.model, width, retriever.params, retriever.trie)
    [(_, found)] = retriever.run(program, inputs, 1, one_length=True, docids=docids)
    paths = [
        _describe(table, row, Standing(*own), ranks.get(table.ids[row]))
        for row, *own in zip(rows, *np.broadcast_arrays(*found), strict=False)
    ]
    named = max(paths[len(hits) :], key=progress, default=None)
    result = {"beam": width, "hits": paths[: len(hits)], "document": named}
    if isinstance(model := retriever.model, GeneratesWords):
        program = functools.partial(_generate, model, retriever.params, retriever.trie)
        [(_, beams)] = retriever.run(program, inputs, 1, one_length=True)
        result["generated"] = model.spelt(beams, table, rows)
    return result


def progress(path: Path) -> tuple[float, int, int]:
    """Higher for a path that lasted longer, or ranked better where it ended."""
    return path["lost_at"] or np.inf, -(path["rank"] or 0), -path["levels"][-1]["rank"]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _follow(model: Model, beams: int, params: Params, trie: Trie, batch: Batch) -> Standing:
    paths = trie.walk(jax.numpy.asarray(batch["docids"]))
    return follow_paths(model.scorer(params, trie, batch), paths, num_beams=beams)


@functools.partial(jax.jit, static_argnums=0)
def _generate(model: GeneratesWords, params: Params, trie: Trie, batch: Batch) -> Any:
    return model.generate(params, trie, batch)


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
