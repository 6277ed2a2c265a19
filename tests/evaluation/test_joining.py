"""Scores that can be set beside published ones."""

import json

import ir_measures
import pytest

from dsi_t5x import DsiError, Index
from dsi_t5x.app.corpus.options import ReadOptions
from dsi_t5x.app.corpus.splits import read_split
from dsi_t5x.app.store.stored_index import StoredIndex
from tests.corpus.test_folders import write
from tests.dummies import TOPICS, build_pag


@pytest.fixture(scope="module")
def index(shared_folder):
    def build(out):
        (made := out.with_name("made.jsonl")).write_text('{"_id": "comet", "query": "Dust  tail"}')
        build_pag(
            TOPICS,
            out,
            generated_queries=made,
            queries={"chess": TOPICS["chess"]},
            dev_qrels=[("chess", "desert")],
        )

    return Index.load(shared_folder("joining", build))


def test_topic_numbers_are_the_same_with_leading_zeros_and_document_ids_are_not():
    split = read_split({"051": "a", "7": "b", "07": "c"}, [("51", "1"), ("07", "01")], {"1"})
    assert split.queries == [("51", "a"), ("07", "c")]
    assert [j.document_id for j in split.unknown_documents] == ["01"]


def test_files_that_number_their_queries_differently_are_refused():
    topics, qrels = dict.fromkeys("1248", "text"), [(n, "d") for n in "1234"]
    with pytest.raises(DsiError, match="--accept-mismatch"):
        read_split(topics, qrels, {"d"})
    assert len(read_split(topics, qrels, {"d"}, ReadOptions(accept_mismatch=True)).queries) == 3
    assert len(read_split({"1": "text"}, qrels, {"d"}).queries) == 1
    assert len(read_split(topics, qrels[:1], {"d"}).queries) == 1


def test_a_query_does_not_find_its_own_document_but_may_share_its_id(index, tmp_path, capsys):
    second = index.search(TOPICS["chess"])[1].id
    queries = {"chess": TOPICS["chess"], "bread": "yeast dough oven"}
    qrels = [("chess", second), ("bread", "comet")]
    result = index.evaluate(queries=queries, qrels=qrels, run=tmp_path / "run")
    assert (result["hits@1"], result["queries_that_are_documents"]) == (0.5, 1)
    assert "As in BEIR" in capsys.readouterr().err
    lines = [line.split()[:3:2] for line in (tmp_path / "run").read_text().splitlines()]
    assert (len(lines), ["chess", "chess"] in lines, lines[10]) == (20, False, ["bread", "bread"])


def test_a_stored_split_tells_t5x_which_queries_are_documents(index):
    assert StoredIndex.open(index._current.location).split("dev").own_documents == {"chess"}


def test_a_question_among_the_generated_queries_was_trained_on(index):
    assert (
        index.evaluate(queries={"q": "dust tail"}, qrels=[("q", "comet")])["queries_trained_on"]
        == 1
    )


def test_min_grade_left_out_queries_and_ms_marcos_runs(dsi, tmp_path):
    qrels = "1 0 a 1\n1 0 b 3\n2 0 a 1\n3 0 a 0\n"
    write(tmp_path, {"qrels": qrels, "run": "01\ta\t1\n01\tb\t2\n2\ta\t1\n", "scores": "1 a 9\n"})
    status, out, notes = dsi(
        "compare", tmp_path / "qrels", tmp_path / "run", "--min-grade", 2, "--json"
    )
    result = json.loads(out)
    assert (status, result["queries"], result["queries_left_out"]) == (0, 1, 2)
    assert "2 queries are left out, with no relevant document: '2', '3'" in notes
    measures = {"mrr@10": ir_measures.RR(rel=2), "ndcg@10": ir_measures.nDCG @ 10}
    theirs = ir_measures.calc_aggregate(
        measures.values(), {"1": {"a": 1, "b": 3}}, {"1": {"a": 2.0, "b": 1.0}}
    )
    assert [result["runs"][0][n]["mean"] for n in measures] == [
        theirs[m] for m in measures.values()
    ]
    assert "ranks in order from 1" in dsi("compare", tmp_path / "qrels", tmp_path / "scores")[2]
