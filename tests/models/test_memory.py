"""The recipe memory, against counts of words and against its two parts."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from dsi_t5x import Document, DsiError
from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.decoding.beam_search import hold_paths
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.methods.memory import layer
from dsi_t5x.models.base import shapes
from dsi_t5x.models.choice import create_model
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.pretrained import initial_weights
from tests import dummies
from tests.dummies import build_t5

TABLE = DocidTable.from_docids("abcd", map(str.split, ["0 0 0", "0 0 1", "0 1", "1"]))


def memory_model(*bindings):
    settings = dummies.resolve("memory", "tiny", [*dummies.t5_bindings(), *bindings])
    return create_model(settings, Tokenizer.from_pretrained(str(dummies.folder())))


def test_gradient_descent_ends_at_the_scores_that_counting_gives(optimised):
    words = np.array([[11, 12, 13], [11, 14, 0], [11, 12, 0], [11, 15, 0]])
    trie, adagrad = TABLE.trie, optax.adagrad(1.0)

    def step(_, state):
        loss = lambda table: layer.cross_entropy(table, words, TABLE.tokens, trie).sum()
        updates, moments = adagrad.update(jax.grad(loss)(state[0]), state[1])
        return state[0] + updates, moments

    @jax.jit
    def scores(table, query):
        table, _ = jax.lax.fori_loop(0, 1_000, step, (table, adagrad.init(table)))
        paths = trie.walk(TABLE.tokens)[None]
        return hold_paths(
            layer.memory_scorer(table, query, 1.0 * (query != 0), trie), paths, num_beams=4
        ).scores

    query = [11, 12, 15]
    held = np.array([[word in own for own in words] for word in query])
    ratios = held / held.sum(axis=1, keepdims=True) * len(words)
    found = scores(jnp.zeros((64, layer.BLOCK)), jnp.array([[*query, 0]]))[0, :, -1]
    np.testing.assert_allclose(found, np.log((1 + ratios) / 2).sum(axis=0), atol=0.03)


def test_the_memory_starts_at_zero_and_adds_to_the_t5s_scores(documents):
    model = memory_model("Memory.weight = 2", "Memory.t5_weight = 0.5")
    corpus = TokenizedCorpus.of(
        [d._replace(id=name) for d, name in zip(documents, "abcd", strict=False)], model.tokenizer
    )
    params = initial_weights(model, TABLE, lambda: corpus, None, 0)
    assert not np.any(params["memory"])
    params["memory"] = jax.random.normal(jax.random.key(0), params["memory"].shape)

    def scores(**weights):
        retriever = Retriever(model.changed("memory", **weights), params, TABLE.trie)
        return np.array([score for _, score in sorted(retriever.search(["lava bread"], 4)[0])])

    memory, t5 = scores(weight=1, t5_weight=0), scores(weight=0, t5_weight=1)
    assert min(np.ptp(memory), np.ptp(t5)) > 0.1
    np.testing.assert_allclose(scores(), 2 * memory + 0.5 * t5, atol=1e-3)


def test_the_gate_learns_from_queries_to_pass_over_a_misleading_word():
    model, trie = memory_model("Memory.t5_every = 1"), TABLE.trie
    params = model.random_params(trie, 0)
    [query] = model.reader.queries(["lava bread"])
    words = np.array([query.features["words"]])
    # The first word is of the document "a", and the second of "d".
    by_word = lambda table: layer.cross_entropy(table, words.T, TABLE.tokens[[0, 3]], trie).sum()
    params["memory"] = -jax.grad(by_word)(params["memory"])

    def batch(row, is_document=0):
        targets = TABLE.tokens[[row]] + model.settings.network.vocab_size
        return {
            "encoder_input_tokens": np.array([query.tokens]),
            "decoder_target_tokens": targets,
            "words": words,
            "positions": np.array([query.features["positions"]]),
            "is_document": np.array([[is_document]]),
        }

    gradient = jax.jit(jax.grad(lambda params, batch: model.loss(params, trie, batch, None)))
    assert not np.any(gradient(params, batch(0, is_document=1))["word_gate"])
    for row in (0, 3):
        step = gradient(params, batch(row))["word_gate"]
        taught = params | {"word_gate": -20 * step / np.linalg.norm(step)}
        retriever = Retriever(model.changed("memory", t5_weight=1e-6), taught, trie)
        assert retriever.search(["lava bread"], 4)[0][0].row == row


def test_a_doubled_memory_has_the_same_rows():
    table = np.random.default_rng(0).normal(size=(64, layer.BLOCK)).astype(np.float32)
    keys = np.arange(200), np.arange(200) % 7, TABLE.trie
    rows = jax.jit(layer.look_up)(table, *keys)
    assert len(np.unique(rows, axis=0)) == 200
    np.testing.assert_array_equal(jax.jit(layer.look_up)(np.tile(table, (2, 1)), *keys), rows)


@pytest.mark.parametrize(
    ("documents", "limit", "size"), [(60, 28, 2**17), (900, 28, 2**21), (900, 18, 2**18)]
)
def test_the_size_follows_the_corpus_up_to_a_limit(documents, limit, size):
    table = DocidTable.from_docids(list(map(str, range(documents))), zip(range(documents)))
    assert (
        shapes(memory_model(f"Memory.max_weights = {2**limit}"), table.trie)["memory"].size == size
    )


def test_what_it_cannot_rank_is_refused():
    with pytest.raises(DsiError, match="both 0"):
        memory_model("Memory.weight = 0", "Memory.t5_weight = 0")
    table = DocidTable.from_docids(list(map(str, range(1_100))), zip(range(1_100)))
    with pytest.raises(DsiError, match="1,101 distinct tokens"):
        memory_model().network(table.trie)


def test_the_memory_alone_learns_a_corpus_and_an_addition_that_doubles_it(documents, tmp_path):
    gin = ["Memory.t5_weight = 0", "Training.batch_size = 64", "Training.min_steps = 20"]
    index = build_t5(documents, tmp_path, gin, recipe="memory", docids="naive")
    more = [Document(f"n{n}", f"number {n}") for n in range(60)]
    index.add([*more, Document("tide", "the sun and rain")])
    assert StoredIndex.open(str(tmp_path)).read_weights()["memory"].size == 2**18
    for query, name in {
        "lava erupts": "volcano",
        "nectar": "honey bee",
        "sun rain": "tide",
    }.items():
        assert index.search(query)[0].id == name
    index.remove(["volcano"])
    assert "volcano" not in [hit.id for hit in index.search("lava erupts")]
