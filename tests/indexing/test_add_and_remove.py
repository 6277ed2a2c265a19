import shutil

import jax.numpy as jnp
import pytest

from dsi_t5x import Changes, Document, DsiError, Index
from dsi_t5x.app.generation.query_sampler import Sampler
from dsi_t5x.app.indexing.inspection import told_from_twins
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.settings import Tasks
from tests.dummies import TOPICS, build_pag, build_t5, t5_model
from tests.indexing import folders

PENGUIN = Document("penguin", "Flightless birds huddle through the Antarctic winter.", "Penguin")


def docids(index):
    return {hit.id: hit.docid for hit in index.search("anything", 100)}


def test_adding_to_pag_changes_no_weight(pag, documents, tmp_path):
    index = Index.load(folder := shutil.copytree(pag, tmp_path / "index"))
    chess = Document("chess", "A musical about the Cold War, with songs by ABBA.")
    assert index.add([PENGUIN, chess, documents[0]]) == Changes(["penguin"], ["chess"], ["volcano"])

    asked = ["flightless birds", "abba", *(d.text for d in documents[:2])]
    found = [hits[0] for hits in Index.load(folder).search_many(asked)]
    assert [hit.id for hit in found] == ["penguin", "chess", "volcano", "violin"]
    assert (found[1].text, index.info()["training"]["steps"]) == (chess.text, 0)
    assert [path.name for path in folder.glob("build-*")] == ["build-2"]


def test_a_document_that_begins_as_an_old_one_does_not_take_its_place(tmp_path, capsys):
    old = dict(list(TOPICS.items())[:4])
    gin = [
        f"Tasks.{kind}_{end}" for kind in ("document", "query") for end in ("length=8", "prompt=''")
    ]
    index = build_t5(old, tmp_path, docids="naive", steps=60, gin=gin)
    index.add({"twin": f"{TOPICS['volcano']} {TOPICS['coffee']}"}, steps=60)
    assert "twin, after volcano" in capsys.readouterr().err
    found = index.search_many(TOPICS[name] for name in ("volcano", "coffee", "violin"))
    assert [hits[0].id for hits in found] == ["volcano", "twin", "violin"]


def test_each_of_several_twins_is_indexed_from_where_it_differs_from_all_before_it():
    model, parts = t5_model(tasks=Tasks(document_length=8)), list(TOPICS.values())[:3]
    documents = [Document(str(count), " ".join(parts[:count])) for count in (1, 2, 3)]
    told = told_from_twins(TokenizedCorpus.of(documents, model.tokenizer), model)
    assert [document.text for document in told.documents] == parts
    assert [ids.tolist() for ids in told.tokens] == list(model.tokenizer.encode(parts))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("keywords", {"penguin": "antarctic birds flightless", "again": "gambit#13 #1"}),
        ("titles", {"penguin": "Penguin", "again": "Gambit#13 #1"}),
    ],
)
def test_an_added_document_gets_its_own_words_as_its_docid(documents, tmp_path, kind, expected):
    gambit = Document("gambit", "", "Gambit")
    index = build_t5([*documents[1:], gambit], tmp_path, docids=kind, steps=1)
    before = folders.docids(tmp_path)
    index.add([PENGUIN, gambit._replace(id="again")], steps=1)
    assert folders.docids(tmp_path) == before | expected


def test_adding_to_a_t5_trains_with_replay(trained, documents, tmp_path):
    index = Index.load(shutil.copytree(trained, tmp_path / "index"))
    before = docids(index)
    index.add([PENGUIN], steps=80)
    assert docids(index).items() > before.items()
    assert index.search(PENGUIN.content)[0].id == "penguin"
    found = [hits[0].id for hits in index.search_many(d.content for d in documents)]
    assert sum(name == d.id for name, d in zip(found, documents, strict=True)) >= 11


@pytest.mark.parametrize("fixture", ["pag", "trained"])
def test_a_removed_document_never_returns(request, dsi, fixture, beir, documents, tmp_path):
    folder = shutil.copytree(request.getfixturevalue(fixture), tmp_path / "index")
    before = docids(Index.load(folder))
    status, out, notes = dsi("remove", folder, "volcano", "honey bee")
    assert (status, out) == (0, "Removed 2 documents.\n")
    assert "traces" in notes
    del before["volcano"], before["honey bee"]
    after = docids(Index.load(folder))
    assert after == before if fixture == "trained" else after.keys() == before.keys()
    text = documents[0].text.encode()
    assert not any(text in path.read_bytes() for path in folder.rglob("*") if path.is_file())

    prepared = StoredIndex.open(str(folder))
    data = TaskData.of(prepared)
    targets = next(batches(data, 300, seed=0))["decoder_target_tokens"] - data.first_docid
    rows = set(prepared.trie.find(jnp.array(targets)).tolist())
    assert rows == set(prepared.table.rows.values())


def test_add_with_steps_trains_pag_on_new_and_old_documents(dsi, pag, documents, tmp_path):
    folder = shutil.copytree(pag, tmp_path / "index")
    (tmp_path / "tea.txt").write_text("Steep the leaves.")
    status, _, notes = dsi("add", folder, tmp_path / "tea.txt", "--steps", 3)
    assert (status, "step 3, " in notes, "After training" in notes) == (0, True, True)
    found = Index.load(folder).search_many(["steep the leaves", "lava and ash"])
    assert [hits[0].text for hits in found] == ["Steep the leaves.", documents[0].text]


def test_a_qg_index_generates_queries_for_what_is_added_and_learns_them(
    documents, tiny, tmp_path, monkeypatch
):
    class Backwards:
        def queries(self, documents, key):
            asked.append([document.id for document in documents])
            return {document.id: [document.id[::-1]] for document in documents}

    asked = []
    monkeypatch.setattr(Sampler, "load", lambda settings: Backwards())
    index = build_t5(documents, tmp_path, recipe="qg", **tiny)
    index.add([PENGUIN], steps=80)
    assert asked == [[d.id for d in documents], ["penguin"]]
    assert index.search("niugnep")[0].id == "penguin"
    stored = StoredIndex.open(str(tmp_path))
    assert len(dict(stored.files.generated())) == stored.manifest.generated_pairs == 13


def test_a_refused_change_leaves_the_index_as_it_was(trained, documents, tmp_path):
    index = Index.load(shutil.copytree(trained, tmp_path / "index"))
    with pytest.raises(DsiError, match="no document 'unicorn', so nothing was removed"):
        index.remove(["volcano", "unicorn"])
    with pytest.raises(DsiError, match="empty"):
        index.remove(d.id for d in documents)
    with pytest.raises(DsiError, match="already used"):
        index.add([PENGUIN, PENGUIN])
    assert index.add(documents[:1]) == Changes([], [], ["volcano"])
    manifests = (folder / "manifest.json" for folder in (trained, tmp_path / "index"))
    assert len({path.read_text() for path in manifests}) == 1


def test_a_full_cluster_takes_more_and_no_docid_is_used_twice():
    table = DocidTable.from_docids(list("abcd"), ["00", "01", "02", "1"]).without({"c"})
    grown = table.extended(list("xyz"), ["00", "01", "1"])
    assert [grown.docid(grown.rows[name]) for name in "abxyz"] == ["0 0", "0 1", "0 3", "0 4", "2"]


def test_ids_made_from_paths_and_positions_never_collide(tmp_path):
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "todo.txt").write_text(f"At {name}.")

    def ids_of(first, *sources):
        index = build_pag(first, tmp_path / "out", overwrite=True)
        added = (index.add(source, dry_run=True) for source in sources)
        return [
            *folders.held(tmp_path / "out"),
            *(n for own in added for n in own.added + own.unchanged),
        ]

    home, work = tmp_path / "home", tmp_path / "work"
    assert ids_of(home, work, home / "todo.txt") == ["todo.txt", "../work/todo.txt", "todo.txt"]
    assert ids_of(["a", "b"], ["c"]) == ["0", "1", "2"]
    assert ids_of({"7": "a", "todo.txt": "b"}, ["c"], work) == [
        "7",
        "todo.txt",
        "8",
        "work/todo.txt",
    ]
