import dataclasses

import jax
import numpy as np
import pytest
from scipy import sparse

from dsi_t5x import Document, DsiError, Index, networks, recipes
from dsi_t5x.building import fit
from dsi_t5x.building.inspection import inspect_texts
from dsi_t5x.docids.assignment import balanced_docids
from dsi_t5x.docids.made_up import made_up_docids
from dsi_t5x.docids.trie import Trie, node_paths
from dsi_t5x.model.embedder import Embedder
from dsi_t5x.pipeline.mixture import batches
from dsi_t5x.pipeline.task_data import TaskData
from dsi_t5x.retriever import beam_width
from dsi_t5x.settings import Decoding
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.store.start import params_for_run
from dsi_t5x.training.budget import Length
from dsi_t5x.warm_start import terms, token_memory


@pytest.fixture(scope="module")
def prepared(fast):
    return Prepared.open(str(fast))


def test_the_default_finds_documents_that_had_no_query_by_meaning(fast):
    index = Index.load(fast)
    assert (index.info()["recipe"], index.info()["longest_docid"]) == ("fast", 2)
    asked = {"a musical instrument": "violin", "insects": "honey bee", "espresso": "coffee"}
    assert [hits[0].id for hits in index.search_many(asked)] == list(asked.values())


def test_before_training_a_path_scores_its_embedding_and_its_memory(prepared, documents):
    settings, table, tokenizer = prepared.manifest.settings, prepared.table, prepared.tokenizer
    params = params_for_run(settings, prepared, seed=1)
    retriever, text = prepared.retriever(params), "ice strings"
    [tokens] = retriever.encode_queries([text])
    [query] = Embedder.of(settings, params["encoder"], tokenizer).embed([text])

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


def test_training_that_does_harm_is_undone(prepared, monkeypatch, capsys):
    params = prepared.read_weights()
    harmed = params | {"node_rows": {"embedding": -params["node_rows"]["embedding"]}}
    harmed |= {"token_weights": 0 * params["token_weights"]}
    summary = prepared.manifest.training
    no_dev = dataclasses.replace(prepared.manifest, splits=())
    for data, subject in (
        (prepared, "dev"),
        (dataclasses.replace(prepared, manifest=no_dev), "spans"),
    ):
        for start, end in ((params, harmed), (harmed, params)):
            monkeypatch.setattr(fit, "run_loop", lambda *_, end=end, **kw: (end, summary))
            kept, told = fit.fit(data, start, Length(1, None))
            assert kept is params
            assert end is params or told.kept_warm_start
            assert subject in capsys.readouterr().err


def test_examples_are_marked_and_leave_out_the_held_out_span(prepared, documents):
    data = TaskData(prepared, prepared.manifest.settings)
    batch = next(batches(data, 200, seed=0))
    inputs = {tuple(row[row != 0].tolist()) for row in batch["encoder_input_tokens"]}
    retriever, mark = prepared.retriever({}), data.maker.first_docid
    queries = retriever.encode_queries([q.text for q in prepared.split("train").queries])
    whole = prepared.tokenizer.encode_inputs("", [d.content for d in documents], 24)
    assert inputs == {*map(tuple, queries), *((*ids[:-9], ids[-1], mark) for ids in whole)}


def test_frozen_parts_get_no_gradient_and_the_decoders_heads_do(prepared):
    params, data = prepared.read_weights(), TaskData(prepared, prepared.manifest.settings)
    network, batch = prepared.retriever(params).network, next(batches(data, 8, seed=0))
    gradient = jax.jit(jax.grad(networks.loss, argnums=1), static_argnums=0)
    gradients = gradient(network, params, prepared.trie, batch)
    moved = {name for name, part in gradients.items() if any(map(np.any, jax.tree.leaves(part)))}
    assert moved >= {"vector_out", "gates_out", "log_scales"}
    assert not moved & networks.frozen(network)


def test_a_decoder_may_have_no_layers(prepared):
    network = prepared.retriever({}).network
    bare = network.clone(config=dataclasses.replace(network.config, num_decoder_layers=0))
    assert set(networks.shapes(bare)["decoder"]) == {"decoder_norm"}


def test_the_memory_holds_more_terms_than_it_is_wide():
    rng = np.random.default_rng(0)
    wanted = (rng.random((60, 300)) < 0.02).astype(np.float32)
    start = token_memory.Memory(*(rng.normal(0, 0.1, (n, 32)).astype("f4") for n in wanted.shape))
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
    settings = recipes.resolve("fast", None, [])
    trie = Trie.build(made_up_docids(count, settings.clustering))
    assert beam_width(settings.decoding, trie, k=10) == width
    assert beam_width(settings.decoding, trie, k=200) == 200
    assert beam_width(Decoding(beam_size=12), trie, k=10) == 12


def test_other_docids_select_the_paper_recipe_and_say_so(capsys):
    assert (
        recipes.choose(None, None, "semantic") == recipes.choose("fast", None, "atomic") == "fast"
    )
    assert not capsys.readouterr().err
    assert recipes.choose(None, None, "atomic") == "paper"
    assert "With atomic docids and no --recipe, the recipe is paper" in capsys.readouterr().err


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
def test_a_multilingual_encoder_is_suggested(prepared, capsys, text, is_suggested):
    inspect_texts([Document("a", text * 40)], (), prepared.tokenizer, prepared.manifest.settings)
    assert ("multilingual" in capsys.readouterr().err) == is_suggested
