"""From the words that a T5 generates for a query to a score for each passage."""

import dataclasses
import functools
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from dsi_t5x.decoding.beam_search import Level
from dsi_t5x.docids.trie import Trie
from dsi_t5x.methods.terms.docids import TermArrays
from dsi_t5x.methods.terms.head import NextWord, QueryWords, TermT5
from dsi_t5x.methods.terms.settings import Terms
from dsi_t5x.methods.terms.word_search import Holds, LogProbs, word_search
from dsi_t5x.methods.word_sets.postings import (
    ANYWHERE,
    ASKED,
    ROW_SHIFT,
    SENTENCES,
    STRENGTH_BITS,
    WordSets,
    inverse_frequency,
    places_in,
)
from dsi_t5x.methods.word_sets.set_scores import set_scores
from dsi_t5x.models.base import Batch
from dsi_t5x.nn.devices import top_k
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.t5_stacks import padding_bias

Places = Int[Array, "batch candidates"]
Scores = Float[Array, "batch rows"]

_FIRST_WORD_POWER = 0.25
_WRITTEN_AT_FIRST = 0.25
"""What a word that the query lacks counts for beside one that it has, before training."""
TINY = 1e-20
# Indexed by `arange`, a batch's axis would be gathered from all devices. Under `vmap` it is not.
_added = jax.vmap(lambda row, places, values: row.at[places].add(values))
_multiplied = jax.vmap(lambda row, places, values: row.at[places].multiply(values))


class Generated(NamedTuple):
    scores: Scores
    docids: Int[Array, "batch beams length"]
    """The last beams' words, by their places in the vocabulary."""
    log_probs: Float[Array, "batch beams"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class WordDecoder:
    """A network that has read a batch of queries, beside a corpus's words."""

    network: TermT5
    params: Params
    sets: WordSets
    terms: TermArrays
    asked_weight: float
    query: QueryWords
    tokens: Int[Array, "batch inputs"]
    encoded: Float[Array, "batch inputs dim"]

    @classmethod
    def read(
        cls,
        network: TermT5,
        params: Params,
        trie: Trie,
        batch: Batch,
        prompt_length: int,
        asked_weight: float,
        key: Array | None = None,
    ) -> Self:
        sets, terms = WordSets.of(trie.extras), TermArrays.of(trie.extras)
        tokens, words, positions = (
            jnp.asarray(batch[name]) for name in ("encoder_input_tokens", "words", "positions")
        )
        places = places_in(sets.words, words)
        places *= sets.starts[places + 1] > sets.starts[places]
        rarities = inverse_frequency(sets.counts[places], sets.totals[0])
        bound = network.bind({"params": params}, rngs=None if key is None else {"dropout": key})
        rate = 0.0 if key is None else network.config.dropout_rate
        return cls(
            network=network,
            params=params,
            sets=sets,
            terms=terms,
            asked_weight=asked_weight,
            query=QueryWords(places, positions + prompt_length, rarities),
            tokens=tokens,
            encoded=bound.encode(tokens, rate),
        )

    @property
    def bound(self) -> TermT5:
        return self.network.bind({"params": self.params})

    def next_word(
        self, hidden: Float[Array, "batch n dim"], prefixes: Int[Array, "batch n _length"]
    ) -> NextWord:
        """`prefixes` has the places of the words so far, which are not copied again."""
        is_used = (self.query.places[:, None, :, None] == prefixes[:, :, None]).any(axis=-1)
        is_open = (self.query.places[:, None] > 0) & ~is_used
        counts = self.terms.first_counts.take(
            jnp.arange(self.network.config.vocab_size), mode="clip"
        )
        return self.bound.next_word(hidden, self.encoded, self.query, is_open, counts > 0)

    def chances(self, next_word: NextWord, places: Places) -> Float[Array, "batch n candidates"]:
        """The probability of each of these words, copied or written."""
        is_same = self.query.places[:, :, None] == places[:, None]
        first_tokens = self.terms.spellings[places, 0][:, None]
        written = jnp.take_along_axis(next_word.first_tokens, first_tokens, -1)
        return next_word.copied @ (is_same * 1.0) + written * self._shares(places)[:, None]

    def likeliest(
        self, first: NextWord, count: int
    ) -> tuple[Places, Float[Array, "batch candidates"]]:
        """The likeliest first words of the whole vocabulary, and their probabilities."""
        first, every = jax.tree.map(lambda a: a[:, :1], first), jnp.arange(len(self.sets.words))
        fixed = jax.lax.stop_gradient(first)
        chances = fixed.first_tokens[:, 0, self.terms.spellings[:, 0]] * self._shares(every)
        chances = _added(chances, self.query.places, fixed.copied[:, 0])
        best, places = top_k(chances, min(count, len(every)))
        places *= best > 0
        return places, self.chances(first, places)[:, 0] * (places > 0)

    def first_scores(self, places: Places, chances: Float[Array, "batch candidates"]) -> Scores:
        """A first word adds to the passages that hold it, by its rarity and its strength there."""
        is_copied = (places[..., None] == self.query.places[:, None]).any(axis=-1)
        weights = jnp.where(is_copied, 1, _WRITTEN_AT_FIRST * self.params["score_scales"][1])
        weights *= (chances + TINY) ** _FIRST_WORD_POWER
        weights *= inverse_frequency(self.sets.counts[places], self.sets.totals[0])
        sums = set_scores(len(self.terms.by_row), self.sets, places, weights)
        return sums[..., ANYWHERE] + self.asked_weight * sums[..., ASKED]

    def generate(self, how: Terms, num_beams: int) -> Generated:
        """Later words are among the likeliest first ones, in the passages that those favour.

        A filter has no say in which those are, since it would change the scores of what passes it.
        """
        batch, padding = len(self.tokens), padding_bias(self.tokens)
        memory = self.bound.decoder.memorise(self.encoded)

        def step(
            last: Array, prefixes: Array, level: Level, cache: PyTree
        ) -> tuple[NextWord, PyTree]:
            rows = self.bound.word_rows(self.terms.spellings[last])
            hidden, cache = self.bound.decoder.step(rows, memory, padding, cache, level)
            return self.next_word(hidden, prefixes), cache

        start = jnp.zeros((batch, 1), int)
        first, cache = step(
            start, start[..., None], 0, self.bound.decoder.empty_cache(batch, how.length)
        )
        places, chances = self.likeliest(first, how.candidate_words)
        scores = self.first_scores(places, chances)
        unpadded = jnp.where(jnp.arange(scores.shape[1]) < self.sets.totals[0], scores, -1)
        rows = top_k(unpadded, min(how.candidate_passages, scores.shape[1]))[1]

        def next_words(
            last: Array, prefix: Array, level: Level, cache: PyTree
        ) -> tuple[LogProbs, PyTree]:
            chosen = jnp.take_along_axis(places, last, axis=1)
            next_word, cache = step(chosen, places[:, None] * prefix, level, cache)
            return jnp.log(self.chances(next_word, places) + TINY), cache

        search = functools.partial(word_search, length=how.length, num_beams=num_beams)
        beams, evidence = search(
            jnp.log(chances + TINY), next_words, cache, self._holds(rows, places)
        )
        # Passages that no known query asks for, added ones among them, have fewer words to match.
        is_asked = (self.terms.by_row[rows] >> STRENGTH_BITS & ASKED == ASKED).any(axis=-1)
        factors = jnp.where(is_asked, 1, how.unasked_factor)
        scores = _multiplied(_added(scores, rows, how.evidence_weight * evidence), rows, factors)
        docids = jax.vmap(jnp.take)(places, jnp.maximum(beams.paths - 1, 0)) * (beams.paths > 0)
        return Generated(scores, docids, beams.scores)

    def _shares(self, places: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
        """Each word's share of its first token's probability."""
        total = self.terms.first_counts[self.terms.spellings[places, 0]]
        is_in_a_set = (self.sets.starts[places + 1] > self.sets.starts[places]) & (total > 0)
        return jnp.where(is_in_a_set, self.sets.counts[places] / jnp.maximum(total, 1), 0)

    def _holds(self, rows: Int[Array, "batch passages"], places: Places) -> Holds:
        """A word of the title, of several sentences or of a known query is in every sentence."""
        entries = self.terms.by_row[rows]
        origins = entries >> STRENGTH_BITS & ASKED
        everywhere = (origins == ANYWHERE) | ((origins == ASKED) & (self.asked_weight > 0))
        bits = (
            jnp.where(everywhere, 0b111_1110, 1 << origins)
            * (rows < self.sets.totals[0])[..., None]
        )
        is_word = (entries[..., None] >> ROW_SHIFT == places[:, None, None]) & (
            places[:, None, None] > 0
        )
        found = jnp.bitwise_or.reduce(bits[..., None] * is_word, axis=2)
        return found[:, :, None] >> jnp.array(SENTENCES)[:, None] & 1 == 1
