"""Once a text is removed or replaced, no file of the folder holds it, or words made from it."""

import json
import shutil

import pytest

from dsi_t5x import Document, DsiError, Index
from dsi_t5x.app.store import writer
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.methods.word_sets.words import words
from tests.conftest import write_jsonl
from tests.dummies import TOPICS, build_pag, build_t5
from tests.indexing.folders import as_version_2, docids, files_with, write
from tests.stored.make import STORED

SECRET = Document("deal", "Zanzibar buys the quokka. Zanzibar pays in comet dust.", "Zanzibar deal")
REDACTED = Document("deal", "Someone buys the quokka, and pays in comet dust.", "A deal")
OTHERS = [Document(name, TOPICS[name], name.title()) for name in ("comet", "chess", "bread")]
QUERIES = {"t1": "who is Zanzibar?", "t2": "who buys the quokka", "t3": "kings", "v": "zanzibar's"}
QRELS = [("t1", "deal"), ("t1", "bread"), ("t2", "deal"), ("t3", "chess")]
TABLE = "id\tdocid\ndeal\tproject_Zanzibar 1\ncomet\t1 1\nchess\t1 2\nbread\t2\n"


@pytest.fixture(params=["keywords", "titles", "table", "pag"])
def folder(request, shared_folder, tmp_path):
    def build(out):
        made = write_jsonl(tmp_path / "made.jsonl", [{"id": "deal", "queries": ["zanzibar pays"]}])
        data = {"queries": QUERIES, "qrels": QRELS, "dev_qrels": [("v", "deal")]}
        if request.param == "pag":
            build_pag([SECRET, *OTHERS], out, generated_queries=made, **data)
            return
        kind = write(tmp_path, {"t.tsv": TABLE}) / "t.tsv" if request.param == "table" else None
        kind = kind or request.param
        build_t5([SECRET, *OTHERS], out, generated_queries=made, docids=kind, steps=1, **data)

    return shutil.copytree(shared_folder(f"secret-{request.param}", build), tmp_path / "index")


def traces(word, folder):
    """The files that spell the word, and pag's sets, which hold its hash."""
    hashes = StoredIndex.open(str(folder)).table.extras.get("words", [])
    return files_with(word, folder) | {"sets" for own in words(word, "english") if own in hashes}


def queries(folder):
    return {query.id for query in StoredIndex.open(str(folder)).split("train").queries}


@pytest.mark.parametrize("version", [2, 3])
def test_a_removed_document_leaves_no_word(folder, version):
    assert {"docids.tsv", "sets"} & traces("zanzibar", folder)
    if version == 2:
        as_version_2(folder)
    before = docids(folder)
    Index.load(folder).remove("deal")
    assert traces("zanzibar", folder) == traces("quokka", folder) == set()
    assert queries(folder) == {"t3"}
    assert {hit.id for hit in Index.load(folder).search("zanzibar")} == {d.id for d in OTHERS}
    if Index.load(folder).info()["recipe"] != "pag":
        assert docids(folder).items() < before.items()


def test_a_redacted_word_leaves_and_the_other_queries_stay(folder):
    steps = None if Index.load(folder).info()["recipe"] == "pag" else 1
    assert Index.load(folder).sync([REDACTED, *OTHERS], steps=steps).replaced == ["deal"]
    assert traces("zanzibar", folder) == set()
    assert queries(folder) == {"t2", "t3"}
    assert "deal" in {hit.id for hit in Index.load(folder).search("quokka")}


def test_a_name_leaves_though_its_stem_stays_and_new_generated_queries_are_kept(tmp_path):
    made = write_jsonl(tmp_path / "made.jsonl", [{"id": "a", "queries": ["who called"]}])
    asked = {"queries": {"q": "Who is Manning?"}, "qrels": [("q", "a")], "generated_queries": made}
    index = build_pag({"a": "Manning called.", "b": "A man."}, folder := tmp_path / "i", **asked)
    index.add({"a": "Someone called."}, generated_queries=made)
    assert files_with("manning", folder) == set()
    assert dict(StoredIndex.open(str(folder)).files.generated()) == {"a": ["who called"]}


@pytest.mark.parametrize("stored", ["1/fast", "1/paper", "2/fast", "2/paper", "2/pag", "2/ripor"])
def test_a_released_index_forgets_too(stored, tmp_path):
    folder = shutil.copytree(STORED / f"version-{stored}", tmp_path / "index")
    Index.load(folder).remove("volcano")
    assert traces("lava", folder) == {"tokenizer.json"}  # Its vocabulary is the model's own.


def test_queries_that_version_2_left_behind_go_at_the_next_change(tmp_path):
    build_pag([SECRET, *OTHERS], folder := tmp_path / "index", queries=QUERIES, qrels=QRELS[2:])
    kept = {path.name: path.read_bytes() for path in folder.glob("build-1/train-*")}
    Index.load(folder).remove("deal")
    manifest = json.loads((folder / "manifest.json").read_text())
    for name, content in kept.items():
        (folder / "build-2" / name).write_bytes(content)
        del manifest["files"][name]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    as_version_2(folder)
    Index.load(folder).remove("bread")
    assert files_with("quokka", folder) == set()


def remove_in_vain(index):
    with pytest.raises(DsiError, match="has no document"):
        index.remove("deal")


@pytest.mark.parametrize(
    "command",
    [
        lambda index: index.sync(),
        lambda index: index.add({"tea": "Steep it."}),
        lambda index: index.remove("a/chess.md"),
        remove_in_vain,
    ],
    ids=["idle sync", "add", "remove", "remove it"],
)
@pytest.mark.parametrize("is_field", [False, True])
def test_a_killed_add_is_mentioned_and_cleared(dsi, project, monkeypatch, command, is_field):
    def killed(*_):
        raise KeyboardInterrupt

    folder = project / "index"
    noted = Document("b/comet.md", TOPICS["comet"], fields={"buyer": "Zanzibar"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(writer, "commit", killed)
        Index.load(folder).add([noted if is_field else SECRET])
    assert files_with("zanzibar", folder)
    assert "build-2 is unfinished" in dsi("info", folder)[2]
    command(Index.load(folder))
    assert files_with("zanzibar", folder) == set()


def test_a_build_that_was_killed_while_it_was_deleted_is_mentioned_and_cleared(dsi, project):
    write(folder := project / "index", {".dsi-scratch/corpus.jsonl": SECRET.text})
    assert ".dsi-scratch is unfinished" in dsi("search", folder, "lava")[2]
    Index.load(folder).sync()
    assert files_with("zanzibar", folder) == set()
