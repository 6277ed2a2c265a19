"""The recipes warm and memory, with their weights sharded over two devices."""

import numpy as np
import pytest

from dsi_t5x import Index
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.store.t5x_checkpoint import read_tensors
from dsi_t5x.t5x_bridge.model_folder import logged_metrics
from tools.common import t5x_checkpoints as convert

pytestmark = pytest.mark.t5x

TWO_DEVICES = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}


def test_warm_starts_on_two_hosts_from_the_rows_that_one_machine_computes(t5x, beir, tmp_path):
    options = {"recipe": "warm", "model": "tiny", "docids": "naive"}
    Index.build(beir, tmp_path / "data", prepare_only=True, **options)
    Index.build(beir, tmp_path / "ours", steps=0, **options)
    bindings = ["TRAIN_STEPS=10", "PERIOD=10", "Pod.model_parallel_submesh=(2,1)"]
    run = t5x(tmp_path / "data", tmp_path / "model", bindings, recipe="warm")
    t5x.finish(*run.start_on_two_hosts("train"))
    assert "model" in run.sharding("node_rows/embedding")

    ours = StoredIndex.open(str(tmp_path / "ours")).read_weights()["node_rows"]["embedding"]
    first, last = (
        read_tensors(str(run.model_dir / f"checkpoint_{step}"))["node_rows/embedding"]
        for step in (0, 10)
    )
    np.testing.assert_allclose(first, ours, atol=1e-4)
    assert 0.001 < np.abs(last - first).max() < 1


def test_a_sharded_memory_learns_and_becomes_an_index(t5x, beir, tmp_path):
    options = {"recipe": "memory", "model": "tiny", "docids": "naive"}
    Index.build(beir, data := tmp_path / "data", prepare_only=True, **options)
    bindings = ["TRAIN_STEPS=20", "PERIOD=20", "BATCH_SIZE=64", "Memory.t5_every=16"]
    bindings += ["Pod.model_parallel_submesh=(2,1)", "Memory.t5_weight=0.01"]
    run = t5x(data, tmp_path / "model", bindings, recipe="memory")
    t5x.finish(run.start("train", env=TWO_DEVICES))
    assert "model" in run.sharding("memory")
    assert logged_metrics(str(run.model_dir), "queries")[20]["hits@1"] == 1

    convert.to_index(
        str(run.model_dir), StoredIndex.open(str(data)), str(tmp_path / "index"), overwrite=False
    )
    assert np.any(StoredIndex.open(str(tmp_path / "index")).read_weights()["memory"])
    assert Index.load(tmp_path / "index").evaluate(beir)["hits@1"] == 1
