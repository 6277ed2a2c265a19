"""The pag model: its passages, docids, search and growth."""

import dataclasses
import operator
from collections.abc import Callable, Container, Sequence
from typing import Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from dsi_t5x import console
from dsi_t5x.decoding.beam_search import Scorer
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.docids.words import stemmer, words
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import QUERY_WORDS, Batch
from dsi_t5x.models.corpus import Addition, Beginning, Embeddings, TokenizedCorpus
from dsi_t5x.models.on_encoder import PASSAGE_ENCODER, ModelOnEncoder, passage_encoder
from dsi_t5x.models.pag.decoder import PrefixDecoder, with_decoder
from dsi_t5x.models.pag.network import PagNetwork, Reading, Words
from dsi_t5x.models.pag.packing import unpack
from dsi_t5x.models.pag.scoring import pag_scorer, word_scores
from dsi_t5x.models.pag.start import Passages
from dsi_t5x.models.pag.table import Docids
from dsi_t5x.models.pretrained import hub_model
from dsi_t5x.models.ranking import level_losses
from dsi_t5x.nn.batching import Features
from dsi_t5x.nn.layers import padded_rows
from dsi_t5x.nn.params import Params
from dsi_t5x.store.stored_index import StoredIndex

_NARROWEST_BEAM, _WIDEST_BEAM, _NODES_A_BEAM = 256, 1_024, 256


class PagModel(ModelOnEncoder):
    features = ("is_document", "words", "negatives", "margins")
    unused_settings = ("clustering", "fast")
    own_docids = "rq"
    beams_at_once = 4_096

    def require_fit(self) -> None:
        super().require_fit()
        if (language := self.settings.sets.language) is not None:
            stemmer(language)

    def require_suited(self, stored: StoredIndex) -> None:
        ours, theirs = self.settings, stored.manifest.settings
        same = ["architecture", "codes", "sets", "ripor", "encoder"]
        same += ["pretrained"] * bool(hub_model(ours))
        layers = {settings.network.num_decoder_layers for settings in (ours, theirs)}
        if len(layers) > 1 or any(getattr(ours, name) != getattr(theirs, name) for name in same):
            raise DsiError(
                f"{stored.location} holds no docids for these settings; prepare it with the run's "
                "recipe, model, decoder, Codes, Sets and Ripor"
            )
        super().require_suited(stored)

    def network(self, trie: Trie) -> PagNetwork:
        return PagNetwork(self.settings.encoder, self.settings.codes, self.settings.network)

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        asked, reading = self.read(params, trie, batch)
        scorer, config = self.plain_scorer(trie, asked, reading), self.settings.network
        if not config.num_decoder_layers:
            return scorer
        books = self.network(trie).bind({"params": params}).codebooks()
        decoder = PrefixDecoder(config, reading.states.shape[-1], books.shape[-1])
        inputs = reading.states, jnp.asarray(batch["encoder_input_tokens"])
        return with_decoder(scorer, trie, decoder, params["decoder"], books, inputs)

    def plain_scorer(self, trie: Trie, asked: Words, reading: Reading) -> Scorer:
        """A document's text comes with no `words`, so the codes alone have to find it."""
        by_words = word_scores(trie, asked, reading, self.settings.pag)
        return pag_scorer(trie, reading.logits, by_words, self.settings.pag.look_ahead)

    def read(self, params: Params, trie: Trie, batch: Batch) -> tuple[Words, Reading]:
        asked = jnp.asarray(batch.get("words", 0 * batch["encoder_input_tokens"][:, :1]))
        return asked, self.network(trie).bind({"params": params}).read(batch, asked)

    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        scorer = self.for_training().scorer(params, trie, batch)
        losses = level_losses(scorer, trie, batch, self.settings.network.vocab_size)
        return losses.total(self.settings.ranking)

    def for_training(self) -> Self:
        """A set holds the words of its training queries, which would give their answers away."""
        return self.changed("pag", asked_weight=0.0)

    def quantisation_errors(
        self,
        params: Params,
        table: DocidTable,
        texts: Sequence[str],
        rows: Sequence[int],
        embed: Callable[[], Embeddings],
    ) -> Float[np.ndarray, " texts"]:
        codes, network = self.settings.codes, self.network(table.trie).bind({"params": params})
        books, own = np.asarray(network.codebooks()), table.extras["codes"][list(rows)]
        kept = sum(map(operator.getitem, books, unpack(own, codes.size, codes.positions).T))
        distinct, places = np.unique(np.array(texts, object), return_inverse=True)
        queries = self.embedder(params["encoder"], True).embed(distinct.tolist())[places]
        lost = embed() - params["centre"] - kept
        return np.asarray((network.query_vector(queries) * lost).sum(axis=1))

    def query_features(self, texts: Sequence[str]) -> Features:
        rows = np.zeros((len(texts), QUERY_WORDS), np.int32)
        for row, text in zip(rows, texts, strict=True):
            distinct = list(dict.fromkeys(words(text, self.settings.sets.language)))[:QUERY_WORDS]
            row[: len(distinct)] = distinct
        return {"words": rows}

    def usual_beam(self, nodes: int) -> int:
        """It doubles as the nodes pass a power of 2, which `with_room` never makes them do."""
        width = (1 << (nodes - 1).bit_length()) // _NODES_A_BEAM
        return min(max(_NARROWEST_BEAM, width), _WIDEST_BEAM)

    def with_room(self, trie: Trie) -> Trie:
        """Each size is rounded up by a quarter at most."""

        def length(size: int) -> int:
            return size + -size % max(padded_rows(1), 1 << max(0, size.bit_length() - 3))

        padded, size = trie.padded(length), self.settings.codes.size
        return dataclasses.replace(padded, root_width=size, width=size, num_tokens=size + 2)

    def known_words(self, trie: Trie) -> np.ndarray | None:
        return np.asarray(trie.extras["words"]) if self.settings.sets.size else None

    def frozen(self) -> set[str]:
        """The rows are also the codebooks, by which added documents get their codes."""
        return {"centre", "code_rows", PASSAGE_ENCODER, *self.settings.pag.frozen}

    def passages(self, corpus: TokenizedCorpus) -> TokenizedCorpus:
        prompt = self.tokenizer.encode_prompt(self.settings.tasks.document_prompt)
        return corpus.cut(self.settings.encoder.max_length - len(prompt) - 1, self.tokenizer)

    def begin(self, beginning: Beginning) -> tuple[DocidTable, Callable[[], Params]]:
        encoder = self.encoder_params(beginning.pretrained())
        passages = Passages.of(self, encoder, beginning.corpus, beginning.embed(), beginning.pairs)
        docids, params = self.start(passages, encoder, beginning.seed)
        table = docids.table(self.settings.codes)
        if self.settings.network.num_decoder_layers:
            params |= self.random_params(table.trie, beginning.seed, without=tuple(params))
        return table, lambda: params

    def start(self, passages: Passages, encoder: Params, seed: int) -> tuple[Docids, Params]:
        return passages.start(encoder, seed)

    def taken_in(self, passages: Passages, docids: Docids, params: Params) -> Params:
        """The weights for passages that have the last of these docids. Here they need none."""
        return params

    def weights_for_run(self, stored: StoredIndex, seed: int) -> Params:
        if not hub_model(self.settings):
            return super().weights_for_run(stored, seed)
        return {name: own for name, own in stored.read_weights().items() if name != PASSAGE_ENCODER}

    def after_training(self, start: Callable[[], Params], trained: Params) -> Params:
        """Passages that a trained encoder embedded would outscore those that are there already."""
        if "encoder" in self.frozen():
            return trained
        return trained | {PASSAGE_ENCODER: passage_encoder(start())}

    def grow(self, params: Params, addition: Addition) -> tuple[DocidTable, Params]:
        """New passages are quantised like the old. Once the corpus has doubled, all start anew."""
        new, encoder = addition.new, passage_encoder(params)
        old = Docids.of(addition.old_table).without(addition.leaving)
        if refits := len(old.ids) + len(new.documents) >= 2 * old.fitted_on:
            console.note("The corpus has doubled, so every document is getting new docids.")
        corpus = addition.corpus if refits else new
        embeddings = self.embed_passages(params, corpus)
        passages = Passages.of(self, encoder, corpus, embeddings, addition.pairs)
        if not refits:
            docids = passages.after(old, params)
            return docids.table(self.settings.codes), self.taken_in(passages, docids, params)
        docids, fresh = self.start(passages, encoder, addition.seed)
        trained = {name: params[name] for name in ("encoder", "vector_out", "word_gates")}
        return docids.table(self.settings.codes), params | fresh | trained

    def retire(self, table: DocidTable, ids: Container[str]) -> DocidTable:
        return Docids.of(table).without(ids).table(self.settings.codes)
