"""Either network as search and training see it: a scorer of the trie, and a loss."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from dsi_t5x.decoding.beam_search import Level, ScoreChildren, path_log_probs
from dsi_t5x.decoding.trees import FullTree, Tree
from dsi_t5x.docids.table import END
from dsi_t5x.docids.trie import ROOT, Trie
from dsi_t5x.model import fast, products
from dsi_t5x.model.fast import FastNetwork
from dsi_t5x.model.loss import Batch, cross_entropy, target_log_probs
from dsi_t5x.model.t5 import T5, Params
from dsi_t5x.model.t5_stacks import Position
from dsi_t5x.model.tokenizer import Tokenizer
from dsi_t5x.settings import Settings

Network = T5 | FastNetwork

_TRAINING_BEAMS = 16
_Stepped = tuple[Float[Array, "batch beams outputs"], PyTree]


class Scorer(NamedTuple):
    """The first three arguments of beam search."""

    tree: Tree
    score_children: ScoreChildren
    cache: PyTree


def create(settings: Settings, trie: Trie, tokenizer: Tokenizer) -> Network:
    if not settings.fast.enabled:
        return T5.create(settings, trie.num_tokens)
    nodes, prompt = len(trie.token), tokenizer.encode_prompt(settings.tasks.query_prompt)
    return FastNetwork(settings.network, settings.encoder, settings.fast, nodes, len(prompt))


def random_variables(network: nn.Module, key: PRNGKeyArray) -> PyTree:
    tokens = np.ones((1, 1), np.int32)
    return network.init(key, *([tokens] * (2 if isinstance(network, T5) else 1)))


def random_params(network: nn.Module, key: PRNGKeyArray) -> Params:
    return dict(random_variables(network, key)["params"])


def shapes(network: nn.Module) -> Params:
    return jax.eval_shape(lambda: random_params(network, jax.random.key(0)))


def frozen(network: Network) -> set[str]:
    """The top-level parameters that training leaves as they are."""
    parts = () if isinstance(network, T5) else network.fast.frozen
    return {name for part in parts for name in fast.PARTS[part]}


def loss(
    network: Network, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None = None
) -> Float[Array, ""]:
    """T5's cross-entropy over its vocabulary, or the fast network's over a beam's candidates."""
    if isinstance(network, T5):
        return cross_entropy(network, params, batch, key)
    still = frozen(network)
    params = {n: jax.lax.stop_gradient(p) if n in still else p for n, p in params.items()}
    return -log_probs(network, params, trie, batch).mean() / trie.depth


def log_probs(network: Network, params: Params, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
    """The log-probability of each example's targets."""
    if isinstance(network, T5):
        return jnp.sum(target_log_probs(network, params, batch) * batch["decoder_loss_weights"], -1)
    docids = jnp.maximum(batch["decoder_target_tokens"] - network.config.vocab_size, END)
    search = scorer(network, params, trie, jnp.asarray(batch["encoder_input_tokens"]))
    return path_log_probs(*search, trie.walk(docids), num_beams=_TRAINING_BEAMS).sum(axis=-1)


def scorer(
    network: Network,
    params: Params,
    trie: Trie,
    inputs: Int[Array, "batch inputs"],
    constrained: bool = True,
) -> Scorer:
    if isinstance(network, T5):
        return _t5_scorer(network, params, trie, inputs, constrained)
    reading, cache = network.bind({"params": params}).start_decoding(inputs, trie.depth)

    def score_children(
        nodes: Int[Array, "batch beams"],
        children: Int[Array, "#batch beams width"],
        level: Level,
        cache: PyTree,
    ) -> tuple[Float[Array, "batch beams width"], PyTree]:
        return network.bind({"params": params}).decode_step(nodes, children, level, reading, cache)

    return Scorer(trie, score_children, cache)


def _t5_scorer(
    network: T5, params: Params, trie: Trie, inputs: Int[Array, "batch inputs"], constrained: bool
) -> Scorer:
    memory, cache = network.bind({"params": params}).start_decoding(inputs, trie.depth)
    first_docid = network.config.vocab_size
    first_token = network.first_output - first_docid
    tree: Tree = trie
    if not constrained:
        width = network.num_docid_tokens - first_token
        tree = FullTree(first_token=first_token, width=width, depth=trie.depth)

    def step(nodes: Int[Array, "batch beams"], level: Position, cache: PyTree) -> _Stepped:
        # T5's decoder starts from the padding token.
        tokens = jnp.where(nodes == ROOT, 0, first_docid + tree.tokens(nodes))
        logits, cache = network.bind({"params": params}).decode_step(tokens, level, memory, cache)
        return jax.nn.log_softmax(logits), cache

    has_room = len(inputs) == 1 and tree.root_width < products.PANEL and tree.depth > 1
    advance = _with_two_levels_done(step, tree, cache) if has_room else step

    def score_children(
        nodes: Int[Array, "batch beams"],
        children: Int[Array, "#batch beams width"],
        level: Level,
        cache: PyTree,
    ) -> tuple[Float[Array, "batch beams width"], PyTree]:
        log_probs, cache = advance(nodes, level, cache)
        outputs = tree.tokens(children) - first_token
        return jnp.take_along_axis(log_probs, outputs, axis=-1, mode="clip"), cache

    return Scorer(tree, score_children, cache)


def _with_two_levels_done(
    step: Callable[..., _Stepped], tree: Tree, empty: PyTree
) -> Callable[..., _Stepped]:
    """Decodes the root and all its children in one pass, and then looks them up.

    A lone query's time goes to reading the weights, so this saves the time of a step.
    """
    known = jnp.append(ROOT, tree.children(jnp.array(ROOT), tree.root_width))
    done = step(known[None], None, empty)

    def look_up(nodes: Int[Array, "1 beams"], *_: object) -> _Stepped:
        places = jnp.argmax(nodes[0, :, None] == known, axis=-1)
        return jax.tree.map(lambda rows: rows[:, places], done)

    def advance(nodes: Int[Array, "1 beams"], level: Level, cache: PyTree) -> _Stepped:
        if isinstance(level, int):
            return look_up(nodes)
        return jax.lax.cond(level == 1, look_up, step, nodes, level, cache)

    return advance
