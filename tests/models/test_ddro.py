"""DDRO's loss against teacher forcing, and the frozen reference that any loss can read."""

import dataclasses
import signal

import jax
import numpy as np
import pytest

from dsi_t5x import DsiError, Index
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.step import TrainStep
from dsi_t5x.extending import reference_log_probs
from dsi_t5x.methods.ddro import preference_loss
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.losses import LOSSES
from tests.dummies import VOCAB_SIZE, build_t5

QUERY = [5, 6, 7, 1]


@pytest.fixture(scope="module")
def stored(trained):
    return StoredIndex.open(str(trained))


def batch_of(stored, rows):
    targets = stored.table.tokens[rows] + VOCAB_SIZE
    return {
        "encoder_input_tokens": np.array([QUERY] * len(rows)),
        "decoder_input_tokens": np.pad(targets[:, :-1], ((0, 0), (1, 0))),
        "decoder_target_tokens": targets,
        "decoder_loss_weights": np.ones_like(targets),
    }


def test_the_loss_is_dpos_on_listed_negatives_or_else_the_references_best(stored):
    model, reference, rng = (
        TaskData.of(stored).model,
        stored.read_weights(),
        np.random.default_rng(0),
    )
    moved = jax.tree.map(lambda a: a * rng.normal(1, 0.2, a.shape).astype("f"), reference)
    every = batch_of(stored, range(12))
    before, after = (
        np.asarray(jax.jit(model.log_probs)(own, stored.trie, every)) for own in (reference, moved)
    )
    ranked = np.argsort(-before)
    right, listed = ranked[1], ranked[-2:]
    negatives = np.zeros((2, 4, stored.trie.depth), np.int32)
    negatives[0, :2] = stored.table.tokens[listed]
    batch = batch_of(stored, [right, right]) | {"negatives": negatives.reshape(2, -1)}

    model = dataclasses.replace(model, reference=reference)
    loss = jax.jit(lambda params: preference_loss(model, params, stored.trie, batch, None, 0.7))
    assert loss(reference) == pytest.approx(np.log(2), abs=1e-5)
    gains = after - before
    margins = gains[right] - gains[[*listed, ranked[0], *ranked[2:5]]]
    assert loss(moved) == pytest.approx(np.log1p(np.exp(-0.7 * margins)).mean(), abs=1e-4)


def test_a_second_stage_raises_the_margins_and_keeps_no_reference(dsi, stored, trained, tmp_path):
    status, _, notes = dsi(
        "train", trained, "--recipe=ddro", "--steps=10", "--out", tmp_path / "new"
    )
    assert status == 0, notes
    second = StoredIndex.open(str(tmp_path / "new"))
    assert second.manifest.recipe == "ddro"
    assert second.read_weights().keys() == stored.read_weights().keys()

    def lead(folder):
        first, runner_up = Index.load(folder).search("what erupts lava", 2)
        assert first.id == "volcano"
        return first.score - runner_up.score

    assert lead(second.location) > lead(trained)


def test_a_resumed_second_stage_keeps_the_first_as_its_reference(
    trained, tmp_path, monkeypatch, capsys
):
    def interrupted(self, state, batch, step, rate, real=TrainStep.__call__):
        if step == 2:
            signal.raise_signal(signal.SIGINT)
        return real(self, state, batch, step, rate)

    def weights(name):
        Index.load(trained).train(out=tmp_path / name, recipe="ddro", steps=10)
        return jax.device_get(StoredIndex.open(str(tmp_path / name)).read_weights())

    with monkeypatch.context() as patch:
        patch.setattr(TrainStep, "__call__", interrupted)
        with pytest.raises(KeyboardInterrupt):
            weights("resumed")
    np.testing.assert_equal(weights("resumed"), weights("unbroken"))
    assert "Resuming from step 3" in capsys.readouterr().err


def test_a_users_loss_reads_the_weights_that_the_run_began_with(stored, monkeypatch):
    def gain(model, params, trie, batch, key):
        return (
            reference_log_probs(model, trie, batch) - model.log_probs(params, trie, batch)
        ).sum()

    monkeypatch.setitem(LOSSES, "gain", gain)
    model = TaskData.of(stored).model.changed("loss", function="gain", reference=True)
    start, batch = stored.read_weights(), batch_of(stored, [3, 4])
    step = TrainStep(model, start, stored.trie, seed=0)
    state, first = step(step.initial_state(), batch, 0, 0.01)
    total = lambda params: float(jax.jit(model.log_probs)(params, stored.trie, batch).sum())
    expected = total(start) - total(state.params)
    assert first == pytest.approx(0, abs=1e-5)
    assert step(state, batch, 1, 0.01)[1] == pytest.approx(expected, abs=1e-4)
    assert expected < -0.1

    with pytest.raises(DsiError, match=r"bind Loss\.reference = True"):
        gain(model, start, stored.trie, batch, None)


def test_a_reference_that_knows_no_docids_is_refused(beir, tmp_path):
    with pytest.raises(DsiError, match="use dsi train on a trained index"):
        build_t5(beir, tmp_path, recipe="ddro", docids="naive")
