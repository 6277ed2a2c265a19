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
from dsi_t5x.methods.warm.scoring import node_scorer
from dsi_t5x.methods.warm.settings import Warm
from dsi_t5x.models.base import Batch, acting, shapes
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
        own = self.settings
        if own.tasks.writes_text or own.docids.as_text or not own.decoding.constrained:
            raise DsiError(
                f"{own.architecture.name} generates nothing but the trie's nodes, so it writes no "
                "text and its search is constrained; use --recipe paper"
            )
        super().__post_init__()

    @classmethod
    def scopes(cls, settings: Settings, docids: str) -> Scopes:
        return acting(settings, docids, scopes_of(Docids, Clustering, Codes, T5Config, Warm))

    def network(self, trie: Trie) -> NodeT5:
        return NodeT5(
            self.settings.network,
            trie.num_tokens,
            num_nodes=len(trie.token),
            encoder_weight=self.settings[Warm].encoder_weight,
        )

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        return self._t5_scorer(params, trie, batch, self.training_key)

    def log_probs(self, params: Params, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
        """The softmax spans the docids that the training beam ends with."""
        return self._among_beams(self.scorer(params, trie, batch), trie, batch)[:, -1]

    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        """The mean cross-entropy of each prefix, in one softmax over all the beams' children."""
        losses = self._losses(params, trie, batch, key)
        summarise("loss", losses.sum(axis=1), jnp.full(len(losses), trie.depth))
        return losses.mean()

    def _losses(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, "batch depth"]:
        return -self._among_beams(self._t5_scorer(params, trie, batch, key), trie, batch)

    def _t5_scorer(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Scorer:
        """With a key, dropout acts in the encoder."""
        rngs = {} if key is None else {"dropout": key}
        network = self.network(trie).bind({"params": params}, rngs=rngs)
        rate = self.settings.network.dropout_rate * bool(rngs)
        return node_scorer(network, trie, jnp.asarray(batch["encoder_input_tokens"]), rate)

    def _among_beams(self, scorer: Scorer, trie: Trie, batch: Batch) -> Float[Array, "batch depth"]:
        paths, beams = trie.walk(self.docids(batch))[:, None], self.settings[Warm].training_beams
        return hold_paths(scorer, paths, num_beams=beams).log_probs[:, 0]

    def first_weights(self, pretrained: Tensors, table: DocidTable, seed: int) -> Params:
        """What a pretrained T5 lacks starts as it does in a random one."""
        if pretrained:
            own = shapes(self, table.trie).keys() - {"token_embedder", "encoder", "decoder"}
            drawn = lambda trie: {name: self.random_params(trie, seed)[name] for name in own}
            fresh = traverse_util.flatten_dict(jax.jit(drawn)(table.trie), sep="/")
            fresh.pop("docid_embedder/embedding")
            pretrained = {**fresh, **pretrained}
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
    own = model.settings[Warm]
    factors = dict.fromkeys(("node_rows", "whitening"), own.head_factor)
    factors["token_embedder"] = own.embedding_factor

    def scaled(updates: Params, _params: Params) -> Params:
        return jax.tree.map_with_path(lambda path, u: factors.get(path[0].key, 1) * u, updates)

    return optax.chain(adafactor(model), optax.stateless(scaled))


MODELS["warm"] = WarmModel
OPTIMIZERS["warm"] = optimizer
