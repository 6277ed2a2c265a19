"""How well each level of the docids uses its codes, and what its prefixes keep together."""

import statistics
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import NONE

Nodes = Int[np.ndarray, " _rows"]
HEADINGS = "Level", "Docids", "Codes", "Perplexity", "Prefixes", "Collisions", "Relevant together"


class Level(NamedTuple):
    level: int
    docids: int
    """Those that are at least this long."""
    codes: int
    perplexity: float
    """Of the codes. It equals their number if all are used equally."""
    prefixes: int
    collisions: int
    """The docids whose prefix of this length another document has too."""
    relevant_together: float | None
    """How often two documents that are relevant to one query share that prefix, if any are."""

    def cells(self) -> list[str]:
        together = "-" if self.relevant_together is None else f"{self.relevant_together:.1%}"
        return [*(f"{n:,.1f}" if isinstance(n, float) else f"{n:,}" for n in self[:-1]), together]


def levels(table: DocidTable, relevant: Iterable[Collection[str]]) -> list[Level]:
    """`relevant` has each query's documents. Of those, a document's first docid stands for it."""
    groups = ([table.rows[name] for name in names if name in table.rows] for names in relevant)
    several, found = [rows for rows in groups if len(rows) > 1], []
    owners = np.array([table.rows.get(name, NONE) for name in table.ids])
    for number, (tokens, nodes) in enumerate(zip(table.tokens.T, table.paths.T, strict=True), 1):
        if not (is_used := (nodes != NONE) & (owners != NONE)).any():
            break
        shares = np.unique(tokens[is_used], return_counts=True)[1] / is_used.sum()
        pairs = np.unique(nodes[is_used].astype(np.int64) * len(owners) + owners[is_used])
        documents = np.bincount(pairs // len(owners))
        together = [_together(nodes[rows]) for rows in several]
        found.append(
            Level(
                level=number,
                docids=int(is_used.sum()),
                codes=len(shares),
                perplexity=float(np.exp(-shares @ np.log(shares))),
                prefixes=int(np.count_nonzero(documents)),
                collisions=int(np.count_nonzero(documents[nodes[is_used]] > 1)),
                relevant_together=statistics.fmean(together) if together else None,
            )
        )
    return found


def _together(nodes: Nodes) -> float:
    counts = np.unique(nodes[nodes != NONE], return_counts=True)[1]
    return float(counts @ (counts - 1)) / (len(nodes) * (len(nodes) - 1))
