"""Searches stored indexes of the retired recipe `fast`, and removes their documents.

The network is a retrieval encoder, a small T5 decoder, and output rows for each trie node.
At a node, the decoder's state makes a `Probe`: a vector, and a weight for each input token. A child
scores the vector's product with its row, plus each token's weight times how strongly the token's
memory answers to the child's memory row.
"""

from typing import NamedTuple, NoReturn

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int

from dsi_t5x.decoding.beam_search import Scorer
from dsi_t5x.docids.table import RETIRED, DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Batch
from dsi_t5x.models.growth import GrowingModel
from dsi_t5x.nn.embedder import Embedder
from dsi_t5x.nn.layers import Dense, KeysValues, RMSNorm, Table, padded_rows, vector
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.t5_stacks import DecoderStack, PaddingBias, padding_bias
from dsi_t5x.nn.text_encoder import TextEncoder
from dsi_t5x.sections import NonNegative, Scope, Size, section
from dsi_t5x.settings import Encoder, T5Config

THRESHOLD = 1.0
"""A token's memory answers to a node by as much as their product exceeds this."""

_RESIDUAL_SCALE = 0.1


@section("fast", Scope.DATA)
class Fast:
    memory_dim: Size = 256
    memory_weight: NonNegative = 0.016


class _Query(NamedTuple):
    """What the decoder reads of the inputs: one copy a query, however many beams it has."""

    layers: list[KeysValues]
    padding: PaddingBias
    embedding: Float[Array, "batch pooled_dim"]
    features: Float[Array, "batch inputs dim"]
    token_memory: Float[Array, "batch inputs memory_dim"]
    token_weights: Float[Array, "batch inputs"]
    scale: Float[Array, ""]


class Probe(NamedTuple):
    vector: Float[Array, "batch beams pooled_dim"]
    token_weights: Float[Array, "batch beams inputs"]


class Cache(NamedTuple):
    layers: list[KeysValues]
    probe: Probe
    """The probe that scored each beam's own node."""


class FastNetwork(nn.Module):
    """The first `prompt_length` tokens of a query do not reach the token memory."""

    config: T5Config
    encoder_config: Encoder
    fast: Fast
    num_nodes: int
    prompt_length: int

    def setup(self) -> None:
        config, rows = self.config, padded_rows(self.num_nodes)
        self.encoder = encoder = TextEncoder(self.encoder_config, config.dtype)
        self.token_memory = Table(encoder.vocab_size, self.fast.memory_dim)
        self.token_weights = vector("token_weights", encoder.vocab_size, "vocab", 1)
        self.node_memory = Table(rows, self.fast.memory_dim)
        self.node_rows = Table(rows, encoder.pooled_dim)
        self.log_scales = vector("log_scales", 3, "stack")

        self.states_norm = RMSNorm()
        self.states_in = Dense(encoder.state_dim, config.emb_dim, ("mlp", "embed"))
        self.features_in = Dense(encoder.state_dim, config.emb_dim, ("mlp", "embed"))
        self.node_in = Dense(encoder.pooled_dim, config.emb_dim, ("mlp", "embed"))
        self.decoder = DecoderStack(config)
        self.vector_out = Dense(config.emb_dim, encoder.pooled_dim, ("embed", "mlp"))
        self.gates_out = Dense(config.emb_dim, config.emb_dim, ("embed", "mlp"))

    def __call__(self, inputs: Int[Array, "batch inputs"], _: object) -> Float[Array, "batch 1 1"]:
        """One step, which touches every parameter."""
        query, cache = self.start_decoding(inputs, 1)
        nodes = jnp.zeros((len(inputs), 1), int)
        return self.decode_step(query, nodes, nodes[..., None], 0, cache)[0]

    def start_decoding(
        self, tokens: Int[Array, "batch inputs"], max_length: int
    ) -> tuple[_Query, Cache]:
        """Encodes the inputs, and returns them with the cache of one beam at the root."""
        states, embedding = self.encoder(tokens)
        states = self.states_norm(states)

        scale, _, memory_scale = jnp.exp(self.log_scales)
        remembered = jnp.arange(tokens.shape[1]) >= self.prompt_length
        weights = self.token_weights[tokens] * (remembered & (tokens != 0))
        query = _Query(
            layers=self.decoder.memorise(self.states_in(states)),
            padding=padding_bias(tokens),
            embedding=embedding,
            features=nn.gelu(self.features_in(states)),
            token_memory=self.token_memory()[tokens],
            token_weights=weights * memory_scale * self.fast.memory_weight,
            scale=scale,
        )
        nothing = Probe(jnp.zeros_like(embedding[:, None]), jnp.zeros_like(weights[:, None]))
        return query, Cache(self.decoder.empty_cache(len(tokens), max_length), nothing)

    def decode_step(
        self,
        query: _Query,
        nodes: Int[Array, "batch beams"],
        children: Int[Array, "#batch beams width"],
        level: int | Int[Array, ""],
        cache: Cache,
    ) -> tuple[Float[Array, "batch beams width"], Cache]:
        """Each child's score less its parent's, so that a path sums to its last node's score."""
        x = self.node_in(self.node_rows()[nodes].astype(self.config.dtype))
        hidden, layers = self.decoder.step(x, query.layers, query.padding, cache.layers, level)
        residual = _RESIDUAL_SCALE * self.vector_out(hidden) * hidden.shape[-1] ** -0.5
        gates = jnp.einsum("bnd,bid->bni", self.gates_out(hidden), query.features)
        gates = gates.astype(jnp.float32) / hidden.shape[-1]
        probe = Probe(
            vector=(query.embedding[:, None] + residual) * query.scale,
            token_weights=query.token_weights[:, None] * jnp.exp(gates),
        )
        own = self._score(nodes[..., None], cache.probe, query)
        return self._score(children, probe, query) - own, Cache(layers, probe)

    def _score(
        self, nodes: Int[Array, "#batch beams width"], probe: Probe, query: _Query
    ) -> Float[Array, "batch beams width"]:
        """Reads only these nodes' rows, and reads them once if the whole batch shares them."""
        rows, memory_rows, axes = self.node_rows()[nodes], self.node_memory()[nodes], "bnwd"
        if len(nodes) == 1:
            rows, memory_rows, axes = rows[0], memory_rows[0], "nwd"
        by_vector = jnp.einsum(f"bnd,{axes}->bnw", probe.vector, rows) * rows.shape[-1] ** -0.5
        answers = jnp.einsum(f"bid,{axes}->bnwi", query.token_memory, memory_rows)
        return by_vector + jnp.sum(
            nn.relu(answers - THRESHOLD) * probe.token_weights[:, :, None], axis=-1
        )


class FastModel(GrowingModel):
    def network(self, trie: Trie) -> FastNetwork:
        s, prompt = self.settings, self.tokenizer.encode_prompt(self.settings.tasks.query_prompt)
        return FastNetwork(s.network, s.encoder, s[Fast], len(trie.token), len(prompt))

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        network, tokens = self.network(trie), jnp.asarray(batch["encoder_input_tokens"])
        query, cache = network.bind({"params": params}).start_decoding(tokens, trie.depth)
        step = lambda *step: network.bind({"params": params}).decode_step(query, *step)
        return Scorer(trie, step, cache)

    def loss(self, *arguments: object, **named: object) -> NoReturn:
        raise DsiError("the recipe fast is retired, and cannot train; use --recipe pag")

    log_probs = loss

    def embedder(self, params: Params, for_queries: bool) -> Embedder:
        tasks, encoder = self.settings.tasks, TextEncoder(self.settings.encoder)
        prompt = tasks.query_prompt if for_queries else tasks.document_prompt
        return Embedder(encoder, params["encoder"], self.tokenizer, prompt)

    def forget(self, params: Params, table: DocidTable) -> Params:
        wiped = {name: np.array(params[name]["embedding"]) for name in ("node_rows", "node_memory")}
        for rows in wiped.values():
            rows[table.leaves[[name == RETIRED for name in table.ids]]] = 0
        return params | {name: {"embedding": rows} for name, rows in wiped.items()}
