"""Which recipe a build takes, and building from another index."""

import json
import shutil

import pytest

from dsi_t5x import Document, DsiError, Index
from dsi_t5x.app.store.stored_index import StoredIndex
from tests import dummies
from tests.dummies import TOPICS, build_pag, build_t5, t5_bindings
from tests.indexing.folders import NOTES, held, write
from tests.stored.make import STORED

SMALL = ["Codes.size = 4", "Codes.grid_positions = 16", "Encoder.max_length = 64"]


def test_no_binding_chooses_the_recipe(tmp_path):
    gin = [*SMALL, "T5Config.dtype = 'bfloat16'"]
    info = Index.build(TOPICS, tmp_path, model=dummies.folder(), gin=gin).info()
    assert (info["recipe"], info["settings"]["network"]["dtype"]) == ("pag", "bfloat16")


def test_the_folder_keeps_its_recipe_and_a_prepared_one_is_the_papers(tmp_path):
    gin = [*t5_bindings(), "Pretrained.weights = None"]
    assert Index.build(TOPICS, tmp_path, prepare_only=True, gin=gin).info()["recipe"] == "paper"
    options = {"model": dummies.folder(), "gin": SMALL, "prepare_only": True, "overwrite": True}
    Index.build(TOPICS, tmp_path, recipe="pag", **options)
    assert Index.build(TOPICS, tmp_path, **options).info()["recipe"] == "pag"


@pytest.mark.parametrize(
    ("build", "binding", "options"),
    [
        (build_pag, "Clustering.c = 10", {}),
        (build_pag, "Ripor.dim = 8", {}),
        (build_t5, "Pag.look_ahead = 8", {}),
        (build_t5, "Clustering.c = 10", {"docids": "naive"}),
        (build_t5, "Training.epochs = 2", {"prepare_only": True}),
    ],
)
def test_a_binding_that_would_do_nothing_is_refused(tmp_path, build, binding, options):
    with pytest.raises(DsiError, match=f"{binding.split()[0]} does nothing"):
        build(TOPICS, tmp_path / "index", gin=[binding], **options)
    assert not (tmp_path / "index").exists()


@pytest.mark.parametrize("version", [1, 2])
def test_a_fast_index_says_how_to_rebuild_it_and_that_works(dsi, beir, tmp_path, version):
    old = shutil.copytree(STORED / f"version-{version}/fast", tmp_path / "old")
    for command in (["add", old, beir], ["sync", old, beir], ["train", old]):
        status, _, notes = dsi(*command)
        assert (status, notes.count("\n")) == (1, 1)
        assert f"dsi index {old} --out NEW" in notes
    before, gin = held(old), [f"--gin={binding}" for binding in SMALL]
    for out in (["--out", tmp_path / "new"], ["--out", old, "--overwrite"]):
        status, _, notes = dsi("index", old, *out, "--model", dummies.folder(), *gin)
        assert status == 0, notes
        info = Index.load(out[1]).info()
        assert (info["recipe"], info["training_queries"], held(out[1])) == ("pag", 2, before)


def test_a_rebuilt_index_has_the_fields_queries_source_and_edits_of_the_old(project, capsys):
    index, new = Index.load(project / "index"), project / "far/away/new"
    index.add([Document("tea", "Steep it.", fields={"team": "ops"})])
    index.remove("a/chess.md")
    (made := project / "made.jsonl").write_text(json.dumps({"id": "tea", "queries": ["brew"]}))
    index.train(queries={"q": "zzz"}, qrels=[("q", "tea")], generated_queries=made)
    build_pag(project / "index", new)
    build_pag(project / "index", new)
    assert "is up to date" in capsys.readouterr().err
    assert held(new) == held(project / "index")
    assert dict(StoredIndex.open(str(new)).files.generated()) == {"tea": ["brew"]}

    moved = project.rename(project.with_name("moved"))
    write(moved / "notes", {"new.md": "New."})
    rebuilt = Index.load(moved / "far/away/new")
    assert rebuilt.sync()[:3] == (["new.md"], [], [])
    assert (rebuilt.search("zzz")[0].id, len(rebuilt)) == ("tea", len(NOTES) + 1)
