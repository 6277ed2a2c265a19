"""The models that make their own docids, under T5X."""

import json
import shutil

import numpy as np
import pytest

from dsi_t5x import Index
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.step import TrainStep
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.pretrained import weights_for_run
from dsi_t5x.store.t5x_checkpoint import read_tensors
from dsi_t5x.t5x_bridge.model_folder import logged_metrics
from tests.dummies import TOPICS
from tools import cache_tasks, convert_checkpoint, make_run

pytestmark = pytest.mark.t5x


def test_sharded_pag_trains_and_evaluates_as_on_one_machine(t5x, dsi, beir, tmp_path):
    import tensorflow as tf
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    data, model, generated = tmp_path / "data", tmp_path / "model", tmp_path / "generated.jsonl"
    generated.write_text('{"_id": "comet", "queries": ["what has a tail"]}')
    options = {"recipe": "pag", "model": "minilm", "generated_queries": generated}
    (scores := tmp_path / "scores.json").write_text('{"t1": {"volcano": 3, "comet": -1}}')
    options["teacher_scores"] = scores
    Index.build(beir, data, prepare_only=True, **options)
    assert dsi(data, app=cache_tasks.app)[0] == 0
    run = t5x(data, model, ["TRAIN_STEPS=1", "PERIOD=1", "USE_CACHED_TASKS=True"], recipe="pag")
    env = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    process = run.start("train", "Pod.model_parallel_submesh=(1,2)", env=env)

    prepared = StoredIndex.open(str(data))
    settings = prepared.manifest.settings
    ours = TaskData.of(prepared)
    params = weights_for_run(ours.model, prepared, seed=0)
    step = TrainStep(ours.model, params, prepared.trie, seed=0)
    batch = next(batches(ours, 16, seed=0))
    state, loss = step(step.initial_state(), batch, 0, settings.training.learning_rate / 10)

    t5x.finish(process)
    assert run.sharding("code_rows/embedding") == "('model', None)"
    [event] = EventAccumulator(str(model / "train")).Reload().Tensors("loss")
    assert tf.make_ndarray(event.tensor_proto) == pytest.approx(float(loss), rel=1e-3)
    updated = read_tensors(last := str(model / "checkpoint_1"))
    # Adafactor scales up a gradient near zero, which each CPU rounds in its own way. So the two
    # updates are compared as wholes, and not weight by weight.
    start = params["vector_out"]["kernel"]
    ours, theirs = (
        state.params["vector_out"]["kernel"] - start,
        updated["vector_out/kernel"] - start,
    )
    assert np.linalg.norm(theirs - ours) < 0.02 * np.linalg.norm(ours)
    np.testing.assert_array_equal(updated["centre"], params["centre"])

    t5x.finish(run.start("eval", f"CHECKPOINT={last!r}"))
    options = ("--data-dir", data, "--out", tmp_path / "index")
    assert dsi("to-index", last, *options, app=convert_checkpoint.app)[0] == 0
    theirs = logged_metrics(str(model / "eval-test"), "queries")[1]
    result = Index.load(tmp_path / "index").evaluate(beir)
    assert (theirs["hits@1"], theirs["mrr@10"]) == (result["hits@1"], result["mrr@10"]) == (1, 1)


def test_terms_trains_from_its_cache_on_two_devices_and_scores_as_on_one_machine(
    t5x, dsi, beir, tmp_path
):
    data, model, index = (tmp_path / name for name in ("data", "model", "index"))
    Index.build(beir, data, recipe="terms", model="tiny", prepare_only=True)
    assert dsi(data, app=cache_tasks.app)[0] == 0
    run = t5x(data, model, ["TRAIN_STEPS=2", "PERIOD=2", "USE_CACHED_TASKS=True"], recipe="terms")
    env = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    t5x.finish(run.start("train", env=env))
    last, ranked = str(model / "checkpoint_2"), tmp_path / "ranked"
    decoding = f"CHECKPOINT={last!r}"
    t5x.finish(run.start("eval", decoding), run.start("infer", decoding, f"INFER_DIR='{ranked}'"))

    options = ("--data-dir", data, "--out", index)
    assert dsi("to-index", last, *options, app=convert_checkpoint.app)[0] == 0
    ours = Index.load(index).evaluate(beir, run=tmp_path / "ours.run")
    theirs = logged_metrics(str(model / "eval-test"), "queries")[2]
    assert (theirs["hits@1"], theirs["mrr@10"]) == (ours["hits@1"], ours["mrr@10"])
    assert dsi(ranked, "--run", tmp_path / "theirs.run", app=make_run.app)[0] == 0
    scores = (
        sorted(
            float(line.split()[4]) for line in (tmp_path / f"{name}.run").read_text().splitlines()
        )
        for name in ("ours", "theirs")
    )
    assert next(scores)[-3:] == pytest.approx(next(scores)[-3:], rel=1e-3)


def test_both_runners_drop_a_querys_own_document(t5x, dsi, beir, tmp_path):
    source, data, model = (
        shutil.copytree(beir, tmp_path / "beir"),
        tmp_path / "data",
        tmp_path / "model",
    )
    with (source / "queries.jsonl").open("a") as file:
        print(json.dumps({"_id": "chess", "text": TOPICS["chess"]}), file=file)
    index = Index.build(source, tmp_path / "index", recipe="pag", model="minilm")
    second = index.search(TOPICS["chess"])[1].id
    (source / "qrels/test.tsv").write_text(f"chess\t{second}\t1\n")
    Index.build(source, data, recipe="pag", model="minilm", prepare_only=True)
    options = "--out", model, "--model", "minilm"
    assert dsi("to-t5x", data, *options, app=convert_checkpoint.app)[0] == 0
    t5x.finish(t5x(data, model, [], recipe="pag").start("eval"))
    theirs = logged_metrics(str(model / "eval-test"), "queries")[0]
    assert theirs["hits@1"] == index.evaluate(source)["hits@1"] == 1
