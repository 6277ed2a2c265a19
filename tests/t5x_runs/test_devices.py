"""Several devices, several hosts and pre-emption, as far as a CPU can show them."""

import jax
import numpy as np
import pytest

from dsi_t5x.store.t5x_checkpoint import read_tensors, step_of
from dsi_t5x.t5x_bridge.model_folder import checkpoints_in, logged_metrics

pytestmark = pytest.mark.t5x

SHARED = ["TRAIN_STEPS=40", "PERIOD=10", "Pod.model_parallel_submesh=(2,1)"]


def assert_same_weights(one, other, step, atol):
    expected, found = (
        read_tensors(str(run.model_dir / f"checkpoint_{step}")) for run in (one, other)
    )
    for name, tensor in expected.items():
        np.testing.assert_allclose(found[name], tensor, atol=atol, rtol=0, err_msg=name)


def test_data_2_by_model_2_matches_one_device(t5x, prepared, tmp_path):
    bindings = ["TRAIN_STEPS=4", "PERIOD=4"]
    one, four = (t5x(prepared, tmp_path / name, bindings) for name in ("one", "four"))
    env = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4"}
    sharded = four.start("train", "Pod.model_parallel_submesh=(1,2)", env=env)
    t5x.finish(one.start("train"), sharded)
    assert four.sharding("docid_embedder/embedding") == "('model', None)"
    assert_same_weights(one, four, 4, atol=1e-4)
    for task in ("queries", "documents"):
        assert logged_metrics(str(one.model_dir), task) == logged_metrics(str(four.model_dir), task)


def test_two_processes_train_and_evaluate(t5x, prepared, tmp_path):
    run = t5x(
        prepared, tmp_path / "model", ["TRAIN_STEPS=80", "PERIOD=40", "Tasks.length_buckets=3"]
    )
    for program in ("train", "eval"):
        t5x.finish(*run.start_on_two_hosts(program))

    # Each host reads half of the documents, so all are learned only if both halves arrive.
    assert logged_metrics(str(run.model_dir), "documents")[80]["indexing_accuracy"] == 1
    assert logged_metrics(str(run.model_dir), "queries")[80]["queries"] == 1
    results = run.model_dir / "eval-test"
    assert [metrics["queries"] for metrics in logged_metrics(str(results), "queries").values()] == [
        3
    ]
    [rankings] = (results / "inference_eval").glob("dsi_queries-0*.jsonl")
    assert len(rankings.read_text().splitlines()) == 3


def test_a_killed_run_ends_where_an_unbroken_one_does(t5x, prepared, tmp_path):
    bindings = ["TRAIN_STEPS=70", "PERIOD=10", "KEEP=1", "T5Config.dropout_rate=0.1"]
    bindings += [
        "Tasks.representation='inverted'",
        "Tasks.document_length=4",
        "Tasks.indexing_rate=3",
    ]
    unbroken, killed = (t5x(prepared, tmp_path / name, bindings) for name in ("unbroken", "killed"))
    reference = unbroken.start("train")
    for step in (0, 20):
        killed.kill_after(step, killed.start("train"))
    assert not (killed.model_dir / "checkpoint_70").exists()
    t5x.finish(reference, killed.start("train"))
    assert_same_weights(unbroken, killed, 70, atol=0)

    dev = logged_metrics(str(unbroken.model_dir), "queries")
    kept = sorted(map(step_of, checkpoints_in(str(unbroken.model_dir))))
    assert len(kept) == 2
    assert kept[-1] == 70
    assert max(dev[step]["hits@1"] for step in kept) == max(
        scores["hits@1"] for scores in dev.values()
    )


@pytest.mark.parametrize("save_dataset", [False, True], ids=["ours", "a-copy-that-saves-data"])
def test_two_hosts_that_share_a_model_resume_on_the_same_batches(
    t5x, prepared, tmp_path, unbroken_on_two_hosts, save_dataset
):
    bindings = [*SHARED, f"utils.SaveCheckpointConfig.save_dataset={save_dataset}"]
    killed = t5x(prepared, tmp_path / "killed", bindings)
    killed.kill_after(10, *killed.start_on_two_hosts("train"))
    assert not (killed.model_dir / "checkpoint_40").exists()
    t5x.finish(*killed.start_on_two_hosts("train"))
    assert killed.sharding("docid_embedder/embedding") == "('model', None)"
    assert_same_weights(unbroken_on_two_hosts, killed, 40, atol=0)
    assert not list(killed.model_dir.glob("checkpoint_40/dataset/**/train_ds*"))


@pytest.fixture(scope="module")
def unbroken_on_two_hosts(t5x, prepared, tmp_path_factory):
    run = t5x(prepared, tmp_path_factory.mktemp("unbroken"), SHARED)
    t5x.finish(*run.start_on_two_hosts("train"))
    return run


@pytest.mark.parametrize("coords", [[0], [0, 0, 0]])
def test_a_device_with_a_gpus_attributes_gets_a_mesh(monkeypatch, coords):
    from t5x import partitioning

    from dsi_t5x.t5x_bridge.partitioner import Partitioner

    monkeypatch.setattr(jax.Device, "coords", coords, raising=False)
    with pytest.raises(AttributeError):
        partitioning.get_coords(jax.devices()[0])
    ours = Partitioner(model_parallel_submesh=(1, 1, 1, 1))
    assert dict(ours.mesh.shape) == {"data": 1, "model": 1}
    assert ours.get_data_layout(8).num_shards == 1
