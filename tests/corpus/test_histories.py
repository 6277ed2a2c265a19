"""Histories and catalogues in the layouts in which they are published."""

import json

import numpy as np
import pytest

from dsi_t5x import DsiError
from dsi_t5x.app.corpus.histories import read_histories, split_of_histories
from dsi_t5x.app.corpus.options import USUAL, ReadOptions
from dsi_t5x.app.store.stored_index import StoredIndex
from tests.corpus.test_formats import saved
from tests.dummies import build_t5

EVENTS = [(7, 30, 2), (7, 9, 3), (7, 41, 11), (7, 52, 14), (8, 41, 5), (8, 30, 6), (8, 9, 20)]
"""A user, an item and a day."""
SPLITS = {
    "train": ["30 > 9"],
    "dev": ["30 9 > 41", "41 > 30"],
    "test": ["30 9 41 > 52", "41 30 > 9"],
}


def rows(form, events=EVENTS):
    return "".join(form.format(*event) + "\n" for event in events)


def pairs(split):
    return [f"{query.text} > {judged.document_id}" for query, judged in zip(*split, strict=True)]


def read(path, reading=USUAL):
    return {name: pairs(own) for name, own in read_histories(path, reading).splits.items()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pairs.txt", rows("{} {}")),
        ("pairs.csv", "user,item\n" + rows("{},{}")),
        ("ratings.dat", rows("{}::{}::3::9000000{:02}", EVENTS[::-1]).replace("8::", "u8::")),
        ("ratings.dat", "user::item::time\n" + rows("{}::{}::{}")),
        ("u.data", rows("{}\t{}\t3.5\t9000000{:02}")),
        ("days.csv", rows("{};{};2021-05-{:02}")),
        ("a.inter", "user_id:token\titem_id:token\ttimestamp:float\n" + rows("{}\t{}\t{}")),
        *[("lines.txt", "7 30 9 41 52\n8 41 30 9\n".replace(" ", mark)) for mark in " \t,;|"],
        ("lines.tsv", "7\t30,9,41,52\n8\t41,30,9\n"),
        ("lines.txt", "user items\n7 30 9 41 52\n8 41 30 9\n"),
        ("cells.csv", "user,item\n7,\"['30', '9', '41', '52']\"\n8,\"[41, 30, 9]\"\n"),
        ("times.csv", "user,items,times\n7,52|9|30|41,9|2|1|3\n8,9|30|41,3|2|1\n"),
        ("target.csv", "user,history,next_item\n7,30 9 41,52\n8,41 30,9\n"),
        (
            "times.jsonl",
            '{"user": 7, "items": [9, 52, 30, 41], "timestamps": [2, 10, 1, 3]}\n'
            '{"user": 8, "items": [9, 41, 30], "timestamps": [9, 4, 5]}\n',
        ),
        (
            "target.jsonl",
            '{"user": 7, "items": [30, 9, 41], "target": 52}\n'
            '{"user": 8, "items": [41, 30], "target": 9}\n',
        ),
    ],
)
def test_each_layout_gives_the_same_splits(tmp_path, name, content):
    assert {n: sorted(own) for n, own in read(saved(tmp_path, name, content)).items()} == SPLITS


@pytest.mark.parametrize(
    "date",
    ["2021/05/{2:02}", "{2} May 2021", '"May {2}, 2021 1:05 PM"', "{2}.5.2021", "5/{2}/2021"],
)
def test_dates_are_put_in_order(tmp_path, date):
    content = "user,item,date\n" + rows("{0},{1}," + date, [*EVENTS[3::-1], *EVENTS[4:]])
    assert read(saved(tmp_path, "orders.csv", content)) == SPLITS


@pytest.mark.parametrize(
    "dates", [["03/04/2021"], ["13/4/2021", "4/13/2021"], ["4 May"], ["1/2/21"]]
)
def test_a_date_with_two_readings_is_refused(tmp_path, dates):
    content = "user,item,date\n" + "".join(f"7,30,{date}\n" for date in dates)
    with pytest.raises(DsiError, match=r"csv:2: the time .* is not clear"):
        read(saved(tmp_path, "orders.csv", content))


def test_a_repeated_row_counts_once_and_a_later_return_stays(tmp_path, capsys):
    content = "user,item,time\n" + rows("{},{},{}", [*EVENTS, EVENTS[3], (8, 9, 21)])
    assert read(saved(tmp_path, "a.csv", content))["test"] == ["30 9 41 > 52", "41 30 9 > 9"]
    assert "left out 1 repeat " in capsys.readouterr().err


def test_a_list_that_is_named_as_the_item_keeps_its_target(tmp_path):
    path = saved(tmp_path, "a.jsonl", json.dumps({"user": 7, "seen": [30, 9, 41], "target": 52}))
    table = saved(tmp_path, "a.csv", "user,history,target\n7,30 9 41,52\n")
    assert read(table, ReadOptions(columns={"item": "history"}))["test"] == ["30 9 41 > 52"]
    assert read(path, ReadOptions(columns={"item": "seen"}))["test"] == ["30 9 41 > 52"]


@pytest.mark.parametrize(
    ("content", "flag", "reading"),
    [
        (
            '{"user": 7, "items": [9, 30, 41, 52], "when": [2, 1, 3, 4]}',
            "--column time=NAME",
            {"columns": {"time": "when"}},
        ),
        ("7 30 9 41 52\n8 1 2 3 4\n", "--format histories=lines", {"format": "lines"}),
        (
            "user,item,stars\n" + rows("{},{},{}"),
            "--column time=none",
            {"columns": {"time": "none"}},
        ),
    ],
)
def test_an_unclear_layout_is_refused_with_the_flag_that_reads_it(tmp_path, content, flag, reading):
    with pytest.raises(DsiError, match=flag):
        read(path := saved(tmp_path, "a.txt", content))
    assert read(path, ReadOptions.of("histories", **reading))["test"][0] == "30 9 41 > 52"


def test_lists_of_two_lengths_are_refused(tmp_path):
    with pytest.raises(DsiError, match="give each item one time"):
        read(saved(tmp_path, "a.jsonl", '{"user": 7, "items": [1, 2, 3], "time": [1, 2]}'))


def test_a_file_that_is_one_split_is_not_split_again(tmp_path):
    content = "user_id,parent_asin,timestamp,history\n7,30,1,\n7,9,2,30\n7,41,3,30 9\n7,52,4,9 41\n"
    every = ["30 > 9", "30 9 > 41", "9 41 > 52"]
    assert read(saved(tmp_path, "Toys.train.csv", content)) == {"train": every}
    for name in "Toys.test.csv", "Toys.valid.csv", "later.csv":
        assert pairs(split_of_histories(saved(tmp_path, name, content), "test", USUAL)) == every


@pytest.mark.parametrize(
    "contents",
    [
        ["user,history,item\n" + own for own in ("7,30,9", "7,30 9,41", "7,30 9 41,52")],
        ["user,item,time\n" + own for own in ("7,30,1\n7,9,2", "7,41,3", "7,52,4")],
        ["user,items\n" + own for own in ("7,30 9", "7,30 9 41", "7,30 9 41 52")],
    ],
)
def test_a_folder_has_a_file_for_each_split(tmp_path, contents):
    for split, content in zip(("train", "valid", "test"), contents, strict=True):
        saved(tmp_path, f"Toys.{split}.csv", content)
    assert read(tmp_path) == {name: own[:1] for name, own in SPLITS.items()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("films.dat", "1::Kite, A (1990)::Red|Blue\n2::Drum::\n"),
        ("films.csv", 'movieId,title,description\n1,"Kite, A (1990)",Red|Blue\n2,Drum,\n'),
        (
            "meta.jsonl",
            '{"parent_asin": "1", "title": "Kite, A (1990)", "description": ["Red|Blue"]}\n'
            '{"parent_asin": "2", "title": "Drum", "description": []}\n',
        ),
        (
            "meta.json",
            "{'asin': '1', 'title': 'Kite, A (1990)', 'description': 'Red|Blue'}\n"
            "{'asin': '2', 'title': 'Drum'}\n",
        ),
    ],
)
def test_catalogues(tmp_path, name, content):
    histories = saved(tmp_path, "a.json", '{"ann": [1, 2]}')
    corpus = read_histories(histories, USUAL, saved(tmp_path, name, content))
    expected = [("1", "Red|Blue", "Kite, A (1990)"), ("2", "", "Drum")]
    assert [document.core for document in corpus.documents] == expected


def test_vectors_are_in_the_order_of_the_items_ids(tmp_path, capsys):
    path, out = saved(tmp_path, "a.txt", rows("{} {}")), tmp_path / "out"
    vectors, gin = (
        np.array([[1, 0], [1, 0.1], [-1, 0], [-1, 0.1]]),
        ["Clustering.k=2", "Clustering.c=2"],
    )
    build_t5(
        path, out, gin, recipe="tiger", docids="semantic", embeddings=vectors, prepare_only=True
    )
    table = StoredIndex.open(str(out)).table
    cluster = {name: table.docid(row)[0] for name, row in table.rows.items()}
    assert cluster["9"] == cluster["30"] != cluster["41"] == cluster["52"]
    assert "first row is item '9' and the last is item '52'" in capsys.readouterr().err
    with pytest.raises(DsiError, match="rows' order as --items"):
        read_histories(saved(tmp_path, "b.json", '{"ann": ["z", "a"]}'), USUAL, has_vectors=True)


def test_the_columns_of_the_indexed_file_are_not_applied_to_another(tmp_path, dsi):
    path, out = saved(tmp_path, "a.csv", "who,item\n" + rows("{},{}")), tmp_path / "out"
    build_t5(path, out, recipe="tiger", docids="atomic", columns={"user": "who"}, steps=0)
    other = saved(tmp_path, "b.csv", "user,history,target\n7,30 9 41,52\n")
    assert dsi("eval", out, path, "--dry-run")[1] == "Read 2 judged queries.\n"
    assert dsi("eval", out, other, "--dry-run")[1] == "Read 1 judged query.\n"
