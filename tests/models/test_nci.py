"""NCI's decoder and loss, against plain loops."""

import dataclasses
import types

import jax
import numpy as np
import pytest
from flax import traverse_util
from scipy.special import log_softmax, logsumexp

from dsi_t5x import DsiError
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.models.decoding import decode
from dsi_t5x.nn.t5_stacks import DecoderStack, EncoderStack
from dsi_t5x.settings import Architecture, T5Config
from tests.dummies import VOCAB_SIZE, t5_model

CONFIG = T5Config(
    vocab_size=VOCAB_SIZE,
    emb_dim=8,
    num_heads=2,
    head_dim=4,
    mlp_dim=8,
    num_encoder_layers=1,
    num_decoder_layers=1,
)
TABLE = DocidTable.from_docids("abcde", ["010", "011", "00", "101", "110"])
INPUTS = np.array([[5, 6, 7, 1], [8, 9, 4, 1]])


@pytest.fixture(scope="module")
def model():
    return t5_model(architecture=Architecture(name="nci"), network=CONFIG)


@pytest.fixture(scope="module")
def params(model):
    """The generated rows are made large enough to decide the ranking."""
    drawn = jax.device_get(model.random_params(TABLE.trie, 0))
    large = {name: own for name, own in drawn.items() if name.startswith("generators")}
    return drawn | jax.tree.map(lambda tensor: 8 * tensor, large)


def batch_of(rows):
    tokens = TABLE.tokens[rows]
    weights = np.arange(TABLE.depth) < np.array([[len(TABLE.target(row))] for row in rows])
    targets = (tokens + VOCAB_SIZE) * weights
    return {
        "encoder_input_tokens": INPUTS,
        "decoder_input_tokens": np.pad(targets[:, :-1], ((0, 0), (1, 0))),
        "decoder_target_tokens": targets,
        "decoder_loss_weights": weights.astype(np.int32),
    }


@jax.jit
def last_states(params, inputs, prefix):
    """What the decoder and the adaptor make of one query and one embedded prefix."""
    run = lambda kind, name, *given: kind(CONFIG).apply({"params": params[name]}, *given, 0.0)
    padding, words = np.zeros((1, 1, 1, len(inputs))), params["token_embedder"]["embedding"]
    encoded = run(EncoderStack, "encoder", words[inputs][None], padding)
    constant = params["adaptor_memory"]["embedding"][None]
    state = run(DecoderStack, "decoder", prefix[None], encoded, padding)
    adapted = run(DecoderStack, "adaptor", prefix[None], constant, padding[..., :1])
    return state[0, -1], adapted[0, -1]


def looped_logits(params, inputs, docid):
    prefix, found = [params["token_embedder"]["embedding"][0]], []
    for position, written in enumerate(docid):
        state, adapted = jax.device_get(last_states(params, inputs, np.stack(prefix)))
        rows = params[f"rows_{position}"]["embedding"]
        matrices = params[f"generators_{position}"]["kernel"].T.reshape(-1, 8, 8)
        found.append([state @ (rows[t] + own @ adapted) / 8**0.5 for t, own in enumerate(matrices)])
        prefix.append(rows[written])
    return np.array(found)


def test_the_logits_equal_a_plain_loops(model, params):
    logits = jax.jit(model.logits)(params, TABLE.trie, batch_of([1, 3]), None)
    for own, inputs, row in zip(logits, INPUTS, [1, 3], strict=True):
        np.testing.assert_allclose(own, looped_logits(params, inputs, TABLE.tokens[row]), atol=1e-4)


@pytest.mark.parametrize("queries", [1, 2])  # A lone query has two levels decoded at once.
def test_beam_search_scores_every_docid_as_the_loop_does(model, params, queries):
    batch = {"encoder_input_tokens": INPUTS[:queries]}
    decoded = jax.jit(decode, static_argnums=(0, 1))(model, 5, params, TABLE.trie, batch)
    for inputs, rows, scores in zip(INPUTS, decoded.rows, decoded.scores, strict=False):
        assert sorted(rows.tolist()) == list(range(5))
        for row, score in zip(rows, scores, strict=True):
            docid = np.trim_zeros(TABLE.tokens[row])
            log_probs = log_softmax(looped_logits(params, inputs, docid), axis=1)
            assert score == pytest.approx(log_probs[range(len(docid)), docid].sum(), abs=1e-4)


def test_the_loss_adds_the_consistency_of_two_dropout_passes(model, params):
    batch, key = batch_of([0, 2]), jax.random.key(0)
    batch["decoder_loss_weights"][1, 2] = 0  # As for a docid that has ended.
    twice = [np.repeat(batch[f"{side}_input_tokens"], 2, 0) for side in ("encoder", "decoder")]
    network = model.network(TABLE.trie)
    run = lambda: network.bind({"params": params}, rngs={"dropout": key}).logits_and_states(
        *twice, True
    )
    logits, states = jax.device_get(jax.jit(run)())
    assert not np.allclose(states[0], states[1])

    terms, twins = [], {0: 1, 1: 0, 2: 3, 3: 2}
    for position, passes in enumerate([range(4), range(4), range(2)]):
        for own in passes:
            alike = {n: states[own, position] @ states[n, position] / 8 for n in passes if n != own}
            apart = logsumexp(list(alike.values())) - alike[twins[own]]
            label = TABLE.tokens[[0, 0, 2, 2][own], position]
            terms.append(0.15 * apart - log_softmax(logits[own, position])[label])
    loss = jax.jit(model.loss)(params, TABLE.trie, batch, key)
    assert loss == pytest.approx(np.mean(terms), abs=1e-4)


def test_each_position_starts_from_the_pretrained_numbers(model, params):
    flat = traverse_util.flatten_dict(params, sep="/")
    plain = {n: own for n, own in flat.items() if n.startswith(("token_", "encoder", "decoder"))}
    started = model.first_weights(plain, TABLE, seed=0)
    words = plain["token_embedder/embedding"][[own for [own] in model.tokenizer.encode("01")]]
    for position in range(TABLE.depth):
        np.testing.assert_array_equal(started[f"rows_{position}"]["embedding"][1:3], words)
    assert jax.tree.map(np.shape, started) == jax.tree.map(np.shape, params)
    np.testing.assert_equal(model.first_weights(flat, TABLE, seed=1), params)


def test_a_new_token_leaves_the_old_tokens_their_logits(model, params):
    addition = types.SimpleNamespace(table=lambda: TABLE.extended(["f"], ["2"]), seed=1)
    _, grown = jax.device_get(model.grow(params, addition))
    before, after = (looped_logits(own, INPUTS[0], TABLE.tokens[0]) for own in (params, grown))
    assert after.shape == (3, 4)
    np.testing.assert_allclose(after[:, :3], before, atol=1e-6)


def test_a_matrix_for_each_atomic_docid_is_refused(model):
    with pytest.raises(DsiError, match="use semantic docids"):
        model.network(dataclasses.replace(TABLE.trie, num_tokens=5_000, depth=1))
