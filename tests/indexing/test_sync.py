import os
import random
import shutil
from pathlib import Path

import pytest

from dsi_t5x import DsiError, Index, SyncChanges
from dsi_t5x.app.corpus.sources import read_corpus
from dsi_t5x.nn.embedder import Embedder
from tests.dummies import TOPICS, build_pag, build_t5
from tests.indexing.folders import NOTES, held, texts, write


def test_after_any_edits_it_holds_what_a_fresh_build_reads(project):
    rng = random.Random(0)
    (project / "notes/old.txt").unlink()
    for turn in range(8):
        for step in range(3):
            file = rng.choice(sorted(project.glob("notes/*/*")))
            new = (
                file.parents[1] / rng.choice("ab") / f"{turn}-{step}{rng.choice(['.md', '.html'])}"
            )
            rng.choice(
                [
                    lambda file, new: file.write_text(f"{file.read_text()} More."),
                    lambda file, new: file.write_text(f"\n{file.read_text()}"),
                    lambda file, new: file.rename(new),
                    lambda file, new: file.unlink(),
                    lambda file, new: new.write_text(f"About {new.stem}."),
                ]
            )(file, new)
        if turn % 3 == 1:
            project = project.rename(project.with_name(f"moved-{turn}"))
        Index.load(project / "index").sync()
        assert held(project / "index") == {
            d.id: d for d in read_corpus(project / "notes").documents
        }


def test_one_commit_embeds_only_new_text_and_a_dry_run_none(dsi, project, monkeypatch):
    real, embedded = Embedder.embed_tokens, []
    monkeypatch.setattr(
        Embedder, "embed_tokens", lambda s, t, *a: embedded.extend(t) or real(s, t, *a)
    )
    write(
        project / "notes",
        {"a/bread.md": "Sourdough.", "tea.md": "Oolong.", "a/chess.md": f"\n\n{TOPICS['chess']}"},
    )
    (project / "notes/a/volcano.md").unlink()
    assert (
        "Would remove 1 document: 'a/volcano.md'" in dsi("sync", project / "index", "--dry-run")[1]
    )
    index = Index.load(project / "index")
    assert index.sync()[:3] == (["tea.md"], ["a/bread.md"], ["a/volcano.md"])
    assert index.sync()[:3] == ([], [], [])
    assert len(embedded) == 2
    assert [path.name for path in project.glob("index/build-*")] == ["build-2"]
    assert index.search("checkmated")[0].passage.line == 3


def test_a_source_that_is_not_mounted_empties_nothing(project, tmp_path):
    index, mount = Index.load(project / "index"), tmp_path / "mount"
    for files, message in [
        ({}, "is missing"),
        ({".keep": ""}, "no readable document"),
        ({"NOT_MOUNTED": "x"}, "--force"),
    ]:
        with pytest.raises(DsiError, match=message):
            index.sync(write(mount, files))
    assert len(index) == len(NOTES)
    assert index.sync(mount, force=True).added == ["NOT_MOUNTED"]


def test_add_and_remove_follow_a_project_that_has_moved(dsi, project, monkeypatch):
    monkeypatch.chdir(project)
    (project / "notes/a/chess.md").rename(project / "notes/CHESS")
    _, out, notes = dsi("add", "index", "notes/a/bread.md")
    assert "Left unchanged 1 document: 'a/bread.md'" in out
    assert "1 indexed file is gone, which dsi sync would remove: 'a/chess.md'" in notes
    assert Index.load("index").add("notes/CHESS").added == ["CHESS"]
    assert dsi("remove", "index", "notes/a/chess.md", "notes/b/")[1] == "Removed 7 documents.\n"
    assert {hit.id[:2] for hit in Index.load("index").search("x", under="a")} == {"a/"}
    assert dsi("search", "index", "x", "--under", "notes/a")[1].count("score") == 5


def test_a_table_is_synced_under_a_t5(tmp_path):
    rows = (
        write(tmp_path, {"rows.csv": "key,text,team\n1,Lava,ops\n2,Snow,ops\n3,Ash,web\n"})
        / "rows.csv"
    )
    index = build_t5(rows, tmp_path / "index", columns={"id": "key"}, steps=1)
    rows.write_text("key,text,team\n1,Lava,web\n3,Ash,web\n4,Ice,ops\n")
    assert index.sync(steps=1) == SyncChanges(["4"], ["1"], ["2"], ["3"])
    assert {hit.id for hit in index.search("lava", where={"team": "web"})} == {"1", "3"}


def deny(monkeypatch, path):
    """File modes do not bind root, so the calls that open and list are made to fail."""

    def guarded(real):
        def call(name, *args, **kwargs):
            if isinstance(name, str | Path) and Path(name) == path:
                raise PermissionError(13, "Permission denied", str(name))
            return real(name, *args, **kwargs)

        return call

    for target, real in {"os.scandir": os.scandir, "io.open": open, "builtins.open": open}.items():
        monkeypatch.setattr(target, guarded(real))


@pytest.mark.parametrize("harm", ["folder", "file", "encoding", "link"])
def test_only_a_file_that_is_known_to_be_gone_is_removed(project, monkeypatch, capsys, harm):
    file = project / "notes/a/chess.md"
    if harm == "encoding":
        file.write_bytes("Échecs, déjà joués".encode("cp1252"))
    elif harm == "link":
        file.unlink()
        file.symlink_to(project / "notes/unmounted/chess.md")
    else:
        deny(monkeypatch, file if harm == "file" else file.parent)
    (project / "notes/b/violin.md").unlink()
    assert Index.load(project / "index").sync(force=True)[:3] == ([], [], ["b/violin.md"])
    assert "that could not be read again" in capsys.readouterr().err
    assert texts(project / "index")["a/chess.md"] == TOPICS["chess"]


def test_the_rows_of_tables_in_an_unreadable_folder_stay(tmp_path, monkeypatch):
    tables = write(tmp_path / "t", {"a.csv": "id,text\n1,Lava\n", "s/b.csv": "id,text\n2,Ash\n"})
    index = build_pag(tables, tmp_path / "index")
    deny(monkeypatch, tables / "s")
    assert index.sync()[:3] == ([], [], [])


def test_a_subfolder_that_has_become_empty_needs_force_and_a_deleted_one_does_not(project):
    index = Index.load(project / "index")
    shutil.rmtree(share := project / "notes/a")
    assert len(index.sync(dry_run=True).removed) == 6
    share.mkdir()
    with pytest.raises(DsiError, match=r"notes/a has become empty.*--force"):
        index.sync()
    assert len(index) == len(NOTES)
    assert len(index.sync(force=True).removed) == 6


def test_removed_text_leaves_a_build_that_has_lost_its_marker(project):
    (project / "index/build-1/dsi-inputs.json").unlink()
    Index.load(project / "index").remove("a/chess.md")
    assert not (project / "index/build-1").exists()
