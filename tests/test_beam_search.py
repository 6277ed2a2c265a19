import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dsi_t5x.decoding.beam_search import beam_search
from dsi_t5x.docids.table import END, DocidTable
from dsi_t5x.docids.trie import NONE, Trie
from dsi_t5x.model.products import transpose_kernels
from dsi_t5x.model.t5 import T5
from dsi_t5x.model.t5_weights import random_params
from dsi_t5x.retriever import generate
from dsi_t5x.settings import T5Config

BATCH, STATES, TOKENS = 2, 101, 5


def prefix_free(docids):
    return [a for a in docids if not any(a != b and b[: len(a)] == a for b in docids)]


DOCIDS = st.lists(st.text("abcd", min_size=1, max_size=4), min_size=1, max_size=40, unique=True)


@functools.partial(jax.jit, static_argnums=2)
def toy_search(trie, gains, num_beams):
    """The toy model's cache is a hash of the beam's prefix, so a misplaced row changes scores."""

    def score_children(nodes, children, level, state):
        state = (7 * state + trie.tokens(nodes)) % STATES
        return gains[
            jnp.arange(BATCH)[:, None, None], state[..., None], trie.tokens(children)
        ], state

    start = jnp.zeros((BATCH, 1), int)
    return beam_search(trie, score_children, start, batch=BATCH, num_beams=num_beams)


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


@settings(max_examples=25)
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


TABLE = DocidTable.from_docids(range(6), ["a", "ba", "bba", "bbb", "cab", "cc"])
INPUTS = np.array([[3, 4, 5, 1], [5, 1, 0, 0]])


def small_network(writes_text):
    config = T5Config(
        vocab_size=6, emb_dim=16, num_heads=2, head_dim=4, mlp_dim=16,
        num_encoder_layers=1, num_decoder_layers=2,
    )  # fmt: skip
    network = T5(config, len(TABLE.vocabulary), writes_text)
    return network, jax.jit(random_params, static_argnums=0)(network, jax.random.key(0))


def teacher_forced(network, params, inputs, sequences):
    """Each sequence's log-probability, from the forward pass that training uses, with no cache."""
    ids = np.array([[*s, *[END] * (TABLE.depth - len(s))] for s in sequences]) + 6
    shifted = np.pad(ids[:, :-1], ((0, 0), (1, 0)))
    logits = jax.jit(network.apply)({"params": params}, np.tile(inputs, (len(ids), 1)), shifted)
    labels = ids[..., None] - network.first_output
    steps = np.take_along_axis(np.asarray(jax.nn.log_softmax(logits)), labels, -1)[..., 0]
    return np.array([row[: len(s)].sum() for row, s in zip(steps, sequences, strict=True)])


@pytest.mark.parametrize("writes_text", [False, True])
def test_cached_decoding_equals_scoring_every_docid(writes_text):
    network, params = small_network(writes_text)
    trie = Trie.build(TABLE.tokens)
    rows, scores, _ = generate(network, params, trie, INPUTS, num_beams=6, constrained=True)
    for query, inputs in enumerate(INPUTS):
        expected = teacher_forced(network, params, inputs, [t[t != END] for t in TABLE.tokens])
        assert rows[query].tolist() == np.argsort(-expected).tolist()
        np.testing.assert_allclose(scores[query], np.sort(expected)[::-1], atol=1e-4)


@pytest.mark.parametrize("num_beams", [2, 6])
def test_a_lone_query_on_transposed_kernels_ranks_as_it_does_in_a_batch(num_beams):
    network, params = small_network(writes_text=False)
    search = functools.partial(generate, network, num_beams=num_beams, constrained=True)
    trie, transposed = Trie.build(TABLE.tokens), transpose_kernels(params, "float32")
    rows, scores, _ = search(params, trie, INPUTS)
    for query, inputs in enumerate(INPUTS):
        alone = search(transposed, trie, inputs[None])
        assert alone.rows[0].tolist() == rows[query].tolist()
        np.testing.assert_allclose(alone.scores[0], scores[query], atol=1e-5)


@pytest.mark.parametrize("writes_text", [False, True])
def test_unconstrained_decoding_equals_scoring_every_sequence(writes_text):
    network, params = small_network(writes_text)
    tokens = range(-6 if writes_text else 0, len(TABLE.vocabulary))
    full = itertools.product(tokens, repeat=TABLE.depth)
    sequences = list({s[: s.index(END) + 1] if END in s else s for s in full})
    valid = {tuple(TABLE.target(row).tolist()): row for row in range(6)}

    trie = Trie.build(TABLE.tokens)
    rows, scores, _ = generate(network, params, trie, INPUTS[:1], num_beams=1000, constrained=False)
    rows, scores = np.asarray(rows[0, : len(sequences)]), np.asarray(scores[0, : len(sequences)])
    expected = teacher_forced(network, params, INPUTS[0], sequences)
    np.testing.assert_allclose(scores, np.sort(expected)[::-1], atol=1e-4)
    assert sorted(rows[rows != NONE]) == list(range(6))
    for sequence, row in valid.items():
        assert scores[rows == row] == pytest.approx(expected[sequences.index(sequence)], abs=1e-4)
