"""The T5 that generates a few of a passage's words, in any order: its loss, search and growth."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from dsi_t5x.decoding.beam_search import Scorer
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.terms.docids import Speller, TermArrays, TermDocids, commonest_spellings
from dsi_t5x.methods.terms.head import NextWord, TermT5
from dsi_t5x.methods.terms.scoring import Generated, WordDecoder
from dsi_t5x.methods.terms.settings import Terms
from dsi_t5x.methods.terms.targets import draw_targets
from dsi_t5x.methods.word_sets.postings import ROW_SHIFT
from dsi_t5x.methods.word_sets.reader import PointingReader, passage_words, rate_scopes
from dsi_t5x.methods.word_sets.word_choice import PassageWords
from dsi_t5x.methods.word_sets.words import Sets
from dsi_t5x.models.base import Batch, Model, acting, shapes
from dsi_t5x.models.choice import MODELS
from dsi_t5x.models.growth import Addition, NewCorpus, Removal
from dsi_t5x.models.losses import summarise
from dsi_t5x.models.passages import Pairs, TokenizedCorpus
from dsi_t5x.models.t5.model import T5Model
from dsi_t5x.nn.params import Params, Tensors
from dsi_t5x.nn.t5_stacks import padding_bias
from dsi_t5x.sections import Scopes, scopes_of
from dsi_t5x.settings import Settings, T5Config

_HEAD = ("pointer", "salience", "gate", "scales", "score_scales")
_SCORE_SCALE = 1.5


class TermsModel(T5Model):
    docid_kind = "terms"

    def __post_init__(self) -> None:
        tasks = self.settings.tasks
        if tasks.writes_text or not self.settings.decoding.constrained:
            raise DsiError("terms generates nothing but a passage's words; use --recipe paper")
        if tasks.document_prompt != tasks.query_prompt or not self.settings[Sets].size:
            raise DsiError(
                "terms needs one prompt for documents and queries, and a Sets.size above 0"
            )
        super().__post_init__()

    @classmethod
    def scopes(cls, settings: Settings, docids: str) -> Scopes:
        scopes = acting(settings, docids, scopes_of(T5Config, Sets, Terms)) | rate_scopes()
        del scopes["Decoding.sum_docids"]
        return scopes

    @functools.cached_property
    def reader(self) -> PointingReader:
        return PointingReader(self.settings, self.tokenizer)

    def network(self, trie: Trie) -> TermT5:  # type: ignore[override]
        return TermT5(self.settings.network)

    def frozen(self) -> set[str]:
        """Words that training never met must keep their likeness to those that it did."""
        return {"token_embedder", "logits_dense"}

    def generate(self, params: Params, trie: Trie, batch: Batch) -> Generated:
        decoder = self._decoder(params, trie, batch, self.training_key)
        return decoder.generate(self.settings[Terms], self.settings.decoding.beam_size or 16)

    def spelt(
        self, beams: Generated, table: DocidTable, rows: Sequence[int]
    ) -> list[dict[str, Any]]:
        """Spells one query's docids, best first, each with those of `rows` that hold it."""
        terms, found = TermArrays.of(table.extras), []
        sets = {row: set((terms.by_row[row] >> ROW_SHIFT).tolist()) for row in rows}
        for places, score in zip(beams.docids.tolist(), beams.log_probs.tolist(), strict=True):
            if score > -np.inf:
                words = map(self.tokenizer.decode, terms.spellings[places].tolist())
                ids = dict.fromkeys(table.ids[row] for row in rows if sets[row] >= set(places))
                found.append({"docid": " ".join(words), "score": score, "ids": list(ids)})
        return found

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        """The table's one level ranks the passages, by the evidence of the generated words."""
        scores = self.generate(params, trie, batch).scores
        return Scorer(trie, lambda _, rows, *__: (scores[:, trie.documents(rows[0])], ()), ())

    def log_probs(self, params: Params, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
        """Averages each step's log-probability over the words that may come next."""
        decoder = self._decoder(params, trie, batch, self.training_key, asked_weight=0)
        return self._teacher_forced(decoder, batch, self.training_key)[0]

    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        """Adds the words' cross-entropy to the passage's, by the first word's evidence."""
        # A set holds the words of its training queries, which would give their answers away.
        decoder = self._decoder(params, trie, batch, key, asked_weight=0)
        terms = self.settings[Terms]
        of_words, next_word = self._teacher_forced(decoder, batch, key)
        summarise("loss", -of_words, jnp.full(len(of_words), terms.length))
        loss, rows = -of_words.mean() / terms.length, self.docids(batch)[:, :1] - 1
        if not terms.ranking_weight:
            return loss
        scores = decoder.first_scores(*decoder.likeliest(next_word, terms.candidate_words))
        of_passages = jax.nn.log_softmax(_SCORE_SCALE * params["score_scales"][0] * scores)
        return loss - terms.ranking_weight * jnp.take_along_axis(of_passages, rows, axis=1).mean()

    def _teacher_forced(
        self, decoder: WordDecoder, batch: Batch, key: PRNGKeyArray | None
    ) -> tuple[Float[Array, " batch"], NextWord]:
        terms = self.settings[Terms]
        targets = draw_targets(decoder, self.docids(batch)[:, 0] - 1, terms, key)
        rngs = None if key is None else {"dropout": jax.random.fold_in(key, terms.length)}
        network = decoder.network.bind({"params": decoder.params}, rngs=rngs)
        rate = self.settings.network.dropout_rate * bool(rngs)
        inputs = network.word_rows(decoder.terms.spellings[targets.fed])
        hidden = network.decoder(inputs, decoder.encoded, padding_bias(decoder.tokens), rate)
        prefixes = targets.fed[:, None] * np.tri(terms.length, dtype=np.int32)
        next_word = decoder.next_word(hidden, prefixes)
        log_probs = jnp.log(decoder.chances(next_word, targets.words) + 1e-9)
        return (targets.shares * log_probs).sum(axis=(1, 2)), next_word

    def _decoder(
        self,
        params: Params,
        trie: Trie,
        batch: Batch,
        key: PRNGKeyArray | None,
        asked_weight: float | None = None,
    ) -> WordDecoder:
        prompt = self.tokenizer.encode_prompt(self.settings.tasks.query_prompt)
        if asked_weight is None:
            asked_weight = self.settings[Terms].asked_weight if key is None else 0
        return WordDecoder.read(
            self.network(trie), params, trie, batch, len(prompt), asked_weight, key
        )

    def first_weights(self, pretrained: Tensors, table: DocidTable, seed: int) -> Params:
        sizes = shapes(self, table.trie)
        head = {name: np.ones(sizes[name].shape, np.float32) for name in _HEAD}
        return Model.first_weights(self, pretrained and head | dict(pretrained), table, seed)

    # Growth. No weight belongs to a passage or a word.

    def passages(self, corpus: TokenizedCorpus) -> TokenizedCorpus:
        return corpus.cut(self.settings[Terms].passage_length, self.tokenizer)

    def begin(self, new: NewCorpus) -> tuple[DocidTable, Params]:
        return self._table(TermDocids(), new.passages, new.pairs()), {}

    def grow(self, params: Params, addition: Addition) -> tuple[DocidTable, Params]:
        old = self._without(addition.old_table, addition.leaving)
        return self._table(old, addition.new, addition.pairs), params

    def retire(self, table: DocidTable, ids: Removal) -> DocidTable:
        return self._without(table, ids).table(self.settings[Sets].size, self.tokenizer.decode)

    def _without(self, table: DocidTable, gone: Removal) -> TermDocids:
        """A stem that stays is spelt anew, since its spelling may be the removed text's own."""
        words = list(self._words(gone.passages, gone.pairs))
        docids = TermDocids.of(table).without(gone, words)
        if not (words and gone.kept_texts):
            return docids
        touched = [word for passage in words for word in passage.distinct()]
        return docids.respelt(touched, self._speller(gone.kept_texts))

    def _table(self, old: TermDocids, new: TokenizedCorpus, pairs: Pairs) -> DocidTable:
        size, ids = self.settings[Sets].size, [document.id for document in new.documents]
        asked = (text for texts in new.queries(pairs, self.tokenizer).values() for text in texts)
        spell = self._speller([*(document.content for document in new.documents), *asked])
        docids = old.with_passages(ids, new.spans, self._words(new, pairs), size, spell)
        return docids.table(size, self.tokenizer.decode)

    def _words(self, passages: TokenizedCorpus, pairs: Pairs) -> Iterator[PassageWords]:
        """Query words that count for nothing take no room in a set."""
        pairs = pairs if self.settings[Terms].asked_weight else []
        return passage_words(self, passages, pairs)

    def _speller(self, texts: Sequence[str]) -> Speller:
        written = commonest_spellings(texts, self.settings[Sets].language)
        return lambda words: self.tokenizer.encode(written.get(word, "") for word in words)


MODELS["terms"] = TermsModel
