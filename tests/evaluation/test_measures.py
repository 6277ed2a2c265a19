import math

import ir_measures
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dsi_t5x import Document, Query
from dsi_t5x.app.corpus.sources import read_corpus
from dsi_t5x.app.corpus.splits import read_dataset, read_split
from dsi_t5x.app.evaluation import baselines
from dsi_t5x.app.evaluation.run_files import read_run, write_run
from dsi_t5x.evaluation import summary
from dsi_t5x.evaluation.measures import score
from dsi_t5x.store.splits import Split
from tests.dummies import t5_model

RUN = {"q1": [("x", 0.0), ("a", 0.0), ("y", -1.0)], "q2": [("c", -2.0)]}
GRADES = {"q1": {"a": 2, "b": 1}, "q2": {"c": 1}, "q3": {"d": 1}}


def test_measures_of_a_worked_example():
    ndcg = (2 / math.log2(3)) / (2 + 1 / math.log2(3))
    assert score(RUN, GRADES) == pytest.approx(
        {
            "queries": 3,
            "hits@1": 1 / 3,
            "hits@10": 2 / 3,
            "mrr@10": (1 / 2 + 1) / 3,
            "ndcg@10": (ndcg + 1) / 3,
            "recall@10": (1 / 2 + 1) / 3,
        }
    )


def test_seen_and_unseen_apart_and_leaked_queries_counted(capsys):
    split = read_split({"q1": "one", "q2": "Two  WORDS", "q3": "three"}, GRADES, set("abc"))
    training = read_split({"q1": "other text", "t": "two words"}, [("q1", "b"), ("t", "b")], {"b"})
    result = summary.summary(RUN, split, training, [], t5_model())
    assert (result["seen"]["queries"], result["seen"]["hits@1"]) == (1, 0)
    assert (result["unseen"]["queries"], result["unseen"]["hits@1"]) == (2, 0.5)
    assert result["queries_trained_on"] == 2
    assert result["judgements_of_unknown_documents"] == 1
    assert "2 of 3 queries were trained on" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["who won?", "Who won ?", "¿who won?", '"Who won\uff1f"'])
def test_a_leaked_query_is_found_whatever_its_punctuation(text):
    queries = [Query("leaked", text), Query("other", "who won c++")]
    assert summary.trained_on(queries, [Query("t", "who won")], ["who won c"], t5_model()) == [
        "leaked"
    ]
    assert summary.trained_on(queries, [], ["who won"], t5_model()) == ["leaked"]


def test_an_invalid_docid_is_a_miss_at_its_rank():
    split = read_split({"q": "one"}, [("q", "a")], {"a"})
    model = t5_model().changed("decoding", constrained=False)
    result = summary.summary({"q": [(None, -1), ("a", -2)]}, split, Split(), [], model)
    assert (result["hits@1"], result["mrr@10"], result["invalid_docids"]) == (0, 0.5, 0.5)


@given(st.lists(st.text("a %205\u00a0\u2003", min_size=1, max_size=8), min_size=1, unique=True))
@example(["a b", "a%20b", "a%2520b", "100%", "%41 %"])
def test_any_ids_survive_a_run_file_in_order(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("run") / "run"
    write_run({names[0]: [(name, -1.0) for name in names]}, path, "tag")
    assert [name for name, _ in read_run(path)[names[0]]] == names
    scores = [hit.score for hit in ir_measures.read_trec_run(str(path))]
    assert scores == sorted(set(scores), reverse=True)
    assert len(scores) == len(names)


def test_ordinary_ids_are_written_as_they_are(tmp_path):
    write_run({"q": [("<dbpedia:100%_Caf%C3%A9>", -0.5)]}, tmp_path / "run", "tag")
    assert (tmp_path / "run").read_text() == "q Q0 <dbpedia:100%_Caf%C3%A9> 1 -0.5 tag\n"


def test_bm25_finds_only_documents_that_share_a_term():
    documents = [Document("a", "dogs bark"), Document("b", "cats purr"), Document("c", "")]
    queries = [Query("cat", "a purring cat"), Query("stop", "the"), Query("new", "zebra")]
    run = baselines.bm25(documents, queries, k=10)
    assert {q: [name for name, _ in hits] for q, hits in run.items()} == {
        "cat": ["b"],
        "stop": [],
        "new": [],
    }


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_baselines_reach_their_known_scores_on_xquad(data_dir):
    corpus = read_corpus(data_dir / "xquad-en")
    split = read_dataset(data_dir / "xquad-en", "test", None, None, corpus.places)
    runs = baselines.baseline_runs(corpus.documents, split.queries, 10, Split())
    scores = {name: score(run, split.grades) for name, run in runs.items()}
    for name, expected in {"bm25": (0.950, 0.993), "dual_encoder": (0.903, 0.990)}.items():
        assert (scores[name]["hits@1"], scores[name]["hits@10"]) == pytest.approx(
            expected, abs=0.004
        )
