"""The model warm: its loss, optimizer, first weights and growth."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util
from jaxtyping import Array, Float, PRNGKeyArray

from dsi_t5x.decoding.beam_search import Scorer, hold_paths
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.warm import start
from dsi_t5x.methods.warm.network import NodeT5
from dsi_t5x.methods.warm.scoring import Reading, node_scorer
from dsi_t5x.methods.warm.settings import Warm
from dsi_t5x.models.base import Batch, acting, random_params_except, shapes
from dsi_t5x.models.choice import MODELS
from dsi_t5x.models.growth import Addition
from dsi_t5x.models.losses import summarise
from dsi_t5x.models.passages import Embeddings, TokenizedCorpus
from dsi_t5x.models.t5.model import T5Model
from dsi_t5x.nn.params import Params, Tensors
from dsi_t5x.sections import Scopes, scopes_of
from dsi_t5x.settings import Clustering, Codes, Docids, Settings, T5Config
from dsi_t5x.training.optimizers import OPTIMIZERS, adafactor


class WarmModel(T5Model):
    def __post_init__(self) -> None:
        writes_text = self.settings.tasks.writes_text or self.settings.docids.as_text
        if writes_text or not self.settings.decoding.constrained:
            raise DsiError(
                f"{self.settings.architecture.name} generates nothing but the trie's nodes, so it "
                "writes no text and its search is constrained; use --recipe paper"
            )
        super().__post_init__()

    @classmethod
    def scopes(cls, settings: Settings, docids: str) -> Scopes:
        return acting(settings, docids, scopes_of(Docids, Clustering, Codes, T5Config, Warm))

    def network(self, trie: Trie, kind: Callable[..., NodeT5] = NodeT5) -> NodeT5:
        config, weight = self.settings.network, self.settings[Warm].encoder_weight
        return kind(config, trie.num_tokens, num_nodes=len(trie.token), encoder_weight=weight)

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        return node_scorer(self._read(params, trie, batch, self.training_key), trie)

    def log_probs(self, params: Params, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
        """The softmax spans the docids that the training beam ends with."""
        return self._among_beams(self.scorer(params, trie, batch), trie, batch)[:, -1]

    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        """The mean cross-entropy of each prefix, in one softmax over all the beams' children."""
        losses = self._losses(self._read(params, trie, batch, key), trie, batch)
        summarise("loss", losses.sum(axis=1), jnp.full(len(losses), trie.depth))
        return losses.mean()

    def _read(self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None) -> Reading:
        """With a key, dropout acts in the encoder."""
        rngs = {} if key is None else {"dropout": key}
        network = self.network(trie).bind({"params": params}, rngs=rngs)
        inputs, rate = (
            jnp.asarray(batch["encoder_input_tokens"]),
            self.settings.network.dropout_rate,
        )
        return Reading(network, inputs, network.encode(inputs, rate * bool(rngs)))

    def _losses(self, reading: Reading, trie: Trie, batch: Batch) -> Float[Array, "batch depth"]:
        return -self._among_beams(node_scorer(reading, trie), trie, batch)

    def _among_beams(self, scorer: Scorer, trie: Trie, batch: Batch) -> Float[Array, "batch depth"]:
        paths, beams = trie.walk(self.docids(batch))[:, None], self.settings[Warm].training_beams
        return hold_paths(scorer, paths, num_beams=beams).log_probs[:, 0]

    def first_weights(self, pretrained: Tensors, table: DocidTable, seed: int) -> Params:
        """What a pretrained T5 lacks starts as it does in a random one."""
        if pretrained:
            of_a_t5 = "token_embedder", "encoder", "decoder", "docid_embedder"
            drawn = random_params_except(self, table.trie, seed, of_a_t5)
            pretrained = {**traverse_util.flatten_dict(drawn, sep="/"), **pretrained}
        return super().first_weights(pretrained, table, seed)

    def warm_start(
        self,
        params: Params,
        corpus: TokenizedCorpus,
        table: DocidTable,
        embed: Callable[[], Embeddings],
        seed: int,
    ) -> Params:
        """Weights from a checkpoint of this model have their rows already, and keep them."""
        if np.any(params["node_rows"]["embedding"]):
            return params
        return start.started(self, self.network(table.trie), params, corpus, table)

    def grow(self, params: Params, addition: Addition) -> tuple[DocidTable, Params]:
        """New nodes get their rows as in a new index, and all others keep theirs."""
        trie, rows = addition.table().trie, params["node_rows"]["embedding"]
        more = shapes(self, trie)["node_rows"]["embedding"].shape[0] - len(rows)
        params = params | {"node_rows": {"embedding": np.pad(rows, ((0, more), (0, 0)))}}
        table, params = super().grow(params, addition)
        return table, start.extended(self, self.network(trie), params, addition.new, table)

    def forget(self, params: Params, table: DocidTable) -> Params:
        """Wipes the row of each node that has no document left beneath it."""
        rows = np.asarray(params["node_rows"]["embedding"])
        is_live = np.isin(np.arange(len(rows)), table.paths[table.live])
        return params | {"node_rows": {"embedding": np.where(is_live[:, None], rows, 0)}}


def optimizer(model: T5Model) -> optax.GradientTransformation:
    """Adafactor, with learning rates of their own for the head and the token embeddings."""
    warm = model.settings[Warm]
    factors = dict.fromkeys(("node_rows", "whitening"), warm.head_factor)
    factors["token_embedder"] = warm.embedding_factor

    def scaled(updates: Params, _params: Params) -> Params:
        return jax.tree.map_with_path(lambda path, u: factors.get(path[0].key, 1) * u, updates)

    return optax.chain(adafactor(model), optax.stateless(scaled))


MODELS["warm"] = WarmModel
OPTIMIZERS["warm"] = optimizer
