"""A table with no id column. Judgements name its rows, so no id may pass to another row."""

import random

import pytest

from dsi_t5x import Index
from tests.dummies import TOPICS, build_pag
from tests.indexing.folders import texts

A, B, C, D, *OTHERS = TOPICS.values()


@pytest.fixture
def save(tmp_path):
    def write(*rows, state="open"):
        lines = "".join(f'"{row}",{state}\n' for row in rows)
        (tmp_path / "t.csv").write_text(f"text,state\n{lines}")
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize("command", [Index.sync, Index.add])
def test_an_inserted_row_takes_no_id_and_no_query(save, tmp_path, command):
    asked = {"queries": {"q": "zzz"}, "qrels": [("q", "t.csv#2")]}
    index = build_pag(save(A, B, C), tmp_path / "index", **asked)
    changes = command(index, save(D, A, B, C))
    assert (changes.added, changes.replaced) == (["t.csv#4"], [])
    assert index.search("zzz")[0].text == B


def test_rows_keep_their_ids_through_any_shuffle_and_no_id_is_used_twice(save, tmp_path):
    rng, rows, unused = random.Random(0), [A, B, C, D], list(OTHERS)
    index = build_pag(save(*rows), tmp_path / "index")
    ever = texts(tmp_path / "index")
    for turn in range(5):
        rows = [*rng.sample(rows, len(rows) - 1), *(unused.pop() for _ in range(1 + turn % 2))]
        index.sync(save(*rng.sample(rows, len(rows)), state=f"state {turn // 2}"))
        now = texts(tmp_path / "index")
        assert sorted(now.values()) == sorted(rows)
        assert all(ever.setdefault(name, text) == text for name, text in now.items())
    assert len(ever) == len(set(ever.values()))


def test_a_row_that_is_edited_in_its_place_keeps_its_id(save, tmp_path):
    index = build_pag(save(A, B, C), tmp_path / "index")
    assert index.sync(save(D, A, f"{B} Softly.", OTHERS[0]))[:3] == (
        ["t.csv#4", "t.csv#5"],
        ["t.csv#2"],
        ["t.csv#3"],
    )


def test_a_removed_row_stays_out_and_takes_neither_its_twin_nor_a_new_row(save, tmp_path):
    index = build_pag(save(A, A, B, C), folder := tmp_path / "index")
    index.remove(["t.csv#1", "t.csv#4"])
    assert index.sync(save(C, A, A, B, D, state="closed")).added == ["t.csv#5"]
    assert texts(folder) == {"t.csv#2": A, "t.csv#3": B, "t.csv#5": D}
    manifest = (folder / "manifest.json").read_text()
    assert index.sync().added == index.add(tmp_path / "t.csv").added == []
    assert (folder / "manifest.json").read_text() == manifest


def test_bare_texts_keep_their_numbers(tmp_path):
    index = build_pag([A, B, C], tmp_path)
    index.remove("2")
    assert index.add([D]).added == ["3"]
    index.sync([OTHERS[0], B, A, C])
    assert texts(tmp_path) == {"0": A, "1": B, "3": D, "4": OTHERS[0]}
