import random
import shutil

import pytest

from dsi_t5x import DsiError, Index, SyncChanges
from dsi_t5x.corpus.sources import read_corpus
from dsi_t5x.indexing.request import Request
from dsi_t5x.models.on_encoder import ModelOnEncoder
from dsi_t5x.store.stored_index import StoredIndex
from tests.corpus.test_folders import write
from tests.dummies import TOPICS, build_fast, build_pag, build_t5

NOTES = {f"{'ab'[i % 2]}/{name}.md": text for i, (name, text) in enumerate(TOPICS.items())}


@pytest.fixture
def project(shared_folder, tmp_path):
    """A copy, so each test begins with a project that has moved."""

    def build(folder):
        build_pag(
            write(folder / "notes", NOTES | {"old.txt": "x"}), folder / "index", exclude="old.*"
        )
        (folder / "manifest.json").touch()

    return shutil.copytree(shared_folder("project", build), tmp_path / "project")


def contents(documents):
    return {d.id: d for d in documents}


def held(folder):
    stored = StoredIndex.open(str(folder))
    return contents(stored.files.read_documents(stored.table))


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
        assert held(project / "index") == contents(read_corpus(project / "notes").documents)


def test_one_commit_embeds_only_new_text_and_a_dry_run_none(dsi, project, monkeypatch):
    real, embedded = ModelOnEncoder.embed_passages, []
    monkeypatch.setattr(
        ModelOnEncoder,
        "embed_passages",
        lambda s, p, c: embedded.extend(c.documents) or real(s, p, c),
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
    assert [d.id for d in embedded] == ["a/bread.md", "tea.md"]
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


@pytest.mark.parametrize("build", [build_fast, build_t5])
def test_a_table_is_synced_under_the_other_recipes(build, tmp_path):
    rows = (
        write(tmp_path, {"rows.csv": "key,text,team\n1,Lava,ops\n2,Snow,ops\n3,Ash,web\n"})
        / "rows.csv"
    )
    index = build(rows, tmp_path / "index", columns={"id": "key"}, steps=1)
    rows.write_text("key,text,team\n1,Lava,web\n3,Ash,web\n4,Ice,ops\n")
    assert index.sync(steps=1) == SyncChanges(["4"], ["1"], ["2"], ["3"])
    assert {hit.id for hit in index.search("lava", where={"team": "web"})} == {"1", "3"}


def test_an_index_that_knew_only_text_files_is_not_stale(tmp_path, monkeypatch, capsys):
    notes, real = write(tmp_path / "notes", NOTES), Request.job
    with monkeypatch.context() as patch:
        patch.setattr(
            Request, "job", lambda self: (job := real(self), vars(job).update(source=None))[0]
        )
        index = build_pag(notes, tmp_path / "index")
    write(notes, {"page.html": "New", ".gitignore": "chess.md"})
    build_pag(notes, tmp_path / "index")
    assert "is up to date" in capsys.readouterr().err
    assert index.sync()[:3] == (["page.html"], [], ["a/chess.md"])


def test_removed_text_leaves_a_build_that_has_lost_its_marker(project):
    (project / "index/build-1/dsi-inputs.json").unlink()
    Index.load(project / "index").remove("a/chess.md")
    assert not (project / "index/build-1").exists()
