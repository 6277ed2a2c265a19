"""What the user added, removed or excluded stays so, until the user undoes it."""

import shutil

import pytest

from dsi_t5x import Index
from tests.dummies import build_pag
from tests.indexing.folders import NOTES, as_version_2, held, texts, write

NOTHING = ([], [], [])


@pytest.mark.parametrize("version", [2, 3])
def test_what_was_added_from_elsewhere_outlasts_syncs_and_moves(project, version):
    write(project, {"work/todo.txt": "Call the plumber.", "rows.csv": "id,text\nr1,A row.\n"})
    index = Index.load(project / "index")
    for source in (project / "work", project / "rows.csv", {"tea": "Steep it."}, ["A bare text."]):
        index.add(source)
    if version == 2:
        as_version_2(project / "index")
    shutil.rmtree(project / "work")
    (project / "notes/a/chess.md").unlink()
    index = Index.load(project.rename(project.with_name("moved")) / "index")
    assert index.sync()[:3] == ([], [], ["a/chess.md"])
    assert (index.sync()[:3], len(index)) == (NOTHING, len(NOTES) + 3)


def test_a_table_of_version_2_keeps_the_rows_of_another(tmp_path):
    write(tmp_path, {"rows.csv": "text\nLava\nSnow\n", "more.csv": "text\nAsh\n"})
    index = build_pag(tmp_path / "rows.csv", tmp_path / "index")
    index.add(tmp_path / "more.csv")
    as_version_2(tmp_path / "index")
    write(tmp_path, {"rows.csv": "text\nLava\n"})
    assert index.sync()[:3] == ([], [], ["rows.csv#2"])


def test_what_was_removed_stays_out_until_it_is_named(project, capsys):
    index, notes = Index.load(project / "index"), project / "notes"
    index.remove(["a/chess.md", notes / "b"])
    write(notes, {"a/chess.md": "Edited since.", "b/new.md": "In a removed folder."})
    assert index.sync()[:3] == NOTHING
    assert index.add(notes).added == index.add(notes / "a").added == []
    assert "that dsi remove took out" in capsys.readouterr().err

    assert index.add(notes / "b/violin.md").added == ["b/violin.md"]
    write(notes, {"b/violin.md": "It is followed again."})
    assert index.sync()[:3] == ([], ["b/violin.md"], [])
    assert index.sync()[:3] == NOTHING
    assert len(index.add(notes / "b").added) == 6
    assert index.add(notes / "a/chess.md").added == ["a/chess.md"]
    assert index.sync()[:3] == NOTHING


def test_excludes_add_up_and_hold_for_an_added_folder(project):
    index, notes = Index.load(project / "index"), project / "notes"
    write(notes, {"a/old.md": "Excluded at first.", "b/draft.md": "Not yet."})
    assert index.sync(exclude="chess.*")[:3] == (["b/draft.md"], [], ["a/chess.md"])
    assert index.add(notes).added == index.add(notes / "a").added == []
    write(notes, {"a/later.md": "Excluded by an add."})
    assert index.add(notes, exclude="later.*").added == []
    assert index.add(notes / "old.txt").added == ["old.txt"]
    assert index.sync()[:3] == NOTHING
    assert index.sync(exclude="*.txt").removed == ["old.txt"]


def test_to_add_with_include_narrows_no_later_sync(project):
    index = Index.load(project / "index")
    assert index.add(write(project / "notes", {"x.log": "Up."}), include="*.log").added == ["x.log"]
    assert index.sync()[:3] == NOTHING


def test_a_file_of_the_source_is_followed_though_it_was_added_by_hand(project):
    index, notes = Index.load(project / "index"), project / "notes"
    write(notes, {"a/chess.md": "A slip.", "a/tea.md": "Steep it."})
    assert index.add(notes / "a")[:2] == (["a/tea.md"], ["a/chess.md"])
    write(notes, NOTES)
    (notes / "a/tea.md").unlink()
    assert index.sync()[:3] == ([], ["a/chess.md"], ["a/tea.md"])


def test_edits_hold_for_a_source_in_memory(tmp_path):
    source = {"a": "Lava.", "b": "Snow.", "c": "Ash."}
    index = build_pag(source, tmp_path)
    index.remove("a")
    index.add({"b": "Corrected.", "d": "Ice."})
    assert index.sync(source)[:3] == NOTHING
    assert index.sync(source | {"b": "Newer."})[:3] == ([], ["b"], [])
    assert texts(tmp_path) == {"b": "Newer.", "c": "Ash.", "d": "Ice."}
    index.add({"a": "In the place of one that was removed."})
    assert index.sync(source | {"b": "Newer."})[:3] == NOTHING


def test_reset_forgets_options_and_edits(dsi, project):
    index = Index.load(project / "index")
    index.remove("a/chess.md")
    index.add({"tea": "Steep it."})
    assert (
        "Would remove 1 document: 'tea'"
        in dsi("sync", project / "index", "--reset", "--dry-run")[1]
    )
    assert dsi("sync", project / "index", "--reset")[0] == 0
    assert held(project / "index").keys() == {*NOTES, "old.txt"}
    assert index.sync()[:3] == NOTHING
