import dataclasses
import json
import shutil
import time
import zlib

import hypothesis
import pytest
from hypothesis import strategies as st

from dsi_t5x import DsiError, Index
from dsi_t5x.app.indexing.digests import digest
from dsi_t5x.app.store import writer
from dsi_t5x.app.store.build_folder import BuildFolder
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.settings import Generation
from dsi_t5x.store.manifest import MANIFEST, read_manifest
from tests.dummies import build_t5


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".dsi-lock")
    return {path: path.read_bytes() for path in files}


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "moved")


def test_a_moved_index_is_up_to_date_and_searches_alike(folder, trained, beir, tiny, capsys):
    before = contents(folder)
    assert build_t5(beir, folder, **tiny).search("lava") == Index.load(trained).search("lava")
    assert "is up to date" in capsys.readouterr().err
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"steps": 5}, "steps or minutes"),
        ({"seed": 1}, "seed"),
        ({"docids": "atomic"}, "docids"),
        ({"gin": "Decoding.beam_size = 3"}, r"settings \(Decoding.beam_size\)"),
        ({"qrels": [("t1", "comet")]}, "training queries"),
    ],
)
def test_a_finished_index_is_not_replaced_unasked(folder, beir, tiny, change, named):
    before = contents(folder)
    with pytest.raises(DsiError, match=f"differs in: {named}; .*--overwrite"):
        build_t5(beir, folder, **tiny | change)
    assert contents(folder) == before


def test_an_index_from_before_a_setting_was_added_is_up_to_date(folder, beir, tiny, capsys):
    content = json.loads((folder / MANIFEST).read_text())
    del content["crc32"], content["settings"]["architecture"]
    content["inputs"]["settings"] = digest([content["recipe"], content["settings"]])
    crc = zlib.crc32(json.dumps(content, sort_keys=True).encode())
    (folder / MANIFEST).write_text(json.dumps(content | {"crc32": crc}))
    build_t5(beir, folder, **tiny)
    assert "is up to date" in capsys.readouterr().err


def test_damage_to_an_open_index_is_not_copied_into_its_next_build(folder):
    index = Index.load(folder)
    time.sleep(0.02)  # A file's clock ticks more slowly than ours.
    path = folder / "build-1" / "corpus.jsonl"
    path.write_bytes(path.read_bytes().replace(b"Lava", b"Java"))
    with pytest.raises(DsiError, match=r"corpus\.jsonl is damaged"):
        index.remove("comet")


def test_overwrite_replaces_the_index_and_nothing_else(folder):
    (folder / "build-2").mkdir()
    (folder / "build-2" / "mine.txt").write_text("mine")
    index = build_t5(["new"], folder, prepare_only=True, overwrite=True)
    assert len(index) == 1
    assert not (folder / "build-1").exists()
    assert (folder / "build-2" / "mine.txt").read_text() == "mine"


def test_a_failed_overwrite_leaves_the_old_index(folder, monkeypatch):
    def full_disk(*args):
        raise OSError("No space left on device")

    before = Index.load(folder).search("lava")
    monkeypatch.setattr(BuildFolder, "write_data", full_disk)
    with pytest.raises(DsiError, match=r"No space left on device; .*make room"):
        build_t5(["new"], folder, prepare_only=True, overwrite=True)
    assert Index.load(folder).search("lava") == before


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "build-1/notes.txt"])
def test_someone_elses_folder_is_never_written_over(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(DsiError, match="is not an index folder"):
        build_t5(["text"], tmp_path, overwrite=True)
    assert contents(tmp_path) == {tmp_path / name: b"{}"}


def test_a_second_writer_is_refused(tmp_path):
    with writer.new_build(tmp_path, {}), pytest.raises(DsiError, match="another process"):
        build_t5(["text"], tmp_path, prepare_only=True)


def test_a_prepared_folder_refuses_search_until_it_is_trained(tmp_path):
    prepared = build_t5(["text"], tmp_path, prepare_only=True)
    with pytest.raises(DsiError, match="prepared but not trained"):
        prepared.search("text")
    assert len(build_t5(["text"], tmp_path, steps=1).search("text")) == 1


def test_test_judgements_are_read_only_into_a_prepared_folder(tmp_path, beir, trained, capsys):
    source = shutil.copytree(beir, tmp_path / "beir")
    build_t5(source, tmp_path / "whole", prepare_only=True)
    index = Index.load(trained)
    assert index.evaluate(tmp_path / "whole") == index.evaluate(beir)
    with pytest.raises(DsiError, match="has no split 'test'"):
        index.evaluate(trained)
    (source / "qrels" / "test.tsv").write_text("broken")
    build_t5(source, tmp_path / "partial", prepare_only=True)
    assert "The test split is left out" in capsys.readouterr().err


def test_another_docid_table_is_noticed(folder):
    path = folder / "build-1" / "docids.tsv"
    swapped = path.read_text().replace("comet", "?").replace("chess", "comet").replace("?", "chess")
    path.write_text(swapped)
    with pytest.raises(DsiError, match=r"docids\.tsv is damaged or is another"):
        Index.load(folder)


def test_an_open_index_follows_a_change_by_another_writer(folder):
    reader = Index.load(folder)
    [before] = reader.search("comet", k=1)
    Index.load(folder).remove(before.id)
    assert before.id not in [hit.id for hit in reader.search("comet", k=12)]
    assert reader.info()["documents"] == 11


@hypothesis.settings(max_examples=80, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(st.data())
def test_any_damage_to_any_file_is_named_or_harmless(folder, data):
    names = read_manifest(folder).files
    path = data.draw(st.sampled_from([folder / MANIFEST, *(folder / "build-1" / n for n in names)]))
    whole = path.read_bytes()
    start = data.draw(st.integers(0, len(whole)))
    end = data.draw(st.sampled_from([start, start + 1, len(whole)]))
    damaged = whole[:start] + data.draw(st.binary(max_size=2)) + whole[end:]
    expected = read_manifest(folder)
    path.write_bytes(damaged)
    try:
        outcome = StoredIndex.open(str(folder)).manifest
    except DsiError as error:
        outcome = str(error)
    path.write_bytes(whole)
    if isinstance(outcome, str):
        assert str(path) in outcome
    else:
        assert outcome == expected
        assert damaged == whole or path.name == MANIFEST


def test_a_missing_file_is_named_and_overwrite_mends_a_broken_folder(folder):
    (folder / "build-1" / "tokenizer.json").unlink()
    with pytest.raises(DsiError, match=r"tokenizer\.json is missing"):
        Index.load(folder)
    (folder / MANIFEST).write_text("{")
    assert len(build_t5(["new"], folder, prepare_only=True, overwrite=True)) == 1


@pytest.mark.parametrize(
    "name", [MANIFEST, "build-1", "build-1/corpus.jsonl", "build-1/config.gin"]
)
def test_a_link_out_of_the_folder_is_not_followed(folder, tmp_path, name):
    (folder / name).symlink_to((folder / name).rename(tmp_path / "outside"))
    with pytest.raises(DsiError, match=f"{name} is a link"):
        Index.load(folder)


def test_a_folders_gin_is_never_run_and_its_generator_is_never_a_folder(folder, tmp_path):
    (folder / "build-1" / "config.gin").write_text("import no_such_module")
    manifest = read_manifest(folder)
    generation = Generation(per_document=1, model=str(tmp_path))
    settings = dataclasses.replace(manifest.settings, generation=generation)
    (folder / MANIFEST).write_text(dataclasses.replace(manifest, settings=settings).to_json())
    with pytest.raises(DsiError, match=r"names the folder .* as its generator"):
        Index.load(folder).add({"new": "text"})


def test_a_reader_that_a_writer_overtakes_opens_the_new_index(folder, monkeypatch):
    def overtaken(self, real=StoredIndex.map_weights):
        monkeypatch.undo()
        Index.load(folder).remove("comet")
        return real(self)

    monkeypatch.setattr(StoredIndex, "map_weights", overtaken)
    assert len(Index.load(folder)) == 11


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 99}, "upgrade dsi-t5x"), ({"build": "../x"}, "damaged")]
)
def test_a_newer_or_damaged_manifest_is_refused(folder, change, message):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(DsiError, match=message):
        Index.load(folder)
