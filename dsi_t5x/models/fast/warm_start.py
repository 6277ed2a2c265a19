"""Sets the fast network's tables from the documents: all at first, and some when more are added."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import sparse

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import NONE
from dsi_t5x.models.base import Model
from dsi_t5x.models.corpus import TokenizedCorpus
from dsi_t5x.models.fast import terms, token_memory
from dsi_t5x.models.fast.token_memory import BATCH, MemoryTables
from dsi_t5x.nn.layers import padded_rows
from dsi_t5x.nn.params import Params

_TEMPERATURE = 25.0
_LEAST_SPREAD = 0.05
_LEAST_STEPS = 200
_ADDING_STEPS = 100
_ADDING_PACE = 0.5


@dataclasses.dataclass(frozen=True, eq=False)
class WarmStart:
    model: Model
    corpus: TokenizedCorpus
    table: DocidTable
    seed: int

    def fill(self, params: Params, embeddings: Float[np.ndarray, "documents dim"]) -> Params:
        """Makes random `params` rank by the documents' embeddings and terms."""
        members = self._members
        nodes = np.flatnonzero(members.sum(axis=1))
        steps = max(_LEAST_STEPS, self._epochs * math.ceil(len(nodes) / BATCH))
        batches = token_memory.shuffled(nodes, BATCH, np.random.default_rng(self.seed))
        # Some encoders crowd all texts into a narrow cone, and their cosines differ little.
        spread = max(_LEAST_SPREAD, 1 - float(np.sum(np.square(embeddings.mean(axis=0)))))
        scales = _TEMPERATURE / spread, _TEMPERATURE / spread, _TEMPERATURE
        return self._memorise(params, list(itertools.islice(batches, steps)), 1.0) | {
            "node_rows": {"embedding": _means(members, _as_rows(embeddings))},
            "log_scales": np.log(scales, dtype=np.float32),
        }

    def extend(self, params: Params, embeddings: Float[np.ndarray, "added dim"]) -> Params:
        """Gives rows to the last documents, which are new, and refits the clusters above them.

        Half of each batch replays other nodes, since all nodes share the terms' vectors.
        """
        members, rng, added = self._members, np.random.default_rng(self.seed), len(embeddings)
        rows, memory = (np.asarray(params[n]["embedding"]) for n in ("node_rows", "node_memory"))
        spare = members.shape[0] - len(rows)
        rows = np.pad(rows, ((0, spare), (0, 0)))
        fresh = rng.normal(0, memory.shape[1] ** -0.5, (spare, memory.shape[1]))
        memory = np.concatenate([memory, fresh], dtype=np.float32)

        leaves = self.table.leaves[self.table.live]
        rows[leaves[-added:]] = _as_rows(embeddings)
        is_changed = members[:, -added:].sum(axis=1) > 0
        changed, others = map(np.flatnonzero, (is_changed, ~is_changed & (members.sum(axis=1) > 0)))
        rows[changed] = _means(members[changed], rows[leaves])

        sources = [token_memory.shuffled(n, BATCH // 2, rng) for n in (changed, others) if len(n)]
        steps = max(_ADDING_STEPS, self._epochs * math.ceil(2 * len(changed) / BATCH))
        batches = [np.concatenate([next(source) for source in sources]) for _ in range(steps)]
        grown = {"node_rows": {"embedding": rows}, "node_memory": {"embedding": memory}}
        return self._memorise(params | grown, batches, _ADDING_PACE)

    def _memorise(self, params: Params, batches: Sequence[np.ndarray], pace: float) -> Params:
        start = MemoryTables(
            *(np.array(params[f"{n}_memory"]["embedding"]) for n in ("node", "token"))
        )
        term = terms.term_of_token(self.model.tokenizer, len(start.terms))
        strengths = terms.strengths(self.corpus, self.model.tokenizer, term)
        targets = terms.strongest(strengths, self._members)
        memory = token_memory.fit(start, targets, batches, pace) if targets.nnz else start
        return params | {
            "node_memory": {"embedding": memory.nodes},
            "token_memory": {"embedding": memory.terms[term]},
            "token_weights": terms.rarities(strengths)[term],
        }

    @property
    def _epochs(self) -> int:
        return self.model.settings.fast.memory_epochs

    @functools.cached_property
    def _members(self) -> sparse.csr_array:
        """Nodes by documents, with a 1 where the document is at or below the node."""
        paths = self.table.paths[self.table.live]
        documents, levels = np.nonzero(paths != NONE)
        cells = np.ones(len(documents), np.float32), (paths[documents, levels], documents)
        return sparse.csr_array(cells, shape=(padded_rows(paths.max() + 1), len(paths)))


def _as_rows(embeddings: Float[np.ndarray, "n dim"]) -> Float[np.ndarray, "n dim"]:
    """Rows are kept with entries of about 1, like other weights, so that one rate suits all."""
    return embeddings * math.sqrt(embeddings.shape[1])


def _means(
    members: sparse.csr_array, rows: Float[np.ndarray, "documents dim"]
) -> Float[np.ndarray, "nodes dim"]:
    return (members @ rows) / np.maximum(members.sum(axis=1), 1)[:, None]
