"""The paper's model: its settings, loss, first weights and growth."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, PRNGKeyArray

from dsi_t5x import own_code
from dsi_t5x.decoding.beam_search import Scorer
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Batch, acting
from dsi_t5x.models.growth import Addition, GrowingModel
from dsi_t5x.models.losses import cross_entropy, level_losses, summarise
from dsi_t5x.models.t5.docid_rows import with_docid_rows
from dsi_t5x.models.t5.network import DocidT5
from dsi_t5x.models.t5.scoring import t5_scorer
from dsi_t5x.nn import t5_weights
from dsi_t5x.nn.layers import padded_rows
from dsi_t5x.nn.params import Params, Tensors
from dsi_t5x.nn.tokenizer import EOS
from dsi_t5x.sections import Bindings, Scopes, scopes_of
from dsi_t5x.settings import (
    Architecture,
    Clustering,
    Codes,
    Docids,
    Encoder,
    Loss,
    Ranking,
    Settings,
    T5Config,
    Tasks,
)

if TYPE_CHECKING:
    from dsi_t5x.nn.embedder import Embedder


class FromT5(GrowingModel):
    """A model that starts from a pretrained T5, or from a part of one."""

    @classmethod
    def implied_settings(cls, pretrained: str) -> Bindings:
        return {"network": t5_weights.pretrained_sizes(pretrained)}

    def read_pretrained(self) -> Tensors:
        name = str(self.settings.pretrained.weights)
        return t5_weights.read_hugging_face(name, self.settings.network)


class T5Model(FromT5):
    def __post_init__(self) -> None:
        if not self.tokenizer.is_t5:
            raise DsiError(
                "the tokenizer does not begin with <pad>, </s> and <unk>; a T5 network needs a T5 "
                "tokenizer, and a data folder prepared with --recipe paper, qg or keywords"
            )
        if self.settings.ranking.t5_weight and self.settings.tasks.writes_text:
            raise DsiError("the ranking loss needs the indexing method 'inputs2targets'")
        super().__post_init__()

    def network(self, trie: Trie) -> DocidT5:
        as_text = self.settings.docids.as_text
        writes_text = as_text or self.settings.tasks.writes_text
        module = own_code.find(name) if (name := self.settings.architecture.module) else DocidT5
        return module(self.settings.network, trie.num_tokens, writes_text, as_text)

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        inputs = jnp.asarray(batch["encoder_input_tokens"])
        return t5_scorer(self.network(trie), params, trie, inputs, self.settings.decoding)

    def log_probs(self, params: Params, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
        return -self._cross_entropy(params, trie, batch, self.training_key, Loss())

    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        """Averages the target tokens' cross-entropy, and adds any ranking loss, as in LTRGR."""
        loss = self.token_loss(params, trie, batch, key)
        if not (ranking := self.settings.ranking).t5_weight:
            return loss
        scorer = self.changed("decoding", constrained=True).scorer(params, trie, batch)
        losses = level_losses(scorer, trie, self.docids(batch), batch)
        return loss + ranking.t5_weight * losses.total(ranking)

    def token_loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        """Returns the part of the loss that teaches the tokens, which a subclass may replace."""
        by_example = self._cross_entropy(params, trie, batch, key, self.settings.loss)
        return by_example.sum() / jnp.sum(batch["decoder_loss_weights"])

    def logits(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, "batch targets outputs"]:
        """Returns the network's outputs at each target, given the targets before it."""
        network, rngs = self.network(trie), None if key is None else {"dropout": key}
        tokens = (jnp.asarray(batch[f"{side}_input_tokens"]) for side in ("encoder", "decoder"))
        logits = network.apply({"params": params}, *tokens, enable_dropout=bool(rngs), rngs=rngs)
        return jnp.asarray(logits)

    def _cross_entropy(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None, terms: Loss
    ) -> Float[Array, " batch"]:
        """The softmax spans all the outputs. Search sums the same values, and masks after it."""
        logits, weights = self.logits(params, trie, batch, key), batch["decoder_loss_weights"]
        labels = batch["decoder_target_tokens"] - self.network(trie).first_output
        labels = jnp.where(weights > 0, labels, 0)
        by_example = jnp.sum(cross_entropy(logits, labels, terms) * weights, axis=1)
        tokens, right = jnp.sum(weights, axis=1), (logits.argmax(axis=-1) == labels) * weights
        summarise("loss", by_example, tokens)
        summarise("accuracy", right.sum(axis=1, dtype=float), tokens)
        return by_example

    @classmethod
    def scopes(cls, settings: Settings, docids: str) -> Scopes:
        sections = Architecture, Docids, Clustering, Codes, Tasks, T5Config, Loss, Ranking
        return acting(settings, docids, scopes_of(*sections))

    def first_weights(self, pretrained: Tensors, table: DocidTable, seed: int) -> Params:
        # END is spelt by no text, and starts as T5's own end of sequence.
        if self.settings.docids.as_text:
            spellings = [
                [self.tokenizer.id_of(token or "</s>", "<unk>")] for token in table.vocabulary
            ]
            is_docid = np.isin(np.arange(self.settings.network.vocab_size), spellings)
            pretrained = {**pretrained, "output_mask": is_docid.astype(np.float32)}
        else:
            spellings = [ids or [EOS] for ids in self.tokenizer.encode(table.vocabulary)]
        tensors = with_docid_rows(pretrained, spellings, seed, table.codebook)
        return super().first_weights(tensors, table, seed)

    def embedder(self, params: Params, for_queries: bool) -> "Embedder":
        """Returns the mean of the encoder's states."""
        from dsi_t5x.nn.embedder import Embedder, TextEncoder  # Training does without BERT.

        tasks, config = self.settings.tasks, self.settings.network
        words = params["token_embedder"]["embedding"]
        table = jnp.pad(words, ((0, padded_rows(len(words)) - len(words)), (0, 0)))
        tensors = {"encoder": params["encoder"], "token_embedder": {"embedding": table}}
        prompt = tasks.query_prompt if for_queries else tasks.document_prompt
        return Embedder(TextEncoder(Encoder(t5=config)), tensors, self.tokenizer, prompt)

    def grow(self, params: Params, addition: Addition) -> tuple[DocidTable, Params]:
        """New tokens get new rows, which start as they do in a new index."""
        table, used = addition.table(), len(addition.old_table.vocabulary)
        tensors = {
            name: np.asarray(tensor)[: used if name.startswith("docid_") else None]
            for name, tensor in traverse_util.flatten_dict(params, sep="/").items()
        }
        return table, self.first_weights(tensors, table, addition.seed)
