import json
import shutil
import signal

import jax
import numpy as np
import pytest

from dsi_t5x import DsiError, Index
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.step import TrainStep
from tests.conftest import write_jsonl
from tests.dummies import TOPICS, build_pag, build_t5
from tests.stored.make import QUERY, STORED

ASKED = {"queries": {"n1": "zzz qqq"}, "qrels": [("n1", "chess")]}


def weights(folder):
    return jax.tree.leaves(StoredIndex.open(str(folder)).read_weights())


def are_equal(first, second):
    return all(map(np.array_equal, weights(first), weights(second)))


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def test_new_judgements_are_learned_into_another_folder(trained, copy, beir, tiny, tmp_path):
    old, out = Index.load(copy), tmp_path / "more"
    assert old.search("zzz qqq")[0].id != "chess"
    new = old.train(out=out, steps=80, gin="Tasks.retrieval_rate = 32", **ASKED)
    assert new.search("zzz qqq")[0].id == "chess"
    assert new.search(TOPICS["comet"])[0].id == "comet"
    assert (new.info()["training"]["steps"], new.info()["seen_documents"]) == (160, 3)
    curves = StoredIndex.open(str(out)).files.read_curves()
    assert max(step for points in curves.values() for step, _ in points) == 160
    assert are_equal(copy, trained)
    with pytest.raises(DsiError, match="already holds an index"):
        old.train(out=out, steps=1)
    with pytest.raises(DsiError, match="differs in: further training"):
        build_t5(beir, out, **tiny)


def test_an_interrupted_run_leaves_the_index_and_resumes_to_the_same_weights(
    trained, copy, tmp_path, monkeypatch
):
    Index.load(copy).train(out=tmp_path / "whole", steps=6)
    step, taken = TrainStep.__call__, []

    def stop_at_the_fourth(*arguments, **options):
        taken.append(None)
        if len(taken) == 4:
            signal.raise_signal(signal.SIGINT)
        return step(*arguments, **options)

    monkeypatch.setattr(TrainStep, "__call__", stop_at_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        Index.load(copy).train(steps=6)
    assert are_equal(copy, trained)
    Index.load(copy).train(steps=6)
    assert len(taken) == 6
    assert are_equal(copy, tmp_path / "whole")
    assert not are_equal(copy, trained)


def test_add_trains_and_takes_queries_though_no_document_changed(dsi, copy, beir, tmp_path):
    file = write_jsonl(tmp_path / "made.jsonl", [{"id": "chess", "queries": ["who wins"]}])
    status, _, notes = dsi("add", copy, beir, "--steps", 3, "--generated-queries", file)
    assert status == 0, notes
    assert dict(StoredIndex.open(str(copy)).files.generated()) == {"chess": ["who wins"]}
    assert Index.load(copy).info()["training"]["steps"] == 83
    Index.load(copy).add({"tea": "Leaves are steeped in a pot."}, steps=2)
    assert Index.load(copy).info()["training"]["steps"] == 85


def test_pag_makes_a_docid_again_for_a_new_query_and_keeps_its_teacher(beir, tmp_path):
    index = build_pag(beir, tmp_path / "index")
    before = index.score("zzz qqq", ["chess", "comet"])
    (file := tmp_path / "scores.json").write_text(json.dumps({"n1": {"chess": 3, "comet": 0}}))
    index.train(steps=2, teacher_scores=file, **ASKED)
    after = index.score("zzz qqq", ["chess", "comet"])
    assert after[0] - after[1] > before[0] - before[1]
    assert len(index) == len(TOPICS)
    stored = StoredIndex.open(str(tmp_path / "index"))
    assert stored.files.read_teacher_scores() == {"n1": {"chess": 3, "comet": 0}}


@pytest.mark.parametrize("is_in_place", [True, False])
def test_too_few_queries_join_a_warm_start_without_training(
    pag, tmp_path, monkeypatch, capsys, is_in_place
):
    index = Index.load(shutil.copytree(pag, tmp_path / "index"))
    assert index.search("zzz qqq")[0].id != "chess"
    monkeypatch.setattr(TrainStep, "__init__", None)
    index = index.train(out=None if is_in_place else tmp_path / "out", **ASKED)
    assert "Did not train" in capsys.readouterr().err
    assert (index.info()["training"]["steps"], index.info()["training_queries"]) == (0, 3)
    assert index.search("zzz qqq")[0].id == "chess"


def test_enough_queries_train_a_warm_start_unasked(pag, tmp_path):
    index = Index.load(shutil.copytree(pag, tmp_path / "index"))
    assert index.train(gin="Training.min_steps = 1", **ASKED).info()["training"]["steps"] == 1


def test_a_released_index_trains_on(dsi, tmp_path):
    old = STORED / "version-1" / "paper"
    status, _, notes = dsi("train", old, "--out", tmp_path, "--steps", 2)
    assert status == 0, notes
    assert Index.load(tmp_path).search(QUERY)[0].id == Index.load(old).search(QUERY)[0].id
    assert Index.load(tmp_path).info()["training"]["steps"] == 202


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gin": "T5Config.num_heads = 7"}, "which training cannot change"),
        ({"gin": "Tasks.query_prompt = 'ask'"}, "which training cannot change"),
        ({"queries": ASKED["queries"]}, "give qrels too"),
        ({"queries": {"t1": "another text"}, "qrels": [("t1", "chess")]}, "ids of their own"),
        ({**ASKED, "gin": "Tasks.retrieval_rate = 0"}, "trains on no judged queries"),
        ({"gin": "Pag.look_ahead = 8"}, "does nothing with the recipe paper"),
        ({"seed": -1}, "the seed is -1"),
        ({"gin": "Loss.arguments = {'a': 1}"}, "Loss.arguments does nothing"),
    ],
)
def test_refusals_change_nothing(copy, options, message):
    before = (copy / "manifest.json").read_text()
    with pytest.raises(DsiError, match=message):
        Index.load(copy).train(steps=1, **options)
    assert (copy / "manifest.json").read_text() == before
