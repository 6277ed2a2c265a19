"""The dual encoder, and the two stages of docs/rivals.md, each on two devices."""

import jax
import numpy as np
import pytest

from dsi_t5x import Index
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.mixture.batches import batches
from dsi_t5x.pretrained import weights_for_run
from dsi_t5x.t5x_bridge.model_folder import logged_metrics
from tests.conftest import write_jsonl
from tests.mixture.test_teachers import run_on
from tools import convert_checkpoint, prepare_benchmark, score_negatives

pytestmark = pytest.mark.t5x
TWO_DEVICES = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}


@pytest.fixture
def tool(dsi):
    def call(module, *arguments):
        status, _, notes = dsi(*arguments, app=module.app)
        assert status == 0, notes

    return call


def logged(run, name):
    """A summary of training, in the order of the steps."""
    import tensorflow as tf
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(run.model_dir / "train")).Reload().Tensors(name)
    return [float(tf.make_ndarray(event.tensor_proto)) for event in events]


def test_the_dual_encoder_contrasts_across_devices_and_saves_fresh_vectors(
    t5x, tool, beir, tmp_path
):
    data, index, gin = tmp_path / "data", tmp_path / "index", ["Tasks.indexing_rate=4"]
    Index.build(beir, data, recipe="dual_encoder", model="tiny", prepare_only=True)
    run = t5x(data, tmp_path / "model", gin, recipe="dual_encoder")
    t5x.finish(
        run.start("train", "TRAIN_STEPS=3", "PERIOD=2", "train.stats_period=1", env=TWO_DEVICES)
    )

    ours = run_on(stored := StoredIndex.open(str(data)), "dual_encoder", "tiny", gin)
    params, batch = weights_for_run(ours.model, stored, seed=0), next(batches(ours, 16, seed=0))
    on_one_device = float(jax.jit(ours.model.loss)(params, stored.trie, batch, None))
    assert logged(run, "loss")[0] == pytest.approx(on_one_device, rel=1e-3)

    checkpoint = run.model_dir / "checkpoint_2"
    tool(convert_checkpoint, "to-index", checkpoint, "--data-dir", data, "--out", index)
    saved = StoredIndex.open(str(index)).read_weights()
    old, new, fresh = (
        own["document_vectors"]["embedding"]
        for own in (params, saved, ours.model.refreshed(saved, stored.trie))
    )
    np.testing.assert_allclose(new, fresh, atol=1e-5)
    assert not np.allclose(new, old, atol=1e-3)

    t5x.finish(run.start("eval", f"CHECKPOINT={str(checkpoint)!r}", env=TWO_DEVICES))
    theirs = logged_metrics(str(run.model_dir / "eval-test"), "queries")[2]
    scores = Index.load(index).evaluate(beir)
    for part in ("seen", "unseen"):
        assert {n: theirs[f"{part}/{n}"] for n in scores[part]} == pytest.approx(scores[part])


def test_nci_and_then_ddro_on_mined_negatives(t5x, tool, beir, documents, tmp_path):
    data, index, scores, taught = (tmp_path / n for n in ("data", "index", "scores", "taught"))
    made = write_jsonl(
        tmp_path / "made.jsonl", [{"_id": d.id, "queries": [d.title]} for d in documents]
    )
    source = "mine", "--folder", beir, "--recipe=nci", "--model=tiny", "--docids=naive"
    source += "--generated-queries", made
    sharded = ["Pod.model_parallel_submesh=(2,1)", "DROPOUT_RATE=0.1", "Tasks.length_buckets=1"]
    sharded.append("EVAL_STEPS=1")
    tool(prepare_benchmark, *source, "--out", data)
    first = t5x(data, tmp_path / "first", sharded, recipe="nci")
    t5x.finish(first.start("train", "TRAIN_STEPS=20", "train.stats_period=5", env=TWO_DEVICES))
    assert logged(first, "accuracy")[-1] > logged(first, "accuracy")[0]
    assert logged(first, "consistency")[0] > 0

    tool(convert_checkpoint, "to-index", first.model_dir, "--data-dir", data, "--out", index)
    tool(score_negatives, index, "--out", scores, "--teacher", index)
    tool(prepare_benchmark, *source, "--teacher-scores", scores, "--out", taught)
    assert StoredIndex.open(str(taught)).files.read_teacher_scores().keys() >= {"t1", "t2"}

    second = t5x(taught, tmp_path / "second", sharded, recipe="nci")
    weights = f"Pretrained.weights={str(first.model_dir / 'checkpoint_20')!r}"
    bindings = weights, "TRAIN_STEPS=4", "train.stats_period=1"
    t5x.finish(second.start("train", *bindings, files=["gin/recipes/ddro.gin"], env=TWO_DEVICES))
    losses = logged(second, "loss")
    assert losses[0] == pytest.approx(np.log(2), abs=1e-4)
    assert losses[-1] < losses[0] - 1e-3
