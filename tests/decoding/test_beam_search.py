import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from dsi_t5x.decoding.beam_search import Scorer, beam_search
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import END, NONE, Trie
from tests.models.scores import path_log_probs

BATCH, STATES, TOKENS = 2, 101, 5


def prefix_free(docids):
    return [a for a in docids if not any(a != b and b[: len(a)] == a for b in docids)]


DOCIDS = st.lists(st.text("abcd", min_size=1, max_size=4), min_size=1, max_size=40, unique=True)


def toy_scorer(trie, gains):
    """The toy model's cache is a hash of the beam's prefix, so a misplaced row changes scores."""

    def score_children(nodes, children, level, state):
        state = (7 * state + trie.tokens(nodes)) % STATES
        queries = jnp.arange(BATCH)[:, None, None]
        return gains[queries, state[..., None], trie.tokens(children)], state

    return Scorer(trie, score_children, jnp.zeros((BATCH, 1), int))


@functools.partial(jax.jit, static_argnums=2)
def toy_search(trie, gains, num_beams):
    return beam_search(toy_scorer(trie, gains), batch=BATCH, num_beams=num_beams)


def toy_score(gains, tokens):
    state, total = 0, 0.0
    for token in tokens:
        total += gains[state, token]
        state = (7 * state + token) % STATES
    return total


def plain_beam_search(gains, docids, num_beams):
    beams = {()}
    for level in range(max(map(len, docids))):
        candidates = {docid[: level + 1] for docid in docids if docid[:level] in beams}
        beams = sorted(candidates, key=lambda prefix: -toy_score(gains, prefix))[:num_beams]
    return beams


@settings(max_examples=12)
@given(DOCIDS.map(prefix_free), st.integers(1, 4), st.integers(0, 2**16))
@example(["a"], 3, 0)
def test_search_agrees_with_plain_python_on_random_tries(docids, narrow, seed):
    table = DocidTable.from_docids(docids, docids)
    trie = Trie.build(table.tokens)
    paths = [tuple(row[row != END].tolist()) for row in table.tokens]
    gains = np.random.default_rng(seed).normal(size=(BATCH, STATES, TOKENS)).astype(np.float32)
    every_docid = [sorted(paths, key=lambda path: -toy_score(g, path)) for g in gains]
    narrow_beams = [plain_beam_search(g, paths, narrow) for g in gains]

    for num_beams, expected in ((len(docids) + 2, every_docid), (narrow, narrow_beams)):
        nodes, scores, _ = jax.device_get(toy_search(trie, gains, num_beams))
        for query, wanted in enumerate(expected):
            found = len(wanted)
            assert [paths[row] for row in np.asarray(trie.document)[nodes[query, :found]]] == wanted
            wanted_scores = [toy_score(gains[query], path) for path in wanted]
            np.testing.assert_allclose(scores[query, :found], wanted_scores, atol=1e-5)
            assert (nodes[query, found:] == NONE).all()
            assert np.isneginf(scores[query, found:]).all()


def plain_log_probs(gains, docids, right, num_beams):
    beams, found = {()}, []
    for level in range(max(map(len, docids))):
        candidates = {docid[: level + 1] for docid in docids if docid[:level] in beams}
        scores, own = {c: toy_score(gains, c) for c in candidates}, right[: level + 1]
        found.append(scores[own] - logsumexp(list(scores.values())))
        beams = sorted(candidates, key=lambda prefix: (prefix != own, -scores[prefix]))[:num_beams]
    return found


@settings(max_examples=8)
@given(DOCIDS.map(prefix_free), st.integers(1, 4), st.integers(0, 2**16))
@example(["aab", "aac", "ab", "b", "caa", "cab", "cb"], 2, 0)
def test_the_right_paths_log_probabilities_agree_with_plain_python(docids, num_beams, seed):
    table, rng = DocidTable.from_docids(docids, docids), np.random.default_rng(seed)
    paths = [tuple(row[row != END].tolist()) for row in table.tokens]
    gains = rng.normal(size=(BATCH, STATES, TOKENS)).astype(np.float32)
    rows = rng.integers(len(docids), size=BATCH)

    @jax.jit
    def ours(trie, gains, right):
        return path_log_probs(toy_scorer(trie, gains), trie.walk(right), num_beams=num_beams)

    expected = [plain_log_probs(gains[i], paths, paths[r], num_beams) for i, r in enumerate(rows)]
    np.testing.assert_allclose(ours(table.trie, gains, table.tokens[rows]), expected, atol=1e-5)


def test_a_narrow_tail_is_searched_at_its_own_width_with_the_same_result():
    rng = np.random.default_rng(0)
    docids = np.unique(rng.integers(1, 300, (5_000, 5)), axis=0)
    docids[:, 0] = docids[:, 0] % 3 + 1
    trie = Trie.build(docids)
    assert (trie.tail_level, trie.tail_width * 10 < trie.width) == (2, True)
    gains = rng.normal(size=(BATCH, STATES, 300)).astype(np.float32)
    plain = dataclasses.replace(trie, tail_level=0, tail_width=0)
    np.testing.assert_equal(*(jax.device_get(toy_search(own, gains, 20)) for own in (trie, plain)))
