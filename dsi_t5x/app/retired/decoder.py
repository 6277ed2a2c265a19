"""Searches stored indexes of pag that have its retired decoder.

That reads a docid's codes so far, and shifts the query's vector for the next.
"""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int, PyTree

from dsi_t5x.app.pag.model import PagModel
from dsi_t5x.app.pag.network import EncodedQuery, PagNetwork, Words
from dsi_t5x.app.pag.packing import unpack
from dsi_t5x.decoding.beam_search import Level, Scorer
from dsi_t5x.docids.trie import Trie
from dsi_t5x.nn.layers import Dense, KeysValues, RMSNorm, vector
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.t5_stacks import DecoderStack, PaddingBias, padding_bias
from dsi_t5x.settings import T5Config

Memory = tuple[list[KeysValues], PaddingBias]
Vectors = Float[Array, "batch beams dim"]
Gains = Float[Array, "batch beams width"]

_SHIFT_SCALE = 10.0


class PrefixDecoder(nn.Module):
    config: T5Config
    state_dim: int
    dim: int

    def setup(self) -> None:
        width = self.config.emb_dim
        self.states_norm = RMSNorm()
        self.states_in = Dense(self.state_dim, width, ("mlp", "embed"))
        self.row_in = Dense(self.dim, width, ("mlp", "embed"))
        self.stack = DecoderStack(self.config)
        self.shift_out = Dense(width, self.dim, ("embed", "mlp"))
        self.gates = vector("gates", self.dim, "mlp", 1)

    def start(
        self,
        states: Float[Array, "batch inputs state_dim"],
        tokens: Int[Array, "batch inputs"],
        depth: int,
    ) -> tuple[Memory, list[KeysValues]]:
        layers = self.stack.memorise(self.states_in(self.states_norm(states)))
        return (layers, padding_bias(tokens)), self.stack.empty_cache(len(tokens), depth)

    def __call__(
        self, memory: Memory, rows: Vectors, level: Level, cache: list[KeysValues]
    ) -> tuple[Vectors, list[KeysValues]]:
        """`rows` are those of each beam's last code."""
        x = self.row_in((rows * self.dim**0.5).astype(self.config.dtype))
        hidden, cache = self.stack.step(x, *memory, cache, level)
        return _SHIFT_SCALE * (self.gates - 1) * self.shift_out(hidden), cache


class DecodingNetwork(PagNetwork):
    config: T5Config
    """The decoder's sizes. With no layers, there is no decoder."""

    @nn.compact
    def __call__(self, inputs: Int[Array, "batch inputs"], _: object) -> EncodedQuery:
        query = self.read(inputs, inputs)
        if self.config.num_decoder_layers:
            sizes = query.states.shape[-1], query.vector.shape[-1]
            decoder = PrefixDecoder(self.config, *sizes, name="decoder")
            memory, cache = decoder.start(query.states, inputs, 1)
            decoder(memory, query.vector[:, None], 0, cache)
        return query


class DecodingPag(PagModel):
    def network(self, trie: Trie) -> DecodingNetwork:
        own = self.settings
        return DecodingNetwork(own.encoder, own.codes, own.network.dtype, own.network)

    def _scorer_for(
        self, query: EncodedQuery, params: Params, trie: Trie, tokens: Array, words: Words
    ) -> Scorer:
        scorer = super()._scorer_for(query, params, trie, tokens, words)
        return self._with_decoder(scorer, query, params, trie, tokens)

    def _with_decoder(
        self, scorer: Scorer, query: EncodedQuery, params: Params, trie: Trie, tokens: Array
    ) -> Scorer:
        """Adds to each child's score the product of the decoder's shift with its codes' rows."""
        if not (config := self.settings.network).num_decoder_layers:
            return scorer
        books = self.network(trie).bind({"params": params}).codebooks()
        decoder = PrefixDecoder(config, query.states.shape[-1], books.shape[-1])
        bound = lambda: decoder.bind({"params": params["decoder"]})
        memory, cache = bound().start(query.states, tokens, trie.depth)
        (positions, size, _), branching = books.shape, trie.extras["fit"][1]

        def codes(nodes: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
            return trie.extras["code_of_token"][trie.tokens(nodes)]

        def of_next(shifts: Vectors, children: Array, level: Level) -> Gains:
            chosen = jnp.take_along_axis(shifts @ books[level].T, codes(children), -1, mode="clip")
            return chosen * (level < branching)

        def of_rest(shifts: Vectors, children: Array, level: Level) -> Gains:
            own = unpack(trie.extras["codes"][trie.documents(children[..., 0])], size, positions)
            logits = jnp.einsum("bnd,psd->bnps", shifts, books)
            chosen = jnp.take_along_axis(logits, own[..., None], axis=-1)[..., 0]
            rest = (chosen * (jnp.arange(positions) >= branching)).sum(axis=-1, keepdims=True)
            return jnp.broadcast_to(rest, children.shape)

        def score(
            nodes: Array, children: Array, level: Level, cache: PyTree
        ) -> tuple[Gains, PyTree]:
            gains, _ = scorer.score_children(nodes, children, level, ())
            rows = books[level - 1, codes(nodes)] * ((level > 0) & (level <= branching))
            shifts, cache = bound()(memory, rows, level, cache)
            step = shifts, jnp.broadcast_to(children, gains.shape), level
            if isinstance(level, int):
                return gains + of_next(*step), cache
            return gains + jax.lax.cond(level == trie.depth - 1, of_rest, of_next, *step), cache

        return Scorer(trie, score, cache)
