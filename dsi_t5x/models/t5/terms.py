"""The T5 that generates a few of a passage's words, in any order: its loss, search and growth."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from dsi_t5x.decoding.beam_search import Scorer
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.term_docids import TermArrays, TermDocids, commonest_spellings
from dsi_t5x.docids.trie import Trie
from dsi_t5x.docids.word_sets import ASKED, ROW_SHIFT, STRENGTH_BITS, STRONGEST, inverse_frequency
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Batch, Model, shapes
from dsi_t5x.models.growth import Addition, NewCorpus, Removal
from dsi_t5x.models.passages import Pairs, TokenizedCorpus
from dsi_t5x.models.t5.model import T5Model
from dsi_t5x.models.t5.term_head import TermT5
from dsi_t5x.models.t5.term_scoring import TINY, Generated, WordDecoder
from dsi_t5x.nn.params import Params, Tensors
from dsi_t5x.nn.t5_stacks import padding_bias

_HEAD = ("pointer", "salience", "gate", "scales", "score_scales")
_SCORE_SCALE = 1.5


class TermsModel(T5Model):
    features = ("is_document", "words", "positions")
    warm_starts = True
    own_docids = "terms"

    def __post_init__(self) -> None:
        tasks = self.settings.tasks
        if tasks.writes_text or not self.settings.decoding.constrained:
            raise DsiError("terms generates nothing but a passage's words; use --recipe paper")
        if tasks.document_prompt != tasks.query_prompt or not self.settings.sets.size:
            raise DsiError(
                "terms needs one prompt for documents and queries, and a Sets.size above 0"
            )
        super().__post_init__()

    def network(self, trie: Trie) -> TermT5:  # type: ignore[override]
        return TermT5(self.settings.network)

    def frozen(self) -> set[str]:
        """Words that training never met must keep their likeness to those that it did."""
        return {"token_embedder", "logits_dense"}

    def generate(self, params: Params, trie: Trie, batch: Batch) -> Generated:
        decoder = self._decoder(params, trie, batch, self.training_key)
        return decoder.generate(self.settings.terms, self.settings.decoding.beam_size or 16)

    def spelt(
        self, beams: Generated, table: DocidTable, rows: Sequence[int]
    ) -> list[dict[str, Any]]:
        """One query's docids, best first, each with the documents among `rows` that hold it."""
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
        queries = jnp.arange(len(scores))[:, None, None]
        return Scorer(trie, lambda _, rows, *__: (scores[queries, trie.documents(rows)], ()), ())

    def log_probs(self, params: Params, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
        return self._log_probs(params, trie, batch, self.training_key)[0]

    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        """The cross-entropy of the words, and that of the passage by the first word's evidence."""
        of_words, of_passage = self._log_probs(params, trie, batch, key)
        how = self.settings.terms
        return -(of_words / how.length + how.ranking_weight * of_passage).mean()

    def _log_probs(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> tuple[Float[Array, " batch"], Float[Array, " batch"]]:
        """The targets are the words that the input and the set share, and then the set's best.

        Each step is taught all the words that may come next, and is then fed one of them.
        """
        # A set holds the words of its training queries, which would give their answers away.
        decoder, how = self._decoder(params, trie, batch, key, asked_weight=0), self.settings.terms
        rows = self.docids(batch)[:, 0] - 1
        entries = decoder.terms.by_row[rows]
        places, strengths = entries >> ROW_SHIFT, (entries & STRONGEST) / STRONGEST
        weights = strengths * inverse_frequency(decoder.sets.counts[places], decoder.sets.totals[0])
        weights *= entries >> STRENGTH_BITS & ASKED != ASKED
        is_shared = (places[..., None] == decoder.query.places[:, None]).any(axis=-1)

        targets, fed = [], [jnp.zeros(len(rows), int)]
        for step in range(how.length):
            shared, novel = (_normalised(w) for w in (weights * is_shared, weights**4 * ~is_shared))
            targets.append(
                _normalised((1 - how.novel_share) * shared + (how.novel_share + 1e-6) * novel)
            )
            noise = (
                0
                if key is None
                else jax.random.gumbel(jax.random.fold_in(key, step), weights.shape)
            )
            chosen = jnp.argmax(jnp.log(targets[-1]) + noise, axis=1, keepdims=True)
            fed.append(jnp.take_along_axis(places, chosen, axis=1)[:, 0])
            weights *= jnp.arange(weights.shape[1]) != chosen

        words = jnp.stack(fed[:-1], axis=1)
        network = decoder.network.bind(
            {"params": params},
            rngs=None if key is None else {"dropout": jax.random.fold_in(key, how.length)},
        )
        rate = 0.0 if key is None else self.settings.network.dropout_rate
        inputs = network.word_rows(decoder.terms.spellings[words])
        hidden = network.decoder(inputs, decoder.encoded, padding_bias(decoder.tokens), rate)
        next_word = decoder.next_word(hidden, words[:, None] * np.tri(how.length, dtype=np.int32))
        log_chances = jnp.log(decoder.chances(next_word, places) + 1e-9)
        of_words = (jnp.stack(targets, axis=1) * log_chances).sum(axis=(1, 2))

        scores = decoder.first_scores(*decoder.likeliest(next_word, how.words))
        of_passages = jax.nn.log_softmax(_SCORE_SCALE * params["score_scales"][0] * scores)
        return of_words, of_passages[jnp.arange(len(rows)), rows]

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
            asked_weight = self.settings.terms.asked_weight if key is None else 0
        return WordDecoder.read(
            self.network(trie), params, trie, batch, len(prompt), asked_weight, key
        )

    def first_weights(self, pretrained: Tensors, table: DocidTable, seed: int) -> Params:
        sizes = shapes(self, table.trie)
        head = {name: np.ones(sizes[name].shape, np.float32) for name in _HEAD}
        return Model.first_weights(self, pretrained and head | dict(pretrained), table, seed)

    # Growth. No weight belongs to a passage or a word.

    def passages(self, corpus: TokenizedCorpus) -> TokenizedCorpus:
        return corpus.cut(self.settings.terms.passage_length, self.tokenizer)

    def begin(self, new: NewCorpus) -> tuple[DocidTable, Callable[[], Params]]:
        table = self._table(TermDocids(), new.passages, new.pairs)
        return table, lambda: self.first_weights(new.pretrained(), table, new.seed)

    def grow(self, params: Params, addition: Addition) -> tuple[DocidTable, Params]:
        old = self._without(addition.old_table, addition.leaving)
        return self._table(old, addition.new, addition.pairs), params

    def retire(self, table: DocidTable, ids: Removal) -> DocidTable:
        return self._without(table, ids).table(self.settings.sets.size, self.tokenizer.decode)

    def _without(self, table: DocidTable, gone: Removal) -> TermDocids:
        words = gone.passages.words(gone.pairs, self.tokenizer, self.settings.sets.language)
        return TermDocids.of(table).without(gone, words)

    def _table(self, old: TermDocids, new: TokenizedCorpus, pairs: Pairs) -> DocidTable:
        sets, ids = self.settings.sets, [document.id for document in new.documents]
        asked = (text for own in new.queries(pairs, self.tokenizer).values() for text in own)
        written = commonest_spellings([*(d.content for d in new.documents), *asked], sets.language)
        spell = lambda words: self.tokenizer.encode(written.get(word, "") for word in words)
        passages = new.words(pairs, self.tokenizer, sets.language)
        docids = old.with_passages(ids, new.spans, passages, sets.size, spell)
        return docids.table(sets.size, self.tokenizer.decode)


def _normalised(weights: Float[Array, "batch size"]) -> Float[Array, "batch size"]:
    return weights / (weights.sum(axis=1, keepdims=True) + TINY)
