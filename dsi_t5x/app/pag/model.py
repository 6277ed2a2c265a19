"""The pag model. With `Architecture.name = 'ripor'`, a memory of words takes its sets' place.

Neither is its paper's model: the network is a pretrained retrieval encoder, by default with no
decoder, and the docids are computed from each passage's text.
"""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from dsi_t5x import console
from dsi_t5x.app.pag import word_memory
from dsi_t5x.app.pag.decoder import PrefixDecoder, with_decoder
from dsi_t5x.app.pag.docids import PassageDocids
from dsi_t5x.app.pag.network import PagNetwork
from dsi_t5x.app.pag.packing import unpack
from dsi_t5x.app.pag.scoring import code_scorer, pag_scorer, word_scores
from dsi_t5x.app.pag.start import EmbeddedPassages
from dsi_t5x.decoding.beam_search import Scorer, hold_paths
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.word_sets.words import stemmer
from dsi_t5x.models.base import Batch
from dsi_t5x.models.growth import Addition, GrowingModel, NewCorpus, Removal
from dsi_t5x.models.losses import TRAINING_BEAMS, level_losses
from dsi_t5x.models.passages import Pairs, TokenizedCorpus
from dsi_t5x.nn import text_encoder
from dsi_t5x.nn.embedder import Embedder
from dsi_t5x.nn.model_card import read_card
from dsi_t5x.nn.params import Params, Tensors
from dsi_t5x.nn.text_encoder import TextEncoder
from dsi_t5x.settings import Bindings

_PASSAGE_ENCODER = "passage_encoder"
"""Beside the network's weights, once `encoder` has been trained: the one that made the docids."""


class PagModel(GrowingModel):
    features = ("is_document", "words", "negatives", "margins")
    warm_starts = starts_from_corpus = True
    own_docids = "rq"

    def __post_init__(self) -> None:
        settings, tasks = self.settings, self.settings.tasks
        if tasks.writes_text or not settings.decoding.constrained:
            raise DsiError(
                "this network writes nothing but valid docids; for other indexing methods and "
                "for unconstrained decoding, use --recipe paper"
            )
        if settings.word_memory and settings.sets.size:
            raise DsiError("ripor has no sets; bind Sets.size = 0, or use --recipe pag")
        if bert := settings.encoder.bert:
            prompts = map(self.tokenizer.encode_prompt, (tasks.query_prompt, tasks.document_prompt))
            room = bert.max_position_embeddings - max(map(len, prompts)) - 2
            if max(tasks.query_length, tasks.document_length) > room:
                raise DsiError(
                    f"the encoder reads {room} tokens of text at most; lower Tasks.query_length "
                    "and Tasks.document_length"
                )
        if settings.sets.language is not None:
            stemmer(settings.sets.language)
        super().__post_init__()

    @property
    def reads_document_words(self) -> bool:  # type: ignore[override]
        """A set would find a document by its own words at once, and leave nothing to learn."""
        return not self.settings.sets.size

    def network(self, trie: Trie) -> PagNetwork:
        settings = self.settings
        return PagNetwork(settings.encoder, settings.codes, settings.network, settings.word_memory)

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        tokens, pag = jnp.asarray(batch["encoder_input_tokens"]), self.settings.pag
        network = self.network(trie).bind({"params": params})
        query = network.read(tokens, words := jnp.asarray(batch.get("words", 0 * tokens[:, :1])))
        if self.settings.word_memory:
            scorer = code_scorer(trie, query.logits)
        else:
            by_words = word_scores(self, trie, words, query)
            scorer = pag_scorer(trie, query.logits, by_words, pag.look_ahead)
        if not (config := self.settings.network).num_decoder_layers:
            return scorer
        books = network.codebooks()
        decoder = PrefixDecoder(config, query.states.shape[-1], books.shape[-1])
        return with_decoder(scorer, trie, decoder, params["decoder"], books, (query.states, tokens))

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
        return {"centre", "code_rows", _PASSAGE_ENCODER, *self.settings.pag.frozen}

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

    def begin(self, new: NewCorpus) -> tuple[DocidTable, Callable[[], Params]]:
        settings = self.settings
        tensors = {name.removeprefix("encoder/"): t for name, t in new.pretrained().items()}
        encoder = TextEncoder(settings.encoder).filled(tensors, str(settings.pretrained.weights))
        vectors = new.embed(self.embedder({"encoder": encoder}, for_queries=False))
        passages = EmbeddedPassages.of(self, encoder, new.passages, vectors, new.pairs)
        table, params = passages.start(encoder, new.seed)
        if settings.network.num_decoder_layers:
            params |= self.random_params(table.trie, new.seed, without=tuple(params))
        return table, lambda: params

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
        passages = EmbeddedPassages.of(self, encoder, corpus, vectors, addition.pairs)
        if not refits:
            return passages.after(old, params)
        table, fresh = passages.start(encoder, addition.seed)
        trained = {name: params[name] for name in ("encoder", "vector_out", "word_gates")}
        return table, params | fresh | trained

    def unlearn(
        self, params: Params, table: DocidTable, gone: TokenizedCorpus, pairs: Pairs
    ) -> Params:
        if not (self.settings.word_memory and gone.documents):
            return params
        codes = PassageDocids.of(table).unpacked(self.settings.codes, gone.rows_in(table))
        words = gone.words(pairs, self.tokenizer, self.settings.sets.language)
        return word_memory.memorised(params, codes, words, self.settings.codes.size, sign=-1)

    def retire(self, table: DocidTable, ids: Removal) -> DocidTable:
        return self._without(table, ids).table(self.settings.codes)

    def _without(self, table: DocidTable, gone: Removal) -> PassageDocids:
        words = gone.passages.words(gone.pairs, self.tokenizer, self.settings.sets.language)
        return PassageDocids.of(table).without(gone, words)


def _passage_encoder(params: Params) -> Params:
    return params[_PASSAGE_ENCODER if _PASSAGE_ENCODER in params else "encoder"]
