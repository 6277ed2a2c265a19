"""The dual encoder's contrastive loss, its exact search, and the upkeep of its documents' vectors.

A docid is the document's row, so the trie has one level and a beam of `k` is the exact best `k`.
The table carries each document's first tokens, which so reach the devices along with the trie.
"""

import dataclasses
from collections.abc import Callable
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dsi_t5x.decoding.beam_search import Scorer
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.dual_encoder.network import SentenceT5
from dsi_t5x.models.base import Batch, acting
from dsi_t5x.models.choice import MODELS
from dsi_t5x.models.growth import Addition, NewCorpus, Removal
from dsi_t5x.models.losses import summarise
from dsi_t5x.models.passages import Embeddings, TokenizedCorpus
from dsi_t5x.models.t5.model import FromT5
from dsi_t5x.nn.layers import mask_bias, padded_rows
from dsi_t5x.nn.params import Params, Tensors
from dsi_t5x.nn.rows import Lists, Rows, joined
from dsi_t5x.sections import Positive, Scope, Scopes, Size, scopes_of, section
from dsi_t5x.settings import Settings, T5Config

TEXTS, VECTORS = "texts", "document_vectors"
_AT_ONCE_ON_CPU, _AT_ONCE_A_CHIP = 16, 64


@section("dual_encoder", Scope.RUN)
class DualEncoder:
    """A document's first `document_length` tokens are embedded. `temperature` divides cosines."""

    document_length: Annotated[Size, Scope.DATA] = 64
    temperature: Positive = 0.05


class DualEncoderModel(FromT5):
    docid_kind = "row"

    def __post_init__(self) -> None:
        if self.settings.tasks.writes_text:
            raise DsiError("a dual encoder writes no text; use the indexing method inputs2targets")
        super().__post_init__()

    def network(self, trie: Trie) -> SentenceT5:
        if TEXTS not in trie.extras:
            raise DsiError("the data has a DSI's docids; prepare it with --recipe dual_encoder")
        return SentenceT5(self.settings.network, padded_rows(len(trie.extras[TEXTS])))

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        inputs = jnp.asarray(batch["encoder_input_tokens"])
        cosines = self.network(trie).bind({"params": params})(inputs)
        return Scorer(trie, lambda _, leaves, *__: (cosines[:, trie.documents(leaves[0])], ()), ())

    def log_probs(self, params: Params, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
        """The softmax spans the documents of the whole batch, over all its devices."""
        rngs = {} if self.training_key is None else {"dropout": self.training_key}
        network = self.network(trie).bind({"params": params}, rngs=rngs)
        rate, rows = self.settings.network.dropout_rate * bool(rngs), self.docids(batch)[:, 0] - 1
        queries = network.embed(jnp.asarray(batch["encoder_input_tokens"]), rate)
        documents = network.embed(self._prompted(jnp.asarray(trie.extras[TEXTS])[rows]), rate)
        # Where two queries ask for one document, its second copy is no negative.
        competes = (rows[:, None] != rows) | jnp.eye(len(rows), dtype=bool)
        logits = queries @ documents.T / self.settings[DualEncoder].temperature
        return jnp.diagonal(jax.nn.log_softmax(logits + mask_bias(competes)))

    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        losses = -dataclasses.replace(self, training_key=key).log_probs(params, trie, batch)
        summarise("loss", losses, jnp.ones_like(losses))
        return losses.mean()

    def frozen(self) -> set[str]:
        return {VECTORS}

    def refreshed(self, params: Params, trie: Trie) -> Params:
        """Embeds every document with the encoder as it is now."""
        rows = len(params[VECTORS]["embedding"])
        vectors = _embedded(self, params, trie, trie.extras[TEXTS])
        return {VECTORS: {"embedding": jnp.pad(vectors, ((0, rows - len(vectors)), (0, 0)))}}

    def _prompted(self, texts: Int[Array, "batch length"]) -> Int[Array, "batch _inputs"]:
        prompt = self.tokenizer.encode_prompt(self.settings.tasks.document_prompt)
        return jnp.hstack([jnp.tile(jnp.array(prompt, int), (len(texts), 1)), texts])

    @classmethod
    def scopes(cls, settings: Settings, docids: str) -> Scopes:
        of_the_decoder = {"T5Config.num_decoder_layers", "T5Config.logits_via_embedding"}
        return acting(settings, docids, scopes_of(T5Config, DualEncoder, without=of_the_decoder))

    def first_weights(self, pretrained: Tensors, table: DocidTable, seed: int) -> Params:
        """A projection that the pretrained model lacks starts as the identity."""
        if pretrained:
            width, rows = self.settings.network.emb_dim, padded_rows(len(table.ids))
            pretrained = {"projection/kernel": np.eye(width, dtype=np.float32), **pretrained}
            pretrained |= {f"{VECTORS}/embedding": np.zeros((rows, width), np.float32)}
        return super().first_weights(pretrained, table, seed)

    def warm_start(
        self,
        params: Params,
        corpus: TokenizedCorpus,
        table: DocidTable,
        embed: Callable[[], Embeddings],
        seed: int,
    ) -> Params:
        return params | self.refreshed(params, table.trie)

    def begin(self, new: NewCorpus) -> tuple[DocidTable, Params]:
        ids = [document.id for document in new.passages.documents]
        table = DocidTable.from_docids(ids, ([row] for row in range(len(ids))))
        return dataclasses.replace(table, extras={TEXTS: self._texts(new.passages)}), {}

    def _texts(self, corpus: TokenizedCorpus) -> Rows:
        length = self.settings[DualEncoder].document_length
        return joined(Lists.of(corpus.tokens).rows(length), [self.tokenizer.end])

    def grow(self, params: Params, addition: Addition) -> tuple[DocidTable, Params]:
        """Only the new documents are embedded, and no training is needed to find them."""
        old, texts = self.retire(addition.old_table, addition.leaving), self._texts(addition.new)
        ids, first = [document.id for document in addition.new.documents], len(old.ids)
        table = old.extended(ids, ([row] for row in range(first, first + len(ids))))
        table = dataclasses.replace(table, extras={TEXTS: np.vstack([old.extras[TEXTS], texts])})
        vectors = np.zeros((padded_rows(len(table.ids)), self.settings.network.emb_dim), np.float32)
        vectors[:first] = params[VECTORS]["embedding"][:first]
        vectors[first : len(table.ids)] = _embedded(self, params, old.trie, texts)
        return table, params | {VECTORS: {"embedding": vectors}}

    def retire(self, table: DocidTable, ids: Removal) -> DocidTable:
        """A removed document's tokens are wiped."""
        texts = table.extras[TEXTS] * np.array([[name not in ids] for name in table.ids])
        return dataclasses.replace(table.without(ids), extras={TEXTS: texts})

    def forget(self, params: Params, table: DocidTable) -> Params:
        vectors = np.asarray(params[VECTORS]["embedding"])
        is_live = np.isin(np.arange(len(vectors)), table.live)
        return params | {VECTORS: {"embedding": vectors * is_live[:, None]}}


@jax.jit(static_argnums=0)
def _embedded(
    model: DualEncoderModel, params: Params, trie: Trie, texts: Int[Array, "documents length"]
) -> Float[Array, "documents dim"]:
    """Embeds a batch at a time, so that the corpus's states are never in memory together."""
    on_cpu = jax.default_backend() == "cpu"
    size = (_AT_ONCE_ON_CPU if on_cpu else _AT_ONCE_A_CHIP) * jax.device_count()
    inputs = model._prompted(jnp.pad(texts, ((0, -len(texts) % size), (0, 0))))
    embed = lambda batch: model.network(trie).bind({"params": params}).embed(batch, 0.0)
    vectors = jax.lax.map(embed, inputs.reshape(-1, size, inputs.shape[1]))
    return vectors.reshape(len(inputs), -1)[: len(texts)]


MODELS["dual_encoder"] = DualEncoderModel
