"""The nodes' logits as a callback for beam search."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from dsi_t5x.decoding.beam_search import Level, Scorer
from dsi_t5x.docids.trie import ROOT, Trie
from dsi_t5x.methods.warm.network import NodeT5
from dsi_t5x.models.t5.scoring import with_two_levels_done
from dsi_t5x.nn.t5 import EncodedInputs
from dsi_t5x.nn.t5_stacks import Position, padding_bias


class Reading(NamedTuple):
    """A network that is bound to its weights, its inputs, and the encoder's states of those."""

    network: NodeT5
    inputs: Int[Array, "batch inputs"]
    encoded: Float[Array, "batch inputs dim"]


def node_scorer(reading: Reading, trie: Trie) -> Scorer:
    """Scores a prefix by its last node's logit, so that all the beams' children compare.

    Search sums the steps, so each is a difference of logits.
    """
    network, inputs, encoded = reading
    state = network.state(inputs, encoded)
    attended = EncodedInputs(network.decoder.memorise(encoded), padding_bias(inputs))
    rows, empty = network.node_rows(), network.decoder.empty_cache(len(inputs), trie.depth)
    unbound, variables = network.unbind()

    def step(
        nodes: Int[Array, "batch beams"], level: Position, cache: PyTree
    ) -> tuple[Float[Array, "batch beams dim"], PyTree]:
        tokens = jnp.where(nodes == ROOT, 0, network.config.vocab_size + trie.tokens(nodes))
        return unbound.bind(variables).advance(tokens, level, attended, cache)

    advance = with_two_levels_done(step, trie, empty, len(inputs))

    def score_children(
        nodes: Int[Array, "batch beams"],
        children: Int[Array, "#batch beams width"],
        level: Level,
        cache: PyTree,
    ) -> tuple[Float[Array, "batch beams width"], PyTree]:
        at_parent, keys_values = cache
        decoded, keys_values = advance(nodes, level, keys_values)
        states = state[:, None] + decoded
        logits = jnp.sum(rows[children] * states[:, :, None], axis=-1)
        of_parent = jnp.sum(rows[nodes] * at_parent, axis=-1, keepdims=True)
        return logits - of_parent, (states, keys_values)

    return Scorer(trie, score_children, (jnp.zeros_like(state[:, None]), empty))
