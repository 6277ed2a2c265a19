"""What the models that start from a pretrained retrieval encoder have in common."""

import dataclasses
from collections.abc import Callable

from jaxtyping import Array, Float, PRNGKeyArray

from dsi_t5x import console
from dsi_t5x.decoding.beam_search import path_log_probs
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Batch, Model
from dsi_t5x.models.corpus import Embeddings, TokenizedCorpus
from dsi_t5x.models.encoder_cache import EncoderCache
from dsi_t5x.models.pretrained import hub_model
from dsi_t5x.models.ranking import TRAINING_BEAMS
from dsi_t5x.nn import text_encoder
from dsi_t5x.nn.embedder import Embedder
from dsi_t5x.nn.model_card import ModelCard, read_card
from dsi_t5x.nn.params import Params, Tensors
from dsi_t5x.nn.text_encoder import TextEncoder
from dsi_t5x.settings import Bindings, Settings
from dsi_t5x.store.embeddings import EmbeddingShards
from dsi_t5x.store.run_record import RunRecord

PASSAGE_ENCODER = "passage_encoder"
"""Beside the network's weights, once `encoder` has been trained: the one that made the docids."""


def passage_encoder(params: Params) -> Params:
    return params[PASSAGE_ENCODER if PASSAGE_ENCODER in params else "encoder"]


class ModelOnEncoder(Model):
    """Its network keeps a `TextEncoder` as `encoder`, and its scores are sums of logits."""

    warm_starts = True

    @classmethod
    def implied_settings(cls, settings: Settings) -> Bindings:
        if settings.tasks.writes_text or not settings.decoding.constrained:
            raise DsiError(
                "this network writes nothing but valid docids; for other indexing methods and "
                "for unconstrained decoding, use --recipe paper"
            )
        card = _card(settings)
        return {
            "encoder": dataclasses.asdict(card.encoder),
            "network": {"vocab_size": TextEncoder(card.encoder).vocab_size},
            "tasks": {"query_prompt": card.query_prompt, "document_prompt": card.document_prompt},
        }

    def require_fit(self) -> None:
        super().require_fit()
        if bert := self.settings.encoder.bert:
            tasks = self.settings.tasks
            prompts = map(self.tokenizer.encode_prompt, (tasks.query_prompt, tasks.document_prompt))
            room = bert.max_position_embeddings - max(map(len, prompts)) - 2
            if max(tasks.query_length, tasks.document_length) > room:
                raise DsiError(
                    f"the encoder reads {room} tokens of text at most; lower Tasks.query_length "
                    "and Tasks.document_length"
                )

    def log_probs(self, params: Params, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
        """At each level, the softmax spans all that a beam would weigh there."""
        scorer, paths = self.scorer(params, trie, batch), trie.walk(self.docids(batch))
        return path_log_probs(scorer, paths, num_beams=TRAINING_BEAMS).sum(axis=-1)

    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        return -self.log_probs(params, trie, batch).mean() / trie.depth

    def precomputer(self, params: Params) -> Callable[[Batch], Batch]:
        if "encoder" not in self.frozen():
            return super().precomputer(params)
        encoder = TextEncoder(self.settings.encoder, self.settings.network.dtype)
        return EncoderCache(encoder, params["encoder"])

    def read_hugging_face(self, name: str) -> Tensors:
        tensors = text_encoder.read_pretrained(self.settings.encoder, name, self.tokenizer)
        return {f"encoder/{path}": tensor for path, tensor in tensors.items()}

    def from_tensors(self, tensors: Tensors, table: DocidTable, seed: int) -> Params:
        if not hub_model(self.settings):
            return super().from_tensors(tensors, table, seed)
        others = self.random_params(table.trie, seed, without=("encoder",))
        return others | {"encoder": self.encoder_params(tensors)}

    def embed(
        self, pretrained: Callable[[], Tensors], corpus: TokenizedCorpus, folder: str
    ) -> Embeddings:
        """Whole passages, by the model's own encoder."""
        embed = self.embedder(self.encoder_params(pretrained())).embed_tokens
        shards = EmbeddingShards(folder, str(self.settings.pretrained.weights), embed, whole=True)
        return shards.embed((ids.tolist() for ids in corpus.tokens), len(corpus.tokens))

    def embedder_of(self, params: Params, for_queries: bool) -> Embedder:
        own = params["encoder"] if for_queries else passage_encoder(params)
        return self.embedder(own, for_queries)

    def embed_passages(self, params: Params, corpus: TokenizedCorpus) -> Embeddings:
        with console.progress_bar("Embedding", len(corpus.tokens)) as bar:
            return self.embedder(passage_encoder(params)).embed_tokens(
                corpus.tokens, True, bar.update
            )

    def encoder_params(self, tensors: Tensors) -> Params:
        own = {name.removeprefix("encoder/"): tensor for name, tensor in tensors.items()}
        return TextEncoder(self.settings.encoder).filled(own, str(self.settings.pretrained.weights))

    def embedder(self, params: Params, for_queries: bool = False) -> Embedder:
        tasks = self.settings.tasks
        prompt = tasks.query_prompt if for_queries else tasks.document_prompt
        return Embedder(TextEncoder(self.settings.encoder), params, self.tokenizer, prompt)


def _card(settings: Settings) -> ModelCard:
    if name := hub_model(settings):
        return read_card(name)
    record = RunRecord.beside(str(settings.pretrained.weights))
    if record is None or not (record.settings.encoder.bert or record.settings.encoder.t5):
        raise DsiError(
            "this network starts from a pretrained encoder on the hub or in a folder; "
            "choose one with --model, or use --recipe paper"
        )
    tasks = record.settings.tasks
    return ModelCard(record.settings.encoder, tasks.query_prompt, tasks.document_prompt)
