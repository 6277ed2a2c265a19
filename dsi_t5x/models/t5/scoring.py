"""T5's decoder as a callback for beam search."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from dsi_t5x.decoding.beam_search import Level, Scorer
from dsi_t5x.decoding.trees import FullTree, Tree
from dsi_t5x.docids.trie import ROOT, Trie
from dsi_t5x.models.t5.network import DocidT5
from dsi_t5x.nn import matmul
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.t5_stacks import Position
from dsi_t5x.settings import Decoding

_Stepped = tuple[Float[Array, "batch beams outputs"], PyTree]


def t5_scorer(
    network: DocidT5, params: Params, trie: Trie, inputs: Int[Array, "batch inputs"], how: Decoding
) -> Scorer:
    memory, cache = network.bind({"params": params}).start_decoding(inputs, trie.depth)
    first_docid = network.config.vocab_size
    first_token = network.first_output - first_docid
    tree: Tree = trie
    if not how.constrained:
        width = network.num_docid_tokens - first_token
        tree = FullTree(first_token=first_token, width=width, depth=trie.depth)

    def step(nodes: Int[Array, "batch beams"], level: Position, cache: PyTree) -> _Stepped:
        # T5's decoder starts from the padding token.
        tokens = jnp.where(nodes == ROOT, 0, first_docid + tree.tokens(nodes))
        logits, cache = network.bind({"params": params}).decode_step(tokens, level, memory, cache)
        return jax.nn.log_softmax(logits), cache

    advance = with_two_levels_done(step, tree, cache, len(inputs))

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


def with_two_levels_done(
    step: Callable[..., _Stepped], tree: Tree, empty: PyTree, batch: int
) -> Callable[..., _Stepped]:
    """Decodes the root and all its children in one pass, and then looks them up.

    A lone query's time goes to reading the weights, so this saves the time of a step.
    """
    if batch > 1 or tree.root_width >= matmul.PANEL or tree.depth == 1:
        return step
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
