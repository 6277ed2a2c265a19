"""The fast model: its network, warm start and growth."""

from collections.abc import Callable

import numpy as np

from dsi_t5x import console
from dsi_t5x.decoding.beam_search import Scorer
from dsi_t5x.docids.table import RETIRED, DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Batch
from dsi_t5x.models.corpus import Addition, Embeddings, TokenizedCorpus
from dsi_t5x.models.fast.network import PARTS, WARM_STARTED, FastNetwork
from dsi_t5x.models.on_encoder import ModelOnEncoder
from dsi_t5x.nn.params import Params
from dsi_t5x.settings import Settings
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.store.t5x_checkpoint import is_checkpoint


class FastModel(ModelOnEncoder):
    features = ("is_document",)
    unused_settings = ("codes", "sets", "pag", "ripor", "ranking")
    scales_updates = False  # What training adds to the warm start begins at zero.

    def require_suited(self, stored: StoredIndex) -> None:
        if _warm_start_of(self.settings) not in (None, _warm_start_of(stored.manifest.settings)):
            raise DsiError(
                f"{stored.location} holds no warm start for these settings; prepare it with the "
                "run's recipe, model and Fast.memory_dim"
            )
        super().require_suited(stored)

    def network(self, trie: Trie) -> FastNetwork:
        s, prompt = self.settings, self.tokenizer.encode_prompt(self.settings.tasks.query_prompt)
        return FastNetwork(s.network, s.encoder, s.fast, len(trie.token), len(prompt))

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        network = self.network(trie)
        reading, cache = network.bind({"params": params}).start_decoding(batch, trie.depth)
        step = lambda *step: network.bind({"params": params}).decode_step(reading, *step)
        return Scorer(trie, step, cache)

    def frozen(self) -> set[str]:
        return {name for part in self.settings.fast.frozen for name in PARTS[part]}

    def warm_start(
        self,
        params: Params,
        corpus: TokenizedCorpus,
        table: DocidTable,
        embed: Callable[[], Embeddings],
        seed: int,
    ) -> Params:
        if not _warm_start_of(self.settings):
            return params
        from dsi_t5x.models.fast.warm_start import WarmStart  # Search does without SciPy.

        embeddings = embed()
        console.note("Memorising their words.")
        return WarmStart(self, corpus, table, seed).fill(params, embeddings)

    def weights_for_run(self, stored: StoredIndex, seed: int) -> Params:
        params = super().weights_for_run(stored, seed)
        warm = stored.read_weights() if _warm_start_of(self.settings) else params
        return params | {name: warm[name] for name in WARM_STARTED}

    def grow(self, params: Params, addition: Addition) -> tuple[DocidTable, Params]:
        """A document goes beside the one whose row is nearest, and its rows are fitted."""
        from dsi_t5x.models.fast.warm_start import WarmStart

        embeddings = self.embed_passages(params, addition.new)
        rows = addition.old_table.live.tolist()
        leaves = np.asarray(params["node_rows"]["embedding"])[addition.old_table.leaves[rows]]
        table = addition.table_beside([rows[np.argmax(leaves @ vector)] for vector in embeddings])
        warm_start = WarmStart(self, addition.corpus, table, addition.seed)
        return table, warm_start.extend(params, embeddings)

    def forget(self, params: Params, table: DocidTable) -> Params:
        wiped = {name: np.array(params[name]["embedding"]) for name in ("node_rows", "node_memory")}
        for rows in wiped.values():
            rows[table.leaves[[name == RETIRED for name in table.ids]]] = 0
        return params | {name: {"embedding": rows} for name, rows in wiped.items()}


def _warm_start_of(settings: Settings) -> tuple[object, ...] | None:
    """What decides the warm start, if there is one. A run from a checkpoint has none."""
    weights, fast = str(settings.pretrained.weights), settings.fast
    is_warm = fast.warm_start and not is_checkpoint(weights)
    return (weights, settings.encoder, fast.memory_dim) if is_warm else None
