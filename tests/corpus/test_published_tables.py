"""Other projects' docid tables, teachers' scores and generated queries."""

import dataclasses

import pytest

from dsi_t5x import DsiError
from dsi_t5x.app.corpus.docid_files import read_docid_table
from dsi_t5x.app.corpus.generated import read_generated_for
from dsi_t5x.app.corpus.options import ReadOptions
from dsi_t5x.app.corpus.sources import read_judgements
from dsi_t5x.app.corpus.teacher import read_scores
from dsi_t5x.settings import Docids, Settings
from tests.corpus.test_formats import saved
from tests.dummies import build_t5

PLACES = {"N1": "corpus:1", "N2": "corpus:2"}


def docids(tmp_path, content, settings=None):
    table = read_docid_table(saved(tmp_path, "table.txt", content), PLACES, settings)
    assert list(table.ids) == list(PLACES)
    return [table.docid(row) for row in (0, 1)]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        *[(f"6{mark}70{mark}{{}}", "6 70 {}") for mark in ("-", "_", ",", ", ", "|", "<->", " ")],
        *[(form, "6 70 {}") for form in ("[6, 70, {}]", "(6,70,{})", "[ 6 70  {}]")],
        *[(form, "<x_6> <y_{}>") for form in ("<x_6><y_{}>", "['<x_6>', '<y_{}>']")],
        ("x_6,y_{}", "x_6 y_{}"),
        ("owl-barn-v{}", "owl barn v{}"),
        *[(form, form) for form in ("doc-{}", "1:6 2:{}", "War of 1914-191{}", "(untitled) {}")],
    ],
)
def test_a_docid_is_parted_into_its_tokens(tmp_path, form, expected):
    content = f"N1\t{form.format(1)}\nN2\t{form.format(2)}\n"
    assert docids(tmp_path, content) == [expected.format(1), expected.format(2)]


def test_a_title_and_a_models_own_text_keep_their_hyphens(tmp_path):
    assert docids(tmp_path, "N1\t1914-1918\nN2\tBarn owl\n") == ["1914-1918", "Barn owl"]
    settings = dataclasses.replace(Settings(), docids=Docids(as_text=True))
    assert docids(tmp_path, "N1\t6-1\nN2\t6-2\n", settings) == ["6-1 </s>", "6-2 </s>"]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("[n1]\t6,1\n[n2]\t6,2\n", "is the tokens '6', '1'"),
        ("oldid\tbert_k9\nN1\t6-1\nN2\t6-2\n", "passed over as the header"),
        ("N1\t6 1\nN2\t6 2\nn2\t6 2\n", "passed over 1 id not in the corpus: 'n2'"),
        ("doc,c1,c2\nN1,6,1\nN2,6,2\n", "passed over as the header"),
        ("N1 6 1\nN2 6 2\nN3 7\n", "not in the corpus: 'N3'"),
    ],
)
def test_a_tables_rows_find_their_documents(tmp_path, capsys, content, note):
    assert docids(tmp_path, content) == ["6 1", "6 2"]
    assert note in capsys.readouterr().err


def test_one_odd_docid_does_not_change_how_the_others_are_read(tmp_path):
    path = saved(tmp_path, "table.tsv", "a\t6-1\nb\t6-2\nc\t6-x\nd\t7\n")
    table = read_docid_table(path, dict.fromkeys("abcd", ""))
    assert list(map(table.docid, range(4))) == ["6 1", "6 2", "6 x", "7"]


def test_a_dry_run_checks_the_table(tmp_path, dsi):
    corpus = saved(tmp_path, "corpus.tsv", "N1\tOwls hoot.\nN2\tBees hum.\n")
    command = "index", corpus, "--recipe", "paper", "--dry-run", "--out", tmp_path / "out"
    table = saved(tmp_path, "table.tsv", "N1\t6 1\nN2\t6 1\n")
    assert "table.tsv:2: the docid '6 1' repeats" in dsi(*command, "--docids", table)[2]
    assert "nor a file" in dsi(*command, "--docids", tmp_path / "none.tsv")[2]
    build_t5({"N0": "Frogs croak."}, tmp_path / "out", docids="atomic", steps=0)
    assert "repeats" in dsi("add", tmp_path / "out", corpus, "--docids", table, "--dry-run")[2]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '{"qid": 5, "docids": ["N1", "N2"], "scores": [3.5, -1]}'),
        ("a.csv", "qid,pids,scores\n5,\"['N1', 'N2']\",\"[3.5, -1]\"\n"),
        ("a.tsv", "5\tN1 N2\t3.5 -1\n"),
        ("a.tsv", "5\tN1\t3,5\n5\tN2\t-1\n"),
    ],
)
def test_a_teachers_scores_may_be_lists(tmp_path, name, content):
    assert read_scores(saved(tmp_path, name, content)) == {"5": {"N1": 3.5, "N2": -1}}


def test_a_teachers_lists_are_of_one_length(tmp_path):
    with pytest.raises(DsiError, match="give each id one score"):
        read_scores(saved(tmp_path, "a.jsonl", '{"qid": 5, "docids": [1, 2], "scores": [3]}'))


def test_scores_and_judgements_have_their_own_columns(tmp_path):
    scores = saved(tmp_path, "scores.csv", "qid,hit,score\n5,N1,2.5\n")
    qrels = saved(tmp_path, "qrels.csv", "qid,answer,score\n5,N2,1\n")
    with pytest.raises(DsiError, match="--column scored-document=NAME"):
        read_scores(scores, ReadOptions(columns={"score": "score"}))
    reading = ReadOptions.of("qrels", {"scored-document": "hit", "judged-document": "answer"})
    assert read_scores(scores, reading) == {"5": {"N1": 2.5}}
    assert read_judgements(qrels, reading)[0] == [("5", "N2", 1)]


def test_generated_queries_without_ids_are_in_the_corpuss_order(tmp_path):
    path = saved(tmp_path, "made.txt", "who hoots\nwhat hums, and why\n")
    assert read_generated_for(path, PLACES) == {"N1": ["who hoots"], "N2": ["what hums, and why"]}
    for ids in ["N1"], ["N1", "N2", "N3"]:
        with pytest.raises(DsiError, match=f"2 lines for {len(ids)} document"):
            read_generated_for(path, ids)


def test_generated_queries_that_may_begin_with_ids_need_the_format(tmp_path):
    path = saved(tmp_path, "made.txt", "1984 by whom\nwhat hums\n")
    with pytest.raises(DsiError, match="--format generated=lines"):
        read_generated_for(path, PLACES)
    reading = ReadOptions(formats={"generated": "lines"})
    assert read_generated_for(path, PLACES, reading)["N1"] == ["1984 by whom"]
