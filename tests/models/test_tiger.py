"""Histories of docids as queries. In the data, item n is always followed by item n + 1."""

import contextlib
import json
import shutil

import numpy as np
import pytest

from dsi_t5x import DsiError, Index
from dsi_t5x.app.corpus.histories import read_histories
from dsi_t5x.app.corpus.options import USUAL, ReadOptions
from dsi_t5x.app.search.filters import Filter
from dsi_t5x.app.serving import searcher
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData
from tests import dummies
from tests.dummies import TIGER, build_t5, write_letter

ROWS = [("ann", "tea", 1), ("bo", "red jam", 5), ("ann", "red jam", 2), ("ann", "egg", 10)]
ROWS += [("ann", "oat", 10), ("bo", "tea", 7)]


@pytest.fixture(scope="session")
def letter(tmp_path_factory):
    return write_letter(tmp_path_factory.mktemp("letter"))


@pytest.fixture(scope="session")
def tiger(shared_folder, letter):
    options = {"recipe": "tiger", "docids": letter[1], "steps": 120}
    return shared_folder("tiger", lambda out: build_t5(letter[0], out, TIGER, **options))


def test_it_learns_what_comes_next_and_beats_the_most_popular(tiger, letter, dsi):
    index = Index.load(tiger)
    scores = index.evaluate(letter[0], baselines=True)
    assert (scores["queries"], scores["hits@1"], scores["queries_trained_on"]) == (24, 1, 0)
    assert scores["baselines"]["most_popular"]["hits@1"] == pytest.approx(1 / 12)
    assert index.info()["training"]["indexing_accuracy"] is None
    assert [index.search(own, 1)[0].id for own in ([3, 4], ["9", "10"], "8  9")] == [
        "5",
        "11",
        "10",
    ]
    assert dsi("search", tiger, "1 2 3", "-k", 1)[1].startswith(" 1. 4 ")
    with pytest.raises(DsiError, match="no item '3,'; give a history as ids with spaces"):
        index.search("3, 4")


def test_training_and_search_read_the_same_latest_tokens(letter, tmp_path):
    build_t5(letter[0], tmp_path, recipe="tiger", docids=letter[1], prepare_only=True)
    stored = StoredIndex.open(str(tmp_path))
    data = TaskData(
        stored, TaskData.of(stored).model.changed("tasks", query_length=4, length_buckets=1)
    )
    pairs = list(stored.split("train").pairs(stored.table.rows))
    batch = next(batches(data, len(pairs), seed=0))
    spelt = lambda ids: " ".join(
        stored.table.vocabulary[i - dummies.VOCAB_SIZE] for i in ids if i > dummies.VOCAB_SIZE
    )
    examples = {
        (spelt(a), spelt(b))
        for a, b in zip(batch["encoder_input_tokens"], batch["decoder_target_tokens"], strict=True)
    }
    assert ("<a_1> <b_1> <a_2> <b_2>", "<a_0> <b_3>") in examples  # Items 0, 1 and 2, then 3.
    searched = data.model.reader.queries([query.text for query, _ in pairs])
    assert {tuple(own.tokens) for own in searched} == {
        tuple(row[row != 0]) for row in batch["encoder_input_tokens"]
    }
    assert [stored.table.docid(stored.table.rows[name]) for name in ("10", "11")] == [
        "<a_1> <b_10> #0",
        "<a_1> <b_10> #1",
    ]


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("plain.csv", "user,item,time\n", "{0},{1},{2}\n"),
        (
            "excel.csv",
            "\ufeffOrders\r\n\r\nTimestamp;Item ID;User ID;rating\r\n",
            "{2},5;{1};{0};4\r\n;;;\r\n",
        ),
        ("dates.tsv", "USER\tITEM\tDATE\n", "{0}\t{1}\t2024-03-{2:02}\n"),
        ("amazon.jsonl", "", '{{"reviewerID": "{0}", "asin": "{1}", "unixReviewTime": {2}}}\n'),
    ],
)
def test_a_table_is_put_in_order_of_time_and_split(tmp_path, name, header, row):
    (path := tmp_path / name).write_bytes((header + "".join(row.format(*r) for r in ROWS)).encode())
    splits = read_histories(path, USUAL).splits
    assert {
        name: [(query.text, judged.document_id) for query, judged in zip(*own, strict=True)]
        for name, own in splits.items()
    } == {
        "train": [("tea", "red jam"), ('"red jam"', "tea")],
        "dev": [('tea "red jam"', "egg")],
        "test": [('tea "red jam" egg', "oat")],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,when\na,x,3\n", "has no time"),
        ("user,item,time\na,x,1/2/2020\n", r"h.csv:2: the time '1/2/2020' is not clear"),
        ("user,item,time\na,x,3\na,y,2020-01-01\n", "h.csv:3: the times mix"),
        ("user;item;time\na;x;1,200\n", "the time '1,200' is not clear"),
        ("user,item,time\na,,3\n", "h.csv:2: the id '' is empty"),
        ("user,item,time\na,x,3\n", "nothing to train on"),
        ("a,x,5,100\na,y,5,200\n", "no header.*--column user=N"),
    ],
)
def test_a_table_that_is_unclear_is_refused(tmp_path, text, message):
    (path := tmp_path / "h.csv").write_text(text)
    with pytest.raises(DsiError, match=message):
        read_histories(path, USUAL)


def test_ids_that_differ_only_in_case_are_named(tmp_path, capsys):
    (path := tmp_path / "h.csv").write_text("user,item,time\nann,x,1\nann,y,2\nAnn,z,3\n")
    read_histories(path, USUAL)
    assert "'ann' and 'Ann' look alike, and count as two users" in capsys.readouterr().err


def test_columns_can_be_numbered(tmp_path):
    (path := tmp_path / "u.data").write_text("a\tx\t5\t200\na\ty\t1\t100\n")
    reading = ReadOptions(columns={"user": "1", "item": "2", "time": "4"})
    assert read_histories(path, reading).splits["train"].queries[0].text == "y"


def test_items_get_docids_from_their_text(letter, tmp_path):
    items, options = (
        dict(enumerate(dummies.TOPICS.values())),
        {"recipe": "tiger", "prepare_only": True},
    )
    with pytest.raises(DsiError, match="rq docids are made from the items' text; give --items"):
        build_t5(letter[0], tmp_path, **options)
    with pytest.raises(DsiError, match="--items lacks 1 item"):
        build_t5(letter[0], tmp_path, items=dict(list(items.items())[1:]), **options)
    build_t5(letter[0], tmp_path, items=items, docids="keywords", **options)
    assert set(StoredIndex.open(str(tmp_path)).table.docid(0).split()) < set(
        items[0].lower().split()
    )


def test_items_come_and_go(tiger, tmp_path):
    index = Index.load(shutil.copytree(tiger, tmp_path / "index"))
    with pytest.raises(DsiError, match="give --docids FILE"):
        index.add({"new": ""})
    with pytest.raises(DsiError, match="histories cannot be synced"):
        index.sync()
    (docids := tmp_path / "new.json").write_text(json.dumps({"new": ["<a_0>", "<b_1>"]}))
    index.add({"new": ""}, docids=docids, steps=0)
    index.remove(["5"])
    assert {hit.id for hit in index.search(["new", 4], 12)} == {"new", *map(str, np.arange(12))} - {
        "5"
    }


def test_a_server_refuses_an_unknown_item_before_it_joins_a_batch(tiger, monkeypatch):
    monkeypatch.setattr(searcher, "_warmed", lambda snapshot: snapshot)
    with contextlib.closing(searcher.Searcher(str(tiger))) as server:
        with pytest.raises(DsiError, match="no item '99'"):
            server.submit(searcher.Asked("1 99", 1, Filter()))
        assert server.submit(searcher.Asked("1 2", 1, Filter())).result().hits[0].id == "3"


def test_a_history_that_loses_its_beginning_is_counted(tiger, capsys):
    model = TaskData.of(StoredIndex.open(str(tiger))).model.changed("tasks", query_length=4)
    assert model.reader.count_cut(["1 2", "1 2 3"]) == 1
    assert "1 of 2 queries are cut: the model reads only the last 4 " in capsys.readouterr().err
