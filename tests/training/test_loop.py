import os
import shutil
import signal
import subprocess
import sys
import types

import numpy as np
import pytest
import safetensors.numpy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dsi_t5x import DsiError, Index
from dsi_t5x.app.training import budget, stopping
from dsi_t5x.app.training.step import TrainStep
from dsi_t5x.mixture import task_data
from dsi_t5x.settings import Training
from dsi_t5x.training.optimizers import schedule
from tests.dummies import TOPICS, build_t5

BATCH = "Training.batch_size = 16"


def weights(folder):
    return safetensors.numpy.load_file(next(folder.glob("build-*/weights.safetensors")))


def test_the_learning_rate_rises_then_falls_to_zero():
    training = Training(learning_rate=2, warmup=0.2)
    rates = np.interp([0, 0.1, 0.2, 0.6, 1], *schedule(training))
    assert rates == pytest.approx([0.2, 1.1, 2, 1, 0])


@pytest.mark.parametrize(("done_before", "expected"), [(0, [0, 0.5, 1]), (0.25, [0.25, 0.75, 1])])
def test_a_time_budget_ends_early_by_its_reserve(monkeypatch, done_before, expected):
    clock = iter([20, 20, 55, 90])
    monkeypatch.setattr(budget, "time", types.SimpleNamespace(monotonic=lambda: next(clock)))
    timed = budget.TimeBudget(deadline=100)
    timed.begin(done_before)
    assert [timed.progress(step, reserve=10) for step in range(3)] == expected


def test_minutes_that_are_too_few_still_give_an_index_and_say_why_it_is_bad(
    tmp_path, documents, capsys
):
    index = build_t5(documents, tmp_path, docids="naive", minutes=1e-6)
    assert index.info()["training"]["steps"] == 1
    assert "give more --minutes" in capsys.readouterr().err


def test_summaries_reach_tensorboard(trained):
    events = EventAccumulator(str(trained / "build-1" / "tensorboard")).Reload()
    assert set(events.Tags()["tensors"]) == {
        "train/loss",
        "train/learning_rate",
        "train/indexing_accuracy",
        "dev/hits@1",
        "dev/hits@10",
        "timing/examples_per_second",
        "timing/share_waiting_for_input",
    }
    assert [event.step for event in events.Tensors("train/loss")] == list(range(10, 81, 10))


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_sound_weights(
    tmp_path, beir, tiny, trained, monkeypatch
):
    def diverging(self, state, batch, step, rate, real=TrainStep.__call__):
        return real(self, state, batch, step, np.nan if step == 4 else rate)

    monkeypatch.setattr(TrainStep, "__call__", diverging)
    monkeypatch.setattr(stopping, "_SECONDS_BETWEEN_COPIES", 0)
    with pytest.raises(DsiError, match=r"the loss is nan at step 6; lower .*weights, of step 4"):
        build_t5(beir, tmp_path / "new", **tiny)
    assert np.isfinite(Index.load(tmp_path / "new").search("lava")[0].score)

    old = shutil.copytree(trained, tmp_path / "old")
    with pytest.raises(DsiError, match="is as it was"):
        build_t5(beir, old, overwrite=True, **tiny)
    assert Index.load(old).search("lava") == Index.load(trained).search("lava")


def test_a_run_stopped_by_ctrl_c_saves_and_ends_where_an_unbroken_one_does(
    tmp_path, beir, monkeypatch, capsys
):
    gin = [
        BATCH,
        "T5Config.dropout_rate = 0.1",
        "Tasks.representation = 'inverted'",
        "Tasks.document_length = 4",
    ]
    options = {"steps": 5, "gin": gin}
    build_t5(beir, tmp_path / "unbroken", **options)

    def interrupted(self, state, batch, step, rate, real=TrainStep.__call__):
        if step == 2:
            signal.raise_signal(signal.SIGINT)
        return real(self, state, batch, step, rate)

    with monkeypatch.context() as patch:
        patch.setattr(TrainStep, "__call__", interrupted)
        with pytest.raises(KeyboardInterrupt):
            build_t5(beir, tmp_path / "resumed", **options)
    build_t5(beir, tmp_path / "resumed", **options)
    assert "Resuming from step 3" in capsys.readouterr().err
    np.testing.assert_equal(weights(tmp_path / "resumed"), weights(tmp_path / "unbroken"))


@pytest.mark.slow
def test_four_devices_train_as_one_does(tmp_path, beir):
    Index.build(beir, tmp_path / "one", model="tiny", steps=3, gin=BATCH)
    command = ["index", beir, "--out", tmp_path / "four", "--model", "tiny", "--steps", "3"]
    finished = subprocess.run(
        [sys.executable, "-m", "dsi_t5x", *command, "--gin", BATCH],
        env=os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=4"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "on 4 CPU devices" in finished.stderr
    four = weights(tmp_path / "four")
    for name, tensor in weights(tmp_path / "one").items():
        np.testing.assert_allclose(four[name], tensor, atol=1e-4, err_msg=name)


def test_training_says_how_many_of_its_queries_are_cut(tmp_path, capsys):
    asked = {"queries": {"a": "lava", "b": "lava " * 7}, "qrels": [(q, "volcano") for q in "ab"]}
    build_t5(TOPICS, tmp_path, "Tasks.query_length = 6", docids="naive", steps=1, **asked)
    assert "1 of 2 training queries are cut" in capsys.readouterr().err


def test_a_count_of_cut_queries_says_where_it_stopped(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(task_data, "_GENERATED_COUNTED", 2)
    (made := tmp_path / "made.tsv").write_text(
        "".join(f"volcano\t{'lava ' * n}\n" for n in (7, 8, 9))
    )
    given = {"docids": "naive", "steps": 1, "generated_queries": made}
    build_t5(TOPICS, tmp_path / "index", "Tasks.query_length = 6", **given)
    notes = capsys.readouterr().err
    assert "2 of 2 training queries are cut" in notes
    assert "the first 2 were counted" in notes
