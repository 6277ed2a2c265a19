import dataclasses
import shutil

import jax
import numpy as np
import pytest
from dsi_t5x.models.fast.model import FastModel
from scipy import sparse, special

from dsi_t5x import Document, DsiError, Index
from dsi_t5x.docids.clustering import balanced_docids
from dsi_t5x.docids.trie import Trie, node_paths
from dsi_t5x.indexing.inspection import inspect_texts
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.mixture.training_tasks import batches
from dsi_t5x.models.fast import terms, token_memory
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn.embedder import Embedder
from dsi_t5x.search.retriever import Retriever, beam_width
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import TrainingLength
from dsi_t5x.training.fit import Fit
from dsi_t5x.training.loop import TrainingResult
from dsi_t5x.training.step import TrainStep
from tests.dummies import build_fast, resolve
from tools.made_up_docids import made_up_docids


@pytest.fixture(scope="module")
def prepared(fast):
    return StoredIndex.open(str(fast))


@pytest.fixture(scope="module")
def model(prepared):
    return TaskData.of(prepared).model


def test_the_default_finds_documents_that_had_no_query_by_meaning(fast):
    index = Index.load(fast)
    assert (index.info()["recipe"], index.info()["longest_docid"]) == ("fast", 2)
    asked = {"a musical instrument": "violin", "insects": "honey bee", "espresso": "coffee"}
    assert [hits[0].id for hits in index.search_many(asked)] == list(asked.values())


def test_before_training_a_path_scores_its_embedding_and_its_memory(prepared, model, documents):
    settings, table, text = model.settings, prepared.table, "ice strings"
    params = model.weights_for_run(prepared, seed=1)
    retriever = Retriever(model, params, prepared.trie)
    [tokens] = retriever.encode_queries([text])
    [query] = Embedder.from_pretrained(settings.pretrained.weights).embed([text])

    leaves = node_paths(table.tokens)[:, -1]
    rows, memory, vectors = (
        np.asarray(params[name]["embedding"])
        for name in ("node_rows", "node_memory", "token_memory")
    )
    answers = np.maximum(memory[leaves] @ vectors[tokens[1:]].T - 1, 0)
    by_words = answers @ np.asarray(params["token_weights"])[tokens[1:]]
    scale, _, memory_scale = np.exp(params["log_scales"])
    expected = scale * rows[leaves] @ query / np.sqrt(len(query))
    expected += memory_scale * settings.fast.memory_weight * by_words

    assert {table.ids[row] for row in np.argsort(-by_words)[:2]} == {"glacier", "violin"}
    [found] = retriever.rank([tokens], len(documents))
    assert dict(found) == pytest.approx(dict(enumerate(expected)), abs=2e-3)


@pytest.fixture(scope="module")
def deep(tmp_path_factory, beir):
    """A dummy index of three levels, as every corpus of over 16,384 documents has."""
    folder = tmp_path_factory.mktemp("deep")
    build_fast(beir, folder, steps=4, gin=["Clustering.k = 2", "Clustering.c = 3"])
    return StoredIndex.open(str(folder))


def test_an_index_of_three_levels_finds_adds_and_removes(deep, documents, tmp_path):
    index = Index.load(shutil.copytree(deep.location, tmp_path / "index"))
    index.add([tea := Document("tea", "Steep green leaves in boiling water.")])
    index.remove("volcano")
    found = [hits[0] for hits in index.search_many(d.text for d in [*documents[1:], tea])]
    assert [hit.id for hit in found] == [d.id for d in [*documents[1:], tea]]
    assert {len(hit.docid.split()) for hit in found} == {3}


def test_the_loss_is_the_cross_entropy_of_the_scores_that_search_gives(deep, documents):
    """The beam holds every node here, so each level's softmax is over all of its prefixes."""
    index, model = Index.load(deep.location), TaskData.of(deep).model
    pairs = [("lava and ash", "volcano"), ("a hot oven", "chess"), ("ice", "comet")]
    log_probs = []
    for text, name in pairs:
        paths = {path["id"]: path["levels"] for path in index.explain(text, k=12)["hits"]}
        for level, own in enumerate(paths[name]):
            rivals = {path[level]["docid"]: path[level]["score"] for path in paths.values()}
            log_probs.append(own["score"] - special.logsumexp(list(rivals.values())))

    inputs = Retriever(model, {}, deep.trie).encode_queries([text for text, _ in pairs])
    docids = deep.table.tokens[[deep.table.rows[name] for _, name in pairs]]
    batch = {
        "encoder_input_tokens": np.array([ids + [0] * (8 - len(ids)) for ids in inputs]),
        "decoder_target_tokens": docids + model.settings.network.vocab_size,
    }
    loss = jax.jit(model.loss)(deep.read_weights(), deep.trie, batch, None)
    assert loss == pytest.approx(-np.mean(log_probs), rel=1e-4)
    assert loss > 0.5


def test_training_lowers_the_loss_and_leaves_the_frozen_parts_alone(deep):
    data, params = TaskData.of(deep), deep.read_weights()
    batch, cached = next(batches(data, 8, seed=0)), data.model.precomputer(params)
    plain = jax.jit(data.model.loss)(params, deep.trie, batch, None)
    step = TrainStep(data.model, params, deep.trie, 0, cached)
    state, losses = step.initial_state(), []
    for number in range(5):
        state, loss = step(state, batch, number, 0.002)
        losses.append(float(loss))
    assert losses[0] == pytest.approx(float(plain), rel=1e-4)
    assert losses[-1] < losses[0]
    same = jax.tree.map(np.array_equal, params, step.params(state))
    moved = {name for name, part in same.items() if not jax.tree.all(part)}
    assert moved >= {"vector_out", "gates_out", "log_scales", "node_rows"}
    assert not moved & {"encoder", "token_memory", "token_weights", "node_memory"}


@pytest.mark.parametrize(("splits", "subject"), [(("dev",), "dev"), ((), "spans")])
def test_training_that_does_harm_is_undone(
    prepared, documents, monkeypatch, capsys, splits, subject
):
    params = prepared.read_weights()
    harmed = params | {"node_rows": {"embedding": -params["node_rows"]["embedding"]}}
    harmed |= {"token_weights": 0 * params["token_weights"]}
    manifest = dataclasses.replace(prepared.manifest, splits=splits)
    data = TaskData.of(dataclasses.replace(prepared, manifest=manifest))
    corpus = TokenizedCorpus.of(documents, prepared.tokenizer)
    for start, end in ((params, harmed), (harmed, params)):
        result = TrainingResult(end, 1, {"indexing_accuracy": 1}, {})
        monkeypatch.setattr(Fit, "train", lambda *_, result=result, **kw: result)
        kept, told = Fit(data, corpus, start).run(TrainingLength(1, None))
        assert (kept is params, told.kept_warm_start) == (True, end is harmed)
        assert subject in capsys.readouterr().err


def test_documents_are_marked_and_leave_out_the_held_out_span(prepared, model, documents):
    batch, tokenizer = next(batches(TaskData.of(prepared), 200, seed=0)), prepared.tokenizer
    rows = zip(batch["encoder_input_tokens"], batch["is_document"], strict=True)
    found = {(*row[row != 0].tolist(), bool(flag)) for row, (flag,) in rows}
    texts = [query.text for query in prepared.split("train").queries]
    queries = Retriever(model, {}, prepared.trie).encode_queries(texts)
    whole = tokenizer.frame("", tokenizer.encode(d.content for d in documents), 24)
    assert found == {(*ids, False) for ids in queries} | {(*i[:-9], i[-1], True) for i in whole}


def test_a_decoder_may_have_no_layers(prepared, model):
    bare = model.changed("network", num_decoder_layers=0)
    assert set(bare.shapes(prepared.trie)["decoder"]) == {"decoder_norm"}


def test_the_memory_holds_more_terms_than_it_is_wide():
    rng = np.random.default_rng(0)
    wanted = (rng.random((60, 300)) < 0.02).astype(np.float32)
    start = token_memory.MemoryTables(
        *(rng.normal(0, 0.1, (n, 32)).astype("f4") for n in wanted.shape)
    )
    memory = token_memory.fit(start, sparse.csr_array(wanted), [np.arange(60)] * 300)
    assert np.abs(np.maximum(memory.nodes @ memory.terms.T - 1, 0) - wanted).max() < 0.3


def test_a_cluster_is_as_strong_in_a_term_as_its_strongest_document():
    rng = np.random.default_rng(0)
    strengths = rng.random((20, 30)) * (rng.random((20, 30)) < 0.3)
    members = rng.random((5, 20)) < 0.4
    found = terms.strongest(sparse.csr_array(strengths), sparse.csr_array(members))
    np.testing.assert_array_equal(found.toarray(), (members[..., None] * strengths).max(axis=1))


@pytest.mark.parametrize(
    "points", [np.random.default_rng(0).standard_t(2, (500, 3)), np.ones((500, 3))]
)
def test_balanced_docids_have_one_length_and_no_crowded_cluster(points):
    docids = balanced_docids(points, k=8, c=10, seed=0)
    assert len(set(docids)) == 500
    assert {len(docid) for docid in docids} == {3}
    assert max(docid[-1] for docid in docids) < 1.5 * 1.5 * 10


@pytest.mark.parametrize(
    ("count", "width"), [(50, 16), (10_000, 16), (100_000, 48), (1_000_000, 64)]
)
def test_the_beam_grows_with_the_corpus_unless_it_is_set(count, width):
    model = FastModel(resolve("fast", None, []), tokenizer=None)
    trie = Trie.build(made_up_docids(count, model.settings.clustering))
    assert beam_width(model, trie, k=10) == width
    assert beam_width(model, trie, k=200) == min(256, len(trie.token))
    assert beam_width(model.changed("decoding", beam_size=12), trie, k=10) == 12


@pytest.mark.parametrize(
    ("model", "binding", "message"),
    [
        (None, "Decoding.constrained = False", "use --recipe paper"),
        (None, "Tasks.indexing_method = 'bidirectional'", "use --recipe paper"),
        (None, "Tasks.query_length = 600", "reads 509 tokens of text at most"),
        ("tiny", "", "starts from a pretrained encoder"),
    ],
)
def test_what_the_fast_network_cannot_do_is_refused(tmp_path, model, binding, message):
    with pytest.raises(DsiError, match=message):
        Index.build(["text"], tmp_path, recipe="fast", model=model, gin=binding)


@pytest.mark.parametrize(
    ("text", "is_suggested"),
    [
        ("東京は 日本の 首都 であり 大きな 都市 です ", True),
        ("Die Hauptstadt liegt am Ufer eines breiten Flusses. ", True),
        ("The capital stands on the bank of a river. ", False),
    ],
)
def test_a_multilingual_encoder_is_suggested(model, capsys, text, is_suggested):
    inspect_texts(TokenizedCorpus.of([Document("a", text * 40)], model.tokenizer), (), model)
    assert ("multilingual" in capsys.readouterr().err) == is_suggested
