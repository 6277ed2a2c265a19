import json

import jax
import numpy as np
import pytest

from dsi_t5x import DsiError, Index, recipes
from dsi_t5x.app.corpus.teacher import read_scores
from dsi_t5x.app.generation import negatives
from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.run_settings import run_settings
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.choice import create_model
from dsi_t5x.nn.cross_encoder import CrossEncoder
from tests.conftest import TRAIN
from tests.dummies import build_pag, build_t5, folder, t5_bindings
from tests.models.scores import scores_of
from tools.score_negatives import app

CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SCORES = {"t1": {"volcano": 3.5, "comet": -1, "chess": 4}, "t2": {"desert": 1}}


def run_on(stored, *gin):
    """The data of a T5X run."""
    settings = run_settings(recipes.read(*gin).bindings, stored)
    return TaskData(stored, create_model(settings, stored.tokenizer))


@pytest.fixture(scope="module")
def start(shared_folder, beir):
    return shared_folder("pag-start", lambda out: build_pag(beir, out, ["Pag.query_pull = 0"]))


def test_the_cross_encoder_equals_that_of_sentence_transformers():
    theirs = pytest.importorskip("sentence_transformers").CrossEncoder(CROSS_ENCODER)
    pairs = [("what erupts lava", "A volcano does."), ("who won", "Caf\u00e9s open early. " * 200)]
    ours = CrossEncoder.from_pretrained(CROSS_ENCODER).score(*zip(*pairs, strict=True))
    np.testing.assert_allclose(ours, theirs.predict(pairs), atol=2e-3)


def test_workers_share_the_mining_and_a_cross_encoder_is_the_usual_teacher(
    dsi, start, tmp_path, monkeypatch
):
    monkeypatch.setattr(negatives, "_QUERIES_PER_SHARD", 1)
    command = start, "--out", tmp_path, "--negatives", 3, "--workers", 2
    assert dsi(*command, app=app)[0] == 0
    with pytest.raises(DsiError, match="lacks shards of scores"):
        read_scores(tmp_path)
    assert dsi(*command, "--worker", 1, app=app)[0] == 0
    assert "to do" not in dsi(*command, app=app)[2]
    assert "choose a new folder" in dsi(*command, "--negatives", 4, app=app)[2]

    scores, stored = read_scores(tmp_path)["t1"], StoredIndex.open(str(start))
    text, model, params = TRAIN["t1"][0], TaskData.of(stored).model, stored.read_weights()
    miner = Retriever(model.changed("pag", asked_weight=0), params, stored.trie)
    mined = [stored.table.ids[hit.row] for hit in miner.search([text], 4)[0]]
    assert list(scores) == ["volcano", *[name for name in mined if name != "volcano"][:3]]
    documents = {d.id: d.content for d in stored.files.read_documents(stored.table)}
    expected = CrossEncoder.from_pretrained(CROSS_ENCODER).score(
        [text] * len(scores), [documents[n] for n in scores]
    )
    np.testing.assert_allclose(list(scores.values()), expected, atol=0.01)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(SCORES),
        "".join(f"{q} Q0 {d} 1 {s} x\n" for q in SCORES for d, s in SCORES[q].items()),
        "qid;docid;score\nt1;volcano;3,5\nt1;comet;-1\nt1;chess;4\nt2;desert;1\n",
    ],
)
def test_a_users_scores_in_any_form(tmp_path, content):
    (tmp_path / "scores").write_text(content)
    assert read_scores(tmp_path / "scores") == SCORES


def test_the_mixture_carries_the_margins_and_the_loss_is_their_squared_error(beir, tmp_path):
    (file := tmp_path / "scores.json").write_text(json.dumps(SCORES))
    gin = ["Ranking.beam_weight = 0", "Ranking.prefix_weight = 0", "Ranking.teacher_weight = 1"]
    build_pag(beir, tmp_path / "index", teacher_scores=file, prepare_only=True)
    stored = StoredIndex.open(str(tmp_path / "index"))
    data, params, table = run_on(stored, "pag", folder(), gin), stored.read_weights(), stored.table
    batch = next(batches(data, 8, seed=0))
    assert {tuple(sorted(row)) for row in batch["margins"].tolist()} == {
        (-500, 0, 0, 4_500),
        (0,) * 4,
    }

    retriever = Retriever(data.model.changed("pag", asked_weight=0), params, stored.trie)
    right, *wrong = scores_of(retriever, stored, TRAIN["t1"][0], SCORES["t1"])
    expected = np.square(right - np.array(wrong) - [4.5, -0.5]).mean() / table.depth
    assert jax.jit(data.model.loss)(params, stored.trie, batch, None) == pytest.approx(
        expected, rel=1e-3
    )
    with pytest.raises(DsiError, match="differs in: teacher scores"):
        build_pag(beir, tmp_path / "index", prepare_only=True)


def test_scores_that_would_teach_nothing_are_refused(dsi, beir, tmp_path):
    (file := tmp_path / "scores.json").write_text('{"t2": {"desert": 1}}')
    with pytest.raises(DsiError, match="scores no training query's relevant document"):
        build_pag(beir, tmp_path / "a", teacher_scores=file)
    with pytest.raises(DsiError, match="this model learns from no teacher"):
        build_t5(beir, tmp_path / "b", "Ranking.t5_weight = 0", teacher_scores=file)
    with pytest.raises(DsiError, match="gives no single score"):
        CrossEncoder.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")


def test_another_index_teaches_a_t5_its_margins(dsi, beir, trained, start, tmp_path):
    command = trained, "--out", tmp_path / "scores", "--negatives", 2
    status, _, notes = dsi(*command, "--teacher", start, app=app)
    assert status == 0, notes
    text, scores = TRAIN["t1"][0], read_scores(tmp_path / "scores")["t1"]
    lower = np.array(Index.load(start).score(text, scores)) - list(scores.values())
    assert lower[0] > 1  # The teacher does not look up its own training queries.
    np.testing.assert_allclose(lower[1:], 0, atol=1e-3)

    (file := tmp_path / "scores.json").write_text(json.dumps(SCORES))
    gin = ["Ranking.beam_weight = 0", "Ranking.prefix_weight = 0", "Ranking.teacher_weight = 1"]
    gin += ["Tasks.retrieval_rate = 32"]
    build_t5(beir, tmp_path / "t5", docids="naive", teacher_scores=file, prepare_only=True)
    data, own = (
        run_on(StoredIndex.open(str(tmp_path / "t5")), "paper", "tiny", [*t5_bindings(), *gin]),
        StoredIndex.open(str(trained)),
    )
    inputs = own.read_weights(), own.trie, next(batches(data, 8, seed=0)), None
    models = data.model, data.model.changed("ranking", t5_weight=0)
    ranked, plain = (jax.jit(model.loss)(*inputs) for model in models)
    right, *wrong = Index.load(trained).score(text, SCORES["t1"])
    expected = np.square(right - np.array(wrong) - [4.5, -0.5]).mean() / own.table.depth
    assert ranked - plain == pytest.approx(expected, rel=1e-2)
