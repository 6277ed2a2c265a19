"""The memory layer: for a word and a docid's prefix, a row of logits for the next token.

Each word predicts the docid by itself, with a softmax at each level. Its logits are its own row
plus that of the empty word, which so learns how likely each prefix is whatever the input.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree, UInt32

from dsi_t5x.decoding.beam_search import Level, Scorer
from dsi_t5x.docids.trie import END, ROOT, Trie
from dsi_t5x.nn.layers import padded_rows

BLOCK = 1_024
"""The table's second axis. A row is a run of weights that may begin anywhere in a block."""
EMPTY = 0
"""The word that pads an input's words."""
_HASHES = 4
"""A row is the sum of this many runs, so that two rows seldom share more than one."""
_USUAL_WIDTH = 128

Weights = Float[Array, "blocks block"]


def look_up(
    table: Weights, words: Int[Array, "..."], nodes: Int[Array, "..."], trie: Trie
) -> Float[Array, "... width"]:
    """Returns the row of each word at each node. Doubling the table by tiling changes none."""
    width = max(_USUAL_WIDTH, padded_rows(trie.num_tokens))
    keys = _mixed(_mixed(words.astype(jnp.uint32)) + nodes.astype(jnp.uint32))
    run = jnp.vectorize(
        lambda block, offset: jax.lax.dynamic_slice(table, (block, offset), (1, width))[0],
        signature="(),()->(width)",
    )
    runs = []
    for _ in range(_HASHES):
        block = _mixed(keys + 1)
        keys = _mixed(block)
        runs.append(run(block % len(table), keys % (BLOCK - _USUAL_WIDTH)))
    return sum(runs[1:], runs[0]) / _HASHES**0.5


def _mixed(keys: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """Scrambles the bits, as the last step of MurmurHash3 does."""
    keys = (keys ^ keys >> 16) * jnp.uint32(0x85EBCA6B)
    keys = (keys ^ keys >> 13) * jnp.uint32(0xC2B2AE35)
    return keys ^ keys >> 16


def next_token_log_probs(
    table: Weights, words: Int[Array, "batch words"], nodes: Int[Array, "batch nodes"], trie: Trie
) -> tuple[Float[Array, "batch nodes width"], Float[Array, "batch nodes words width"]]:
    """Returns the log-probabilities of the token after each node, given no word and given each."""
    prior = look_up(table, jnp.array(EMPTY), nodes, trie)
    rows = look_up(table, words[:, None, :], nodes[:, :, None], trie)
    logits = rows + jax.lax.stop_gradient(prior)[:, :, None]
    return jax.nn.log_softmax(prior), jax.nn.log_softmax(logits)


def cross_entropy(
    table: Weights, words: Int[Array, "batch words"], docids: Int[Array, "batch depth"], trie: Trie
) -> Float[Array, " batch"]:
    """Sums the cross-entropy of the docid over an example's words, and the empty word."""
    parents = jnp.pad(trie.walk(docids)[:, :-1], ((0, 0), (1, 0)), constant_values=ROOT)
    prior, by_word = next_token_log_probs(table, words, parents, trie)
    right = jax.nn.one_hot(docids, prior.shape[-1]) * (docids != END)[..., None]
    of_words = jnp.sum(by_word * right[:, :, None], axis=(1, 3))
    return -jnp.sum(prior * right, axis=(1, 2)) - jnp.sum(of_words * (words != EMPTY), axis=1)


def memory_scorer(
    table: Weights, words: Int[Array, "batch words"], gates: Float[Array, "batch words"], trie: Trie
) -> Scorer:
    """Scores a prefix by the gated sum over the words of `log(1 + P(prefix | word) / P(prefix))`.

    The 1 allows for a word that has nothing to do with the document. The root's score is taken
    off, and the cache holds the log of each word's ratio at each beam's parent, for every token.
    """

    def evidence(log_ratios: Float[Array, "batch beams words n"]) -> Float[Array, "batch beams n"]:
        return jnp.sum(jax.nn.softplus(log_ratios) * gates[:, None, :, None], axis=2)

    def score_children(
        nodes: Int[Array, "batch beams"],
        children: Int[Array, "#batch beams width"],
        level: Level,
        cache: PyTree,
    ) -> tuple[Float[Array, "batch beams width"], PyTree]:
        so_far = jnp.take_along_axis(cache, trie.tokens(nodes)[:, :, None, None], axis=-1)
        prior, by_word = next_token_log_probs(table, words, nodes, trie)
        log_ratios = so_far + by_word - prior[:, :, None]
        gains = evidence(log_ratios) - evidence(so_far)
        return jnp.take_along_axis(gains, trie.tokens(children), axis=-1), log_ratios

    return Scorer(trie, score_children, jnp.zeros((len(words), 1, words.shape[1], 1)))
