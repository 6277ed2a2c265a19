"""Searches stored indexes of the retired recipe `ripor`, and removes their documents.

It is pag with a memory of words in place of the sets.
Each code has a memory row, and a passage's *signature* is the sum of its codes' rows. Signatures
are nearly orthogonal. A word's row is the sum of the signatures of the passages that hold it, so
its product with a signature is about the word's strength in that passage.
"""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from dsi_t5x.app.pag.network import EncodedQuery, Words
from dsi_t5x.app.pag.packing import unpack
from dsi_t5x.app.pag.scoring import code_scorer
from dsi_t5x.app.retired.decoder import DecodingNetwork, DecodingPag
from dsi_t5x.decoding.beam_search import Scorer
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.methods.word_sets.reader import passage_words
from dsi_t5x.methods.word_sets.word_choice import Bags
from dsi_t5x.models.passages import Pairs, TokenizedCorpus
from dsi_t5x.nn.layers import Table
from dsi_t5x.nn.params import Params
from dsi_t5x.sections import Scope, Size, section

_HALVING_LOAD = 4.0
"""The mean square of a word's row at which the word counts half. One passage adds about 0.3."""
_DOUBT = 0.5
"""Added to the query's total weight, so that common words alone leave ranking to the encoder."""
_USUAL_WORDS = 128
"""Stands for BM25's average length, so that what a passage writes depends on no other."""
_BLOCK = 4_096


@section("ripor", Scope.DATA)
class Ripor:
    """The sizes of the memory. Words share its `word_rows` by their hashes."""

    word_rows: Size = 32_768
    dim: Size = 768


class RiporNetwork(DecodingNetwork):
    memory: Ripor

    def setup(self) -> None:
        super().setup()
        self.word_rows = Table(self.memory.word_rows, self.memory.dim)
        self.memory_rows = Table(self.code_rows.rows, self.memory.dim)

    def read(self, tokens: Int[Array, "batch inputs"], words: Words) -> EncodedQuery:
        """A row that holds many passages tells little and is noisy, so its word weighs less."""
        query, vectors = super().read(tokens, words), self.word_rows()[words % self.word_rows.rows]
        weights = (words > 0) / (1 + jnp.square(vectors).mean(axis=-1) / _HALVING_LOAD)
        shares = weights / (weights.sum(axis=1, keepdims=True) + _DOUBT)
        recalled = jnp.einsum("bw,bwd->bd", shares * query.word_factors, vectors)
        rows = self.memory_rows()[: self.codes.positions * self.codes.size]
        logits = recalled @ rows.T / (rows.shape[1] * math.sqrt(self.codes.positions))
        return query._replace(logits=query.logits + logits.reshape(query.logits.shape))


class RiporModel(DecodingPag):
    def network(self, trie: Trie) -> RiporNetwork:
        own, config = self.settings, self.settings.network
        return RiporNetwork(own.encoder, own.codes, config.dtype, config, own[Ripor])

    def _scorer_for(
        self, query: EncodedQuery, params: Params, trie: Trie, tokens: Array, words: Words
    ) -> Scorer:
        return self._with_decoder(code_scorer(trie, query.logits), query, params, trie, tokens)

    def unlearn(
        self, params: Params, table: DocidTable, gone: TokenizedCorpus, pairs: Pairs
    ) -> Params:
        """Takes these passages' signatures out of their words' rows."""
        from scipy import sparse  # Search does without it.

        sizes, passages = self.settings.codes, passage_words(self, gone, pairs)
        packs = table.extras["codes"][gone.rows_in(table)]
        rows = np.asarray(params["memory_rows"]["embedding"])
        memory = np.array(params["word_rows"]["embedding"])
        for start in range(0, len(packs), _BLOCK):
            codes = unpack(packs[start : start + _BLOCK], sizes.size, sizes.positions)
            total = sum(rows[position * sizes.size + own] for position, own in enumerate(codes.T))
            signatures = np.asarray(total) / math.sqrt(sizes.positions)
            signatures /= np.square(signatures).mean(axis=1, keepdims=True)
            bags = Bags.of(itertools.islice(passages, _BLOCK))
            used, places = np.unique(bags.words % len(memory), return_inverse=True)
            shape = len(used), len(signatures)
            strengths = sparse.csr_array((bags.strengths(_USUAL_WORDS), (places, bags.rows)), shape)
            memory[used] -= strengths @ signatures
        return params | {"word_rows": {"embedding": memory}}
