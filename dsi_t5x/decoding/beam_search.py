"""Batched beam search over a tree, as one loop on the device."""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from dsi_t5x.decoding.trees import Tree
from dsi_t5x.docids.trie import NONE, ROOT, Trie
from dsi_t5x.nn.devices import top_k

Result = TypeVar("Result")
Level = int | Int[Array, ""]
"""The root's is a plain 0, and so is known while tracing."""


class ScoreChildren(Protocol):
    """Scores the step from each beam's node to each of its children.

    Every array of `cache` starts with the axes `[batch, beams]`, and search keeps its rows in step
    with the beams. At level 0 there is one beam, and `children` has one row, which all queries
    share. What is returned for NONE is ignored.
    """

    def __call__(
        self,
        nodes: Int[Array, "batch beams"],
        children: Int[Array, "#batch beams width"],
        level: Level,
        cache: PyTree,
    ) -> tuple[Float[Array, "batch beams width"], PyTree]: ...


class Scorer(NamedTuple):
    """What a model hands to search: the tree to walk, its callback, and the cache at the root."""

    tree: Tree
    score_children: ScoreChildren
    cache: PyTree


class Beams(NamedTuple):
    """Each query's beams, best first. An unfilled one has node NONE and score -inf."""

    nodes: Int[Array, "batch beams"]
    scores: Float[Array, "batch beams"]
    paths: Int[Array, "batch beams depth"]
    """The nodes from the root's child to the leaf, then NONE."""


class Standing(NamedTuple):
    """How some paths fared at each level of a search. Once dropped, a path scores -inf."""

    scores: Float[Array, "batch paths depth"]
    ranks: Int[Array, "batch paths depth"]
    """From 1, among all the level's candidates."""
    kept: Bool[Array, "batch paths depth"]
    candidates: Int[Array, "batch 1 depth"]
    cutoffs: Float[Array, "batch 1 depth"]
    """The lowest score that the beam kept."""


class Held(NamedTuple):
    """Some paths at each level of a search that never dropped them."""

    scores: Float[Array, "batch paths depth"]
    log_probs: Float[Array, "batch paths depth"]
    """Under a softmax over all the level's candidates."""


class _State(NamedTuple):
    level: Level
    beams: Beams
    growing: Bool[Array, "batch beams"]
    cache: PyTree


class _Candidates(NamedTuple):
    """Every beam's children, and the beams that are finished."""

    nodes: Int[Array, "batch candidates"]
    scores: Float[Array, "batch candidates"]
    cache: PyTree


def beam_search(scorer: Scorer, *, batch: int, num_beams: int) -> Beams:
    """Finds the paths from root to leaf with the highest sums of scores.

    A beam that reaches a leaf keeps its place only while its score earns it, so short and long
    docids compete on equal terms. There is no length penalty.
    """
    return beam_search_with_cache(scorer, batch=batch, num_beams=num_beams)[0]


def beam_search_with_cache(scorer: Scorer, *, batch: int, num_beams: int) -> tuple[Beams, PyTree]:
    """Returns the beams, and the callback's cache for each."""
    tree = scorer.tree

    def step(width: int | None, state: _State) -> _State:
        candidates = _expand(scorer, state, width)
        return _keep_best(tree, state, candidates, candidates.scores, num_beams)

    def go_on(state: _State, width: int, stop: int) -> _State:
        is_open = lambda current: current.growing.any() & (current.level < stop)
        return jax.lax.while_loop(is_open, functools.partial(step, width), state)

    # The root is scored outside the loop: once a query, not once a beam, and at its own width.
    state = step(None, _start(scorer, batch))
    if isinstance(tree, Trie) and tree.tail_width:
        state = go_on(go_on(state, tree.width, tree.tail_level), tree.tail_width, tree.depth)
    elif tree.depth > 1:
        state = go_on(state, tree.width, tree.depth)
    return state.beams, state.cache


def hold_paths(scorer: Scorer, paths: Int[Array, "batch paths depth"], *, num_beams: int) -> Held:
    """Searches with `paths` held in the beam, to score them, or to train search as it will be run.

    The beam must have room for them. A docid that is shorter than the longest repeats its leaf.
    """

    def step(state: _State, held: Int[Array, "batch paths"]) -> tuple[_State, Held]:
        candidates = _expand(scorer, state)
        is_own = (candidates.nodes[:, None] == held[..., None]) & (held != NONE)[..., None]
        scores = jnp.where(is_own, candidates.scores[:, None], 0.0).sum(axis=-1)
        log_sums = jax.nn.logsumexp(candidates.scores, axis=-1, keepdims=True)
        priorities = jnp.where(is_own.any(1), jnp.inf, jax.lax.stop_gradient(candidates.scores))
        state = _keep_best(scorer.tree, state, candidates, priorities, num_beams)
        return state, Held(scores, scores - log_sums)

    return _by_level(step, scorer, paths)


def follow_paths(
    scorer: Scorer, paths: Int[Array, "batch paths depth"], *, num_beams: int
) -> Standing:
    """Searches as `beam_search` does, and watches `paths`. A short one repeats its leaf."""

    def step(state: _State, watched: Int[Array, "batch paths"]) -> tuple[_State, Standing]:
        candidates = _expand(scorer, state)
        state = _keep_best(scorer.tree, state, candidates, candidates.scores, num_beams)
        rivals, beams = candidates.scores[:, None], state.beams
        is_own = candidates.nodes[:, None] == watched[..., None]
        scores = jnp.where(is_own, rivals, -jnp.inf).max(axis=-1)
        return state, Standing(
            scores=scores,
            ranks=1 + (rivals > scores[..., None]).sum(axis=-1),
            kept=(beams.nodes[:, None] == watched[..., None]).any(axis=-1),
            candidates=(rivals > -jnp.inf).sum(axis=-1),
            cutoffs=jnp.where(beams.nodes == NONE, jnp.inf, beams.scores).min(-1, keepdims=True),
        )

    return _by_level(step, scorer, paths)


def _by_level(
    step: Callable[[_State, Array], tuple[_State, Result]],
    scorer: Scorer,
    paths: Int[Array, "batch paths depth"],
) -> Result:
    """Takes a step for each level of `paths`, and stacks the results along a last axis."""
    levels = jnp.moveaxis(paths, -1, 0)
    state, first = step(_start(scorer, len(paths)), levels[0])
    if scorer.tree.depth == 1:
        return jax.tree.map(lambda a: a[..., None], first)
    _, rest = jax.lax.scan(step, state, levels[1:])
    return jax.tree.map(lambda a, b: jnp.moveaxis(jnp.vstack([a[None], b]), 0, -1), first, rest)


def _start(scorer: Scorer, batch: int) -> _State:
    root = Beams(
        nodes=jnp.full((batch, 1), ROOT),
        scores=jnp.zeros((batch, 1)),
        paths=jnp.full((batch, 1, scorer.tree.depth), NONE),
    )
    return _State(0, root, jnp.ones((batch, 1), bool), scorer.cache)


def _expand(scorer: Scorer, state: _State, width: int | None = None) -> _Candidates:
    tree, score_children, _ = scorer
    at_root = isinstance(state.level, int) and state.level == 0
    old, width = state.beams, tree.root_width if at_root else width or tree.width
    parents = old.nodes[:1] if at_root else jnp.where(state.growing, old.nodes, NONE)
    children = tree.children(parents, width)
    gains, cache = score_children(old.nodes, children, state.level, state.cache)
    # A finished beam has no children, and stands in its own first slot.
    stays = ~state.growing[..., None] & (jnp.arange(width) == 0)
    nodes = jnp.where(stays, old.nodes[..., None], children)
    scores = old.scores[..., None] + jnp.where(stays, 0.0, gains)
    scores = jnp.where(nodes == NONE, -jnp.inf, scores)
    return _Candidates(nodes.reshape(len(nodes), -1), scores.reshape(len(nodes), -1), cache)


def _keep_best(
    tree: Tree,
    state: _State,
    candidates: _Candidates,
    priorities: Float[Array, "batch candidates"],
    count: int,
) -> _State:
    """Returns the next level's state, with the `count` candidates of highest priority as beams."""
    shortfall = max(0, count - priorities.shape[1])
    padded = jnp.pad(priorities, ((0, 0), (0, shortfall)), constant_values=-jnp.inf)
    best, picks = top_k(padded, count)
    filled = best > -jnp.inf
    picks = jnp.where(filled, picks, 0)
    nodes = jnp.where(filled, _take_beams(candidates.nodes, picks), NONE)
    scores = jnp.where(filled, _take_beams(candidates.scores, picks), -jnp.inf)

    parents = picks // (priorities.shape[1] // state.growing.shape[1])
    added = jnp.where(_take_beams(state.growing, parents), nodes, NONE)
    paths = _take_beams(state.beams.paths, parents).at[:, :, state.level].set(added)
    return _State(
        level=state.level + 1,
        beams=Beams(nodes, scores, jnp.where(filled[..., None], paths, NONE)),
        growing=filled & ~tree.is_leaf(nodes),
        cache=jax.tree.map(lambda rows: _take_beams(rows, parents), candidates.cache),
    )


def _take_beams(rows: Array, picks: Int[Array, "batch count"]) -> Array:
    """`rows[b, picks[b]]` for each query `b`."""
    return jax.vmap(operator.getitem)(rows, picks)
