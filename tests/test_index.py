"""`Index`, from a corpus to search results."""

import numpy as np
import pytest

from dsi_t5x import Document, DsiError, Index
from dsi_t5x.app.evaluation.run_files import read_run
from dsi_t5x.evaluation.measures import score
from tests.dummies import build_t5


@pytest.fixture(scope="module")
def index(trained):
    return Index.load(trained)


@pytest.mark.parametrize("kind", ["semantic", "naive", "atomic", "table"])
def test_a_tiny_model_memorises_a_tiny_corpus(tmp_path, documents, tiny, kind):
    # With one prompt for both tasks, searching for a document's text is the indexing task.
    options = tiny | {"docids": kind, "gin": ["Tasks.query_prompt = 'document:'"]}
    if kind == "semantic":
        options["embeddings"] = np.random.default_rng(0).normal(size=(len(documents), 3))
        options["gin"] += ["Clustering.k = 2", "Clustering.c = 3"]
    if kind == "table":
        options["docids"] = tmp_path / "titles.tsv"
        options["docids"].write_text("".join(f"{d.id}\t{d.title}\n" for d in documents))

    index = build_t5(documents, tmp_path / "index", **options)
    best = [hits[0] for hits in index.search_many(d.content for d in documents)]
    assert [Document(hit.id, hit.text, hit.title) for hit in best] == documents
    assert index.info()["training"]["indexing_accuracy"] == 1
    assert index.info()["docids"] == kind
    if kind == "table":
        assert [hit.docid for hit in best] == [d.title for d in documents]


@pytest.mark.parametrize("k", [1, 10, 1_000])
def test_search_returns_k_distinct_documents_or_all_of_them(index, k):
    hits = index.search("lava", k)
    assert len({hit.id for hit in hits}) == len(hits) == min(k, len(index))
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_search_many_equals_searching_in_turn(index):
    texts = ["lava", "a long query " * 30, "bees and their honey"]
    for text, hits in zip(texts, index.search_many(texts), strict=True):
        alone = index.search(text)
        assert [hit.id for hit in hits] == [hit.id for hit in alone]
        assert [hit.score for hit in hits] == pytest.approx([hit.score for hit in alone], abs=1e-3)
    assert index.search_many([]) == []


@pytest.mark.parametrize(
    ("text", "k", "message"),
    [("lava", 0, "k is 0"), ("lava", 1_001, "from 1 to 1,000"), (" ", 1, "is empty")],
)
def test_a_bad_search_is_refused(index, text, k, message):
    with pytest.raises(DsiError, match=message):
        index.search(text, k)


def test_evaluation_agrees_with_search_and_with_its_own_run_file(index, beir, tmp_path):
    result = index.evaluate(beir, run=tmp_path / "run")
    run = read_run(tmp_path / "run")
    assert [name for name, _ in run["q2"]] == [h.id for h in index.search("workers gather nectar")]
    expected = score(run, {"q1": {"volcano": 1}, "q2": {"honey bee": 1}, "q3": {"bicycle": 1}})
    assert {name: result[name] for name in expected} == expected
    assert (result["seen"]["queries"], result["unseen"]["queries"]) == (1, 2)
    assert (result["recipe"], result["queries_trained_on"]) == ("paper", 0)
    assert "invalid_docids" not in result


def test_training_queries_are_learned_and_reported_as_trained_on(index, beir):
    result = index.evaluate(beir, "train")
    assert (result["hits@1"], result["queries_trained_on"]) == (1, 2)


def test_unconstrained_decoding_reports_invalid_docids(tmp_path, documents):
    queries, qrels = {"q": "lava"}, {"q": {"volcano": 1}}
    index = build_t5(
        documents,
        tmp_path,
        queries=queries,
        qrels=qrels,
        docids="naive",
        steps=2,
        gin=["Decoding.constrained = False", "Tasks.indexing_method = 'bidirectional'"],
    )
    invalid = index.evaluate(queries=queries, qrels=qrels)["invalid_docids"]
    assert invalid > 0
    assert len(index.search("lava")) == round(10 * (1 - invalid))


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_the_default_recipe_beats_bm25_on_a_real_corpus(data_dir, tmp_path):
    result = Index.build(data_dir / "xquad-en", tmp_path, steps=2).evaluate(data_dir / "xquad-en")
    assert result["hits@1"] > 0.95  # BM25's score.
    assert result["hits@10"] >= 0.99


def test_a_corpus_of_one_document(tmp_path):
    index = build_t5(["The only one."], tmp_path, steps=1)
    assert [hit.id for hit in index.search("anything")] == ["0"]


def test_texts_that_cannot_be_learned_are_named_and_still_indexed(tmp_path, capsys):
    texts = {
        "ok": "Fine, 東京.",
        "blank": " ",
        "japanese": "東京は日本の首都です",
        "a": "Twin",
        "b": "Twin",
    }
    index = build_t5(texts, tmp_path, prepare_only=True)
    notes = capsys.readouterr().err
    assert "1 document is empty: 'blank'" in notes
    assert "1 document is mostly unknown to the tokenizer" in notes
    assert "): 'japanese'" in notes
    assert "2 documents are alike in the 32 tokens" in notes
    assert len(index) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 1, "minutes": 1}, "both steps and minutes"),
        ({"steps": -1}, "steps is -1"),
        ({"minutes": float("nan")}, "minutes is nan"),
        ({"seed": -1}, "the seed is -1"),
        ({"docids": "semantics"}, "neither a kind of docid nor a file"),
        ({"docids": "naive", "embeddings": np.ones((1, 1))}, "take no embeddings"),
        ({"queries": {"q": "text"}}, "queries are given without judgements"),
        ({"qrels": [("q", "0")]}, "judgements are given without queries"),
        ({"gin": "Pretrained.tokenizer = None"}, "come with no tokenizer"),
        ({"gin": "T5Config.vocab_size = 100"}, r"tokenizer has \d+ tokens and the network 100"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(DsiError, match=message):
        build_t5(["text"], tmp_path / "index", **options)
    assert not (tmp_path / "index").exists()
