import itertools

import jax
import numpy as np
import pytest

from dsi_t5x.app.search.retriever import generate
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import END, NONE
from dsi_t5x.models.t5.model import T5Model
from dsi_t5x.nn.matmul import transpose_kernels
from dsi_t5x.settings import Settings, T5Config, Tasks

TABLE = DocidTable.from_docids(range(6), ["a", "ba", "bba", "bbb", "cab", "cc"])
INPUTS = np.array([[3, 4, 5, 1], [5, 1, 0, 0]])


class WithoutTokenizer(T5Model):
    def __post_init__(self):
        """No tokenizer has as few tokens as an enumeration needs."""


def small_model(writes_text):
    config = T5Config(
        vocab_size=6, emb_dim=16, num_heads=2, head_dim=4, mlp_dim=16,
        num_encoder_layers=1, num_decoder_layers=2,
    )  # fmt: skip
    method = "bidirectional" if writes_text else "inputs2targets"
    model = WithoutTokenizer(Settings(network=config, tasks=Tasks(indexing_method=method)), None)
    return model, model.random_params(TABLE.trie, seed=0)


def search(model, params, inputs, num_beams):
    return generate(model, params, TABLE.trie, {"encoder_input_tokens": inputs}, num_beams)


def teacher_forced(model, params, inputs, sequences):
    """Each sequence's log-probability, from the forward pass that training uses, with no cache."""
    ids = np.array([[*s, *[END] * (TABLE.depth - len(s))] for s in sequences]) + 6
    network = model.network(TABLE.trie)
    shifted = np.pad(ids[:, :-1], ((0, 0), (1, 0)))
    logits = jax.jit(network.apply)({"params": params}, np.tile(inputs, (len(ids), 1)), shifted)
    labels = ids[..., None] - network.first_output
    steps = np.take_along_axis(np.asarray(jax.nn.log_softmax(logits)), labels, -1)[..., 0]
    return np.array([row[: len(s)].sum() for row, s in zip(steps, sequences, strict=True)])


@pytest.mark.parametrize("writes_text", [False, True])
def test_cached_decoding_equals_scoring_every_docid(writes_text):
    model, params = small_model(writes_text)
    rows, scores, _ = search(model, params, INPUTS, 6)
    for query, inputs in enumerate(INPUTS):
        expected = teacher_forced(model, params, inputs, [t[t != END] for t in TABLE.tokens])
        assert rows[query].tolist() == np.argsort(-expected).tolist()
        np.testing.assert_allclose(scores[query], np.sort(expected)[::-1], atol=1e-4)


@pytest.mark.parametrize("num_beams", [2, 6])
def test_a_lone_query_on_transposed_kernels_ranks_as_it_does_in_a_batch(num_beams):
    model, params = small_model(writes_text=False)
    transposed = transpose_kernels(params, "float32")
    rows, scores, _ = search(model, params, INPUTS, num_beams)
    for query, inputs in enumerate(INPUTS):
        alone = search(model, transposed, inputs[None], num_beams)
        assert alone.rows[0].tolist() == rows[query].tolist()
        np.testing.assert_allclose(alone.scores[0], scores[query], atol=1e-5)


@pytest.mark.parametrize("writes_text", [False, True])
def test_unconstrained_decoding_equals_scoring_every_sequence(writes_text):
    model, params = small_model(writes_text)
    tokens = range(-6 if writes_text else 0, len(TABLE.vocabulary))
    full = itertools.product(tokens, repeat=TABLE.depth)
    sequences = list({s[: s.index(END) + 1] if END in s else s for s in full})
    valid = {tuple(TABLE.target(row).tolist()): row for row in range(6)}

    rows, scores, _ = search(model.changed("decoding", constrained=False), params, INPUTS[:1], 1000)
    rows, scores = np.asarray(rows[0, : len(sequences)]), np.asarray(scores[0, : len(sequences)])
    expected = teacher_forced(model, params, INPUTS[0], sequences)
    np.testing.assert_allclose(scores, np.sort(expected)[::-1], atol=1e-4)
    assert sorted(rows[rows != NONE]) == list(range(6))
    for sequence, row in valid.items():
        assert scores[rows == row] == pytest.approx(expected[sequences.index(sequence)], abs=1e-4)
