"""The pag model, which is not its paper's.

The network is a pretrained retrieval encoder with no decoder, and the docids are computed from each
passage's text.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from dsi_t5x import console
from dsi_t5x.app.pag.docids import PassageDocids
from dsi_t5x.app.pag.network import EncodedQuery, PagNetwork, Words
from dsi_t5x.app.pag.packing import unpack
from dsi_t5x.app.pag.scoring import pag_scorer, word_scores
from dsi_t5x.app.pag.settings import Pag
from dsi_t5x.app.pag.start import EmbeddedPassages
from dsi_t5x.decoding.beam_search import Scorer, hold_paths
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.word_sets.reader import WordReader, passage_words, rate_scopes
from dsi_t5x.methods.word_sets.words import Sets, stemmer
from dsi_t5x.models.base import Batch, acting
from dsi_t5x.models.choice import MODELS
from dsi_t5x.models.growth import Addition, GrowingModel, NewCorpus, Removal
from dsi_t5x.models.losses import TRAINING_BEAMS, level_losses
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn import text_encoder
from dsi_t5x.nn.embedder import Embedder
from dsi_t5x.nn.model_card import read_card
from dsi_t5x.nn.params import Params, Tensors
from dsi_t5x.nn.text_encoder import TextEncoder
from dsi_t5x.sections import Bindings, Scope, Scopes, scopes_of
from dsi_t5x.settings import Codes, Encoder, Ranking, Settings
from dsi_t5x.store.t5x_checkpoint import is_checkpoint

_NARROWEST_BEAM, _WIDEST_BEAM, _NODES_A_BEAM = 256, 1_024, 256
_PASSAGE_ENCODER = "passage_encoder"
"""Beside the network's weights, once `encoder` has been trained: the one that made the docids."""


class PagModel(GrowingModel):
    docid_kind = "rq"
    beams_at_once = 4_096

    def __post_init__(self) -> None:
        settings, tasks = self.settings, self.settings.tasks
        if tasks.writes_text or not settings.decoding.constrained:
            raise DsiError(
                "this network writes nothing but valid docids; for other indexing methods and "
                "for unconstrained decoding, use --recipe paper"
            )
        if bert := settings.encoder.bert:
            prompts = map(self.tokenizer.encode_prompt, (tasks.query_prompt, tasks.document_prompt))
            room = bert.max_position_embeddings - max(map(len, prompts)) - 2
            if max(tasks.query_length, tasks.document_length) > room:
                raise DsiError(
                    f"the encoder reads {room} tokens of text at most; lower Tasks.query_length "
                    "and Tasks.document_length"
                )
        if (language := settings[Sets].language) is not None:
            stemmer(language)
        super().__post_init__()

    @classmethod
    def scopes(cls, settings: Settings, docids: str) -> Scopes:
        """The encoder and its prompts make the docids, so a data folder fixes them."""
        scopes = acting(settings, docids, scopes_of(Encoder, Sets, Pag)) | rate_scopes()
        scopes |= scopes_of(Codes, Ranking, without={"Ranking.t5_weight"})
        fixed = ["T5Config.vocab_size", "Tasks.document_prompt", "Tasks.query_prompt"]
        fixed += [] if is_checkpoint(str(settings.pretrained.weights)) else ["Pretrained.weights"]
        return scopes | {"T5Config.dtype": Scope.RUN} | dict.fromkeys(fixed, Scope.DATA)

    @functools.cached_property
    def reader(self) -> WordReader:
        """A document has no words, since a set would find it at once and leave nothing to learn."""
        return WordReader(self.settings, self.tokenizer)

    def beam_size(self, nodes: int) -> int:
        """Codes are scored by a look-up, and so can have a wide beam."""
        width = (1 << (nodes - 1).bit_length()) // _NODES_A_BEAM
        return min(max(_NARROWEST_BEAM, width), _WIDEST_BEAM)

    def network(self, trie: Trie) -> PagNetwork:
        settings = self.settings
        return PagNetwork(settings.encoder, settings.codes, settings.network.dtype)

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        tokens = jnp.asarray(batch["encoder_input_tokens"])
        words = jnp.asarray(batch.get("words", 0 * tokens[:, :1]))
        query = self.network(trie).bind({"params": params}).read(tokens, words)
        return self._scorer_for(query, params, trie, tokens, words)

    def _scorer_for(
        self, query: EncodedQuery, params: Params, trie: Trie, tokens: Array, words: Words
    ) -> Scorer:
        by_words = word_scores(self, trie, words, query)
        return pag_scorer(trie, query.logits, by_words, self.settings[Pag].look_ahead)

    def log_probs(self, params: Params, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
        """At each level, the softmax spans all that a beam would weigh there."""
        scorer, paths = self.scorer(params, trie, batch), trie.walk(self.docids(batch))[:, None]
        return hold_paths(scorer, paths, num_beams=TRAINING_BEAMS).log_probs.sum(axis=(1, 2))

    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        scorer = self.changed("pag", asked_weight=0.0).scorer(params, trie, batch)
        return level_losses(scorer, trie, self.docids(batch), batch).total(self.settings.ranking)

    def frozen(self) -> set[str]:
        """The rows are also the codebooks, by which added documents get their codes."""
        return {"centre", "code_rows", _PASSAGE_ENCODER, *self.settings[Pag].frozen}

    def embedder(self, params: Params, for_queries: bool) -> Embedder:
        tasks, encoder = self.settings.tasks, TextEncoder(self.settings.encoder)
        if for_queries:
            return Embedder(encoder, params["encoder"], self.tokenizer, tasks.query_prompt)
        return Embedder(encoder, _passage_encoder(params), self.tokenizer, tasks.document_prompt)

    def passage_vector(self, params: Params, trie: Trie, row: int) -> Float[np.ndarray, " dim"]:
        """The vector that a docid's codes stand for."""
        codes = self.settings.codes
        own = unpack(np.asarray(trie.extras["codes"])[row], codes.size, codes.positions)
        rows = np.asarray(params["code_rows"]["embedding"])[own + codes.size * np.arange(len(own))]
        return np.asarray(params["centre"]) + rows.sum(axis=0)

    @classmethod
    def implied_settings(cls, pretrained: str) -> Bindings:
        card = read_card(pretrained)
        return {
            "encoder": dataclasses.asdict(card.encoder),
            "network": {"vocab_size": TextEncoder(card.encoder).vocab_size},
            "tasks": {"query_prompt": card.query_prompt, "document_prompt": card.document_prompt},
        }

    def read_pretrained(self) -> Tensors:
        name = str(self.settings.pretrained.weights)
        tensors = text_encoder.read_pretrained(self.settings.encoder, name, self.tokenizer)
        return {f"encoder/{path}": tensor for path, tensor in tensors.items()}

    # Growth.

    def passages(self, corpus: TokenizedCorpus) -> TokenizedCorpus:
        prompt = self.tokenizer.encode_prompt(self.settings.tasks.document_prompt)
        return corpus.cut(self.settings.encoder.max_length - len(prompt) - 1, self.tokenizer)

    def begin(self, new: NewCorpus) -> tuple[DocidTable, Params]:
        settings = self.settings
        tensors = {name.removeprefix("encoder/"): t for name, t in new.pretrained().items()}
        encoder = TextEncoder(settings.encoder).filled(tensors, str(settings.pretrained.weights))
        vectors = new.embed(self.embedder({"encoder": encoder}, for_queries=False))
        passages = EmbeddedPassages(self, new.passages, vectors, new.pairs()).pulled(encoder)
        return passages.start(encoder, new.seed)

    def after_training(self, start: Callable[[], Params], trained: Params) -> Params:
        """Passages that a trained encoder embedded would outscore those that are there already."""
        if "encoder" in self.frozen():
            return trained
        return trained | {_PASSAGE_ENCODER: _passage_encoder(start())}

    def grow(self, params: Params, addition: Addition) -> tuple[DocidTable, Params]:
        """New passages are quantised like the old. Once the corpus has doubled, all start anew."""
        old, encoder = self._without(addition.old_table, addition.leaving), _passage_encoder(params)
        if refits := len(old.ids) + len(addition.new.documents) >= 2 * old.fitted_on:
            console.note("The corpus has doubled, so every document is getting new docids.")
        corpus = addition.whole() if refits else addition.new
        embedder = self.embedder(params, False)
        with console.progress_bar("Embedding", len(corpus.tokens)) as bar:
            vectors = embedder.embed_tokens(corpus.tokens, True, bar.update)
        passages = EmbeddedPassages(self, corpus, vectors, addition.pairs).pulled(encoder)
        if not refits:
            return passages.after(old, params)
        table, fresh = passages.start(encoder, addition.seed)
        trained = {name: params[name] for name in ("encoder", "vector_out", "word_gates")}
        return table, params | fresh | trained

    def retire(self, table: DocidTable, ids: Removal) -> DocidTable:
        return self._without(table, ids).table(self.settings.codes)

    def _without(self, table: DocidTable, gone: Removal) -> PassageDocids:
        words = passage_words(self, gone.passages, gone.pairs)
        return PassageDocids.of(table).without(gone, words)


def _passage_encoder(params: Params) -> Params:
    return params[_PASSAGE_ENCODER if _PASSAGE_ENCODER in params else "encoder"]


MODELS["pag"] = PagModel
