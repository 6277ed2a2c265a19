"""Batched beam search over a tree, as one loop on the device."""

import operator
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from dsi_t5x.decoding.trees import Tree
from dsi_t5x.docids.trie import NONE, ROOT


class ScoreChildren(Protocol):
    """Scores the step from each beam's node to each of its children.

    Every array of `cache` starts with the axes `[batch, beams]`, and search keeps its rows in step
    with the beams. At level 0 there is one beam. What is returned for NONE is ignored.
    """

    def __call__(
        self,
        nodes: Int[Array, "batch beams"],
        children: Int[Array, "batch beams width"],
        level: Int[Array, ""],
        cache: PyTree,
    ) -> tuple[Float[Array, "batch beams width"], PyTree]: ...


class Beams(NamedTuple):
    """Each query's beams, best first. An unfilled one has node NONE and score -inf."""

    nodes: Int[Array, "batch beams"]
    scores: Float[Array, "batch beams"]
    paths: Int[Array, "batch beams depth"]
    """The nodes from the root's child to the leaf, then NONE."""


class _State(NamedTuple):
    level: Int[Array, ""]
    beams: Beams
    growing: Bool[Array, "batch beams"]
    cache: PyTree


def beam_search(
    tree: Tree, score_children: ScoreChildren, cache: PyTree, *, batch: int, num_beams: int
) -> Beams:
    """Finds the paths from root to leaf with the highest sums of scores.

    A beam that reaches a leaf keeps its place only while its score earns it, so short and long
    docids compete on equal terms. There is no length penalty.
    """

    def step(state: _State, width: int) -> _State:
        children = tree.children(jnp.where(state.growing, state.beams.nodes, NONE), width)
        gains, cache = score_children(state.beams.nodes, children, state.level, state.cache)
        parents, beams = _best_candidates(state, children, gains, num_beams)
        growing = (beams.nodes != NONE) & ~tree.is_leaf(beams.nodes)
        cache = jax.tree.map(lambda rows: _take_beams(rows, parents), cache)
        return _State(state.level + 1, beams, growing, cache)

    # The root is scored outside the loop: once a query, not once a beam, and at its own width.
    root = Beams(
        nodes=jnp.full((batch, 1), ROOT),
        scores=jnp.zeros((batch, 1)),
        paths=jnp.full((batch, 1, tree.depth), NONE),
    )
    state = step(_State(jnp.array(0), root, jnp.ones((batch, 1), bool), cache), tree.root_width)
    if tree.depth > 1:
        state = jax.lax.while_loop(
            lambda state: state.growing.any() & (state.level < tree.depth),
            lambda state: step(state, tree.width),
            state,
        )
    return state.beams


def _best_candidates(
    state: _State,
    children: Int[Array, "batch beams width"],
    gains: Float[Array, "batch beams width"],
    count: int,
) -> tuple[Int[Array, "batch count"], Beams]:
    """The best `count` among all children and all finished beams, and the beam each came from."""
    old = state.beams
    batch, _, width = children.shape
    # A finished beam has no children, and stands in its own first slot.
    stays = ~state.growing[..., None] & (jnp.arange(width) == 0)
    nodes = jnp.where(stays, old.nodes[..., None], children)
    scores = old.scores[..., None] + jnp.where(stays, 0.0, gains)
    scores = jnp.where(nodes == NONE, -jnp.inf, scores).reshape(batch, -1)

    shortfall = max(0, count - scores.shape[1])
    scores = jnp.pad(scores, ((0, 0), (0, shortfall)), constant_values=-jnp.inf)
    scores, picks = jax.lax.top_k(scores, count)
    filled = scores > -jnp.inf
    picks = jnp.where(filled, picks, 0)

    parents = picks // width
    nodes = jnp.where(filled, _take_beams(nodes.reshape(batch, -1), picks), NONE)
    added = _take_beams(children.reshape(batch, -1), picks)
    paths = _take_beams(old.paths, parents).at[:, :, state.level].set(added)
    return parents, Beams(nodes, scores, jnp.where(filled[..., None], paths, NONE))


def _take_beams(rows: Array, picks: Int[Array, "batch count"]) -> Array:
    """`rows[b, picks[b]]` for each query `b`."""
    return jax.vmap(operator.getitem)(rows, picks)
