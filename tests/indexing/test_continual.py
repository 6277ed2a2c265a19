"""Adding documents with their queries and docids."""

import collections
import re
import shutil

import numpy as np
import pytest

from dsi_t5x import DsiError, Index
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training import fit
from dsi_t5x.mixture.batches import batches
from tests.dummies import TOPICS, build_t5

NEW = {"tea": "Steep the leaves for three minutes.", "egg": "Boil it for six minutes."}


def docids_of(folder):
    table = StoredIndex.open(str(folder)).table
    return {name: [table.docid(row) for row in table.rows_of(name)] for name in table.rows}


def test_queries_and_docids_come_with_the_documents_into_a_new_index(trained, tmp_path):
    (table := tmp_path / "docids.tsv").write_text("volcano\t9 9\ntea\t7 1\ntea\t7 2\negg\t7 3\n")
    asked = {"queries": {"n1": "what goes with breakfast"}, "qrels": {"n1": {"egg": 1}}}
    Index.load(trained).add(NEW, out=tmp_path / "new", docids=table, steps=60, **asked)
    assert docids_of(tmp_path / "new") == docids_of(trained) | {
        "tea": ["7 1", "7 2"],
        "egg": ["7 3"],
    }
    assert Index.load(tmp_path / "new").search("what goes with breakfast", 1)[0].id == "egg"
    assert len(Index.load(trained)) == len(TOPICS)
    with pytest.raises(DsiError, match="already holds an index"):
        Index.load(trained).add(NEW, out=tmp_path / "new")

    table.write_text(f"tea\t{docids_of(trained)['comet'][0]}\negg\t7 3\n")
    with pytest.raises(DsiError, match="of 'tea' equals, begins or continues"):
        Index.load(trained).add(NEW, out=tmp_path / "other", docids=table)


@pytest.mark.parametrize("replay", [0, 0.25, 0.75])
def test_replay_is_the_share_of_examples_of_old_documents(trained, tmp_path, monkeypatch, replay):
    targets = collections.Counter()

    def counting(data, *_):
        batch = next(batches(data, 2_000, 0))["decoder_target_tokens"]
        rows = data.stored.trie.find(np.maximum(batch - data.first_docid, 0))
        targets.update(data.stored.table.ids[row] in NEW for row in rows.tolist())
        raise KeyboardInterrupt

    monkeypatch.setattr(fit, "batches", counting)
    with pytest.raises(KeyboardInterrupt):
        Index.load(trained).add(NEW, out=tmp_path, gin=f"Training.replay = {replay}")
    assert targets[False] / targets.total() == pytest.approx(replay, abs=0.04)


@pytest.mark.parametrize("scheme", ["rq", "pq", "semantic"])
def test_a_copy_of_a_document_gets_its_codes_or_its_cluster(tmp_path, scheme):
    texts = {f"{name} {n}": f"{text} {n}" for name, text in TOPICS.items() for n in range(3)}
    gin = ["Clustering.k = 3", "Clustering.c = 6"] if scheme == "semantic" else []
    index = build_t5(texts, tmp_path, gin, docids=scheme, steps=0)
    for names in (list(TOPICS)[:6], list(TOPICS)[6:]):
        index.add({f"{name} again": texts[f"{name} 1"] for name in names}, steps=0)
    docids = {name: re.sub(r"#\d+", "", own).split() for name, [own] in docids_of(tmp_path).items()}
    length = -1 if scheme == "semantic" else 4
    assert all(docids[f"{name} again"][:length] == docids[f"{name} 1"][:length] for name in TOPICS)


def test_naive_docids_stay_numbers_of_one_length(trained, tmp_path):
    Index.load(shutil.copytree(trained, tmp_path / "index")).add(NEW, steps=0)
    docids = {own for [own] in docids_of(tmp_path / "index").values()}
    assert (len(docids), {len(own) for own in docids}) == (len(TOPICS) + 2, {3})


def test_a_table_of_words_gives_a_new_document_its_own_words(tmp_path):
    rows = (
        f"{name}\t{word} {name[:3]}x {text.split()[2].strip(',')}\n"
        for name, text in TOPICS.items()
        for word in text.split()[:2]
    )
    (table := tmp_path / "words.tsv").write_text("".join(rows))
    build_t5(TOPICS, tmp_path / "index", docids=table, steps=0).add(NEW, steps=0)
    [docid] = docids_of(tmp_path / "index")["tea"]
    assert set(docid.split()) < set(NEW["tea"].lower().strip(".").split())


def test_a_scheme_of_your_own_gives_the_docid_that_a_rebuild_would(tmp_path):
    (code := tmp_path / "by_name.py").write_text(
        "def spelt(inputs):\n"
        "    return [[*d.id[::-1].replace(' ', ''), '.'] for d in inputs.documents()]\n"
    )
    build_t5(TOPICS, tmp_path / "index", docids=f"{code}:spelt", steps=0).add(NEW, steps=0)
    assert docids_of(tmp_path / "index")["tea"] == ["a e t ."]
