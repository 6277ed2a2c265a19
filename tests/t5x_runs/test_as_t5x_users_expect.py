"""What a T5X user tries first: a task, an optimizer, loss terms, microbatches and bindings."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from dsi_t5x.t5x_bridge.model_folder import logged_metrics
from tests.t5x_runs.conftest import CHECKOUT

pytestmark = pytest.mark.t5x

SHORT = ["TRAIN_STEPS=4", "PERIOD=4", "Tasks.indexing_rate=3"]
OWN = "import examples.last_sentences"


def logged(run, folder="train"):
    """The last value of each summary."""
    import tensorflow as tf
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(run.model_dir / folder)).Reload()
    tags = (tag for tag in events.Tags()["tensors"] if tag.startswith(("loss", "accuracy")))
    return {tag: float(tf.make_ndarray(events.Tensors(tag)[-1].tensor_proto)) for tag in tags}


@pytest.fixture(scope="module")
def uneven(tmp_path_factory, beir, documents):
    """Docids of two lengths, so that microbatches differ in their tokens."""
    from dsi_t5x import Index

    table = (folder := tmp_path_factory.mktemp("uneven")) / "docids.tsv"
    table.write_text("".join(f"{d.id}\t{n}{' 1 2' * (n % 2)}\n" for n, d in enumerate(documents)))
    Index.build(beir, folder / "data", model="tiny", docids=table, prepare_only=True)
    return folder / "data"


@pytest.fixture(scope="module")
def plain(t5x, uneven, tmp_path_factory):
    run = t5x(uneven, tmp_path_factory.mktemp("plain"), SHORT)
    t5x.finish(run.start("train"))
    return run


def test_each_task_has_its_loss_and_accuracy_and_dev_has_a_loss(plain):
    train, tasks = logged(plain), ("dsi_indexing", "dsi_retrieval")
    assert train.keys() >= {f"{name}/{task}" for name in ("loss", "accuracy") for task in tasks}
    low, high = sorted(train[f"loss/{task}"] for task in tasks)
    assert low < train["loss"] < high
    assert 0 < logged(plain, "training_eval/dsi_retrieval")["loss"] < 10


@pytest.mark.parametrize("binding", ["trainer.Trainer.num_microbatches=4", "T5Config.remat=True"])
def test_microbatches_and_rematerialisation_change_no_logged_value(t5x, plain, tmp_path, binding):
    run = t5x(plain.data_dir, tmp_path, [*SHORT, binding])
    t5x.finish(run.start("train"))
    assert logged(run) == pytest.approx(logged(plain), rel=1e-3)


@pytest.mark.parametrize(
    "binding",
    ["OPTIMIZER=@optimizers.adamw()", "adafactor.Adafactor.decay_rate=0.1", "Z_LOSS=10.0"],
)
def test_t5xs_own_names_take_effect(t5x, plain, tmp_path, binding):
    run = t5x(plain.data_dir, tmp_path, [*SHORT, binding])
    t5x.finish(run.start("train"))
    assert np.isfinite(loss := logged(run)["loss"])
    assert loss != pytest.approx(logged(plain)["loss"], rel=1e-4)
    recorded = json.loads((tmp_path / "dsi-run.json").read_text())["settings"]["optimizer"]
    assert bool(recorded) != binding.startswith("OPTIMIZER")


@pytest.mark.parametrize(
    "binding",
    [
        "utils.DatasetConfig.pack = True",
        "partitioning.PjitPartitioner.num_partitions = 64",
        "models.EncoderDecoderModel.z_loss = 10.0",
        "seqio.Evaluator.seed = 3",  # T5X gives that argument itself.
    ],
)
def test_a_binding_that_cannot_is_refused_in_one_line(t5x, prepared, tmp_path, binding):
    module, name = binding.partition(".")[0], binding.partition(" ")[0].partition(".")[2]
    imports = "import seqio" if module == "seqio" else f"from t5x import {module}"
    (file := tmp_path / "mine.gin").write_text(
        f"from __gin__ import dynamic_registration\n{imports}\n{binding}\n"
    )
    process = t5x(prepared, tmp_path / "model", SHORT).start("train", files=[file])
    assert process.wait(timeout=900) == 1
    log = process.log.read_text()
    assert f"error: the gin binding of {name} " in log
    assert "Traceback" not in log
    assert not list(tmp_path.glob("model/checkpoint_*"))


def test_a_users_task_trains_resumes_exactly_and_is_scored(t5x, prepared, tmp_path):
    from tests.t5x_runs.test_devices import assert_same_weights

    (file := tmp_path / "mine.gin").write_text(f"{OWN}\nMIXTURE = 'with_last_sentences'\n")
    bindings = ["PERIOD=20", "USE_CACHED_TASKS=False", "BATCH_SIZE=16", "LEARNING_RATE=0.01"]
    whole, halves = (t5x(prepared, tmp_path / n, bindings, "train") for n in ("whole", "halves"))
    t5x.finish(
        whole.start("train", "TRAIN_STEPS=40", files=[file]),
        halves.start("train", "TRAIN_STEPS=20", files=[file]),
    )
    t5x.finish(
        halves.start("train", "TRAIN_STEPS=40", files=[file]), whole.start("eval", files=[file])
    )
    assert_same_weights(whole, halves, 40, atol=0)
    assert "loss/last_sentences" in logged(whole)
    [scores] = logged_metrics(str(whole.model_dir / "eval-test"), "queries").values()
    assert scores["queries"] == 3


def test_the_record_has_each_rate_and_its_steps(t5x, prepared, tmp_path):
    """The model's folder is named from the working folder."""
    run = t5x(
        prepared, tmp_path, ["PERIOD=2", f"MODEL_DIR='{os.path.relpath(tmp_path, CHECKOUT)}'"]
    )
    for steps, rate in ((2, 32), (4, 8)):
        t5x.finish(run.start("train", f"TRAIN_STEPS={steps}", f"Tasks.indexing_rate={rate}"))
    phases = json.loads((tmp_path / "dsi-run.json").read_text())["rates"]
    assert [(p["first_step"], p["rates"]["dsi_indexing"]) for p in phases] == [(0, 32), (2, 8)]
    assert (tmp_path / "checkpoint_4").is_dir()


def test_paper_caches_trains_and_evaluates_without_the_methods_and_the_app(prepared, tmp_path):
    upper = shutil.ignore_patterns("app", "methods", "__pycache__")
    for name in ("dsi_t5x", "tasks", "tools", "gin"):
        shutil.copytree(CHECKOUT / name, tmp_path / name, ignore=upper, symlinks=True)
    for name in ("app", "methods"):  # Or the installed package would supply them.
        (tmp_path / "dsi_t5x" / f"{name}.py").write_text("raise ModuleNotFoundError")
    shutil.copytree(prepared, tmp_path / "data")
    run = [f"--gin_file=gin/{name}.gin" for name in ("recipes/paper", "models/tiny")]
    run += ["--gin.DATA_DIR='data'", "--gin.MODEL_DIR='model'", "--gin.BATCH_SIZE=8"]
    for command in (
        ["tools.cache_tasks", "data"],
        ["t5x.train", *run, "--gin_file=gin/runs/train.gin", "--gin.TRAIN_STEPS=2"],
        ["t5x.eval", *run, "--gin_file=gin/runs/eval.gin"],
    ):
        done = subprocess.run(
            [sys.executable, "-m", *command], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-3_000:]
    assert "Hits@10" in done.stdout
