"""The manual's launch, on two local workers, through a stock-out, a pre-emption and a reboot."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dsi_t5x.t5x_bridge.model_folder import evaluation_dir, logged_metrics
from tests.tools.gcloud_double import LocalSlice

pytestmark = [
    pytest.mark.t5x,
    pytest.mark.skipif(sys.platform != "linux", reason="workers run Linux"),
]
CHECKOUT = Path(__file__).parents[2]


def launch(cloud, data, model, mishaps):
    """Each mishap happens once the checkpoint of its step is saved."""
    bindings = ["TRAIN_STEPS=90", "PERIOD=30", f"CHECKPOINT={f'file://{model}/checkpoint_90'!r}"]
    bindings += ["USE_CACHED_TASKS=True", "T5Config.dtype='float32'"]
    bindings += ["Pod.model_parallel_submesh=(2,2,1,1)"]  # One model on both workers.
    command = [
        *(sys.executable, "-m", "tools.launch_tpu"),
        *("create", "install", "smoke", "train", "watch", "eval", "delete", "--run"),
        *("--name=rehearsal", "--zone=local", "--spot", "--poll=2", "--short"),
        *("--model=tiny", "--pod=small_v5e"),
        *(f"--data-dir=file://{data}", f"--model-dir=file://{model}"),
        *(f"--gin={binding}" for binding in bindings),
    ]
    process = subprocess.Popen(command, cwd=CHECKOUT, env=cloud.environment())
    try:
        for step, mishap in mishaps.items():
            while not (model / f"checkpoint_{step}").exists():
                assert process.poll() is None
                time.sleep(0.02)
            mishap()
        assert process.wait() == 0
        assert (cloud.request, cloud.state) == (None, None)
    finally:
        process.kill()
        cloud.delete()


def test_a_launch_reaches_its_scores_through_every_mishap(prepared, tmp_path, capfd):
    cloud, model = LocalSlice(tmp_path / "cloud"), tmp_path / "bucket" / "model"
    data = shutil.copytree(prepared, tmp_path / "bucket" / "data")
    caching = [sys.executable, "-m", "tools.cache_tasks", data]
    subprocess.run(caching, cwd=CHECKOUT, env=cloud.environment(), check=True)
    cloud.run_out_of_stock(polls=2)
    launch(cloud, data, model, {30: cloud.preempt, 60: lambda: cloud.reboot(1)})
    said = "".join(capfd.readouterr())

    scores = logged_metrics(evaluation_dir(str(model), "test"), "queries")[90]
    assert scores["queries"] == 3
    assert scores["hits@1"] >= 2 / 3
    assert said.count("ok: 4 cpu devices on 2 hosts") == 2
    assert len(re.findall(r"90 steps, with a checkpoint every 30, will take about", said)) == 1
    assert not (model / "dsi-smoke").exists()
    # The pre-emption costs a slice, and the reboot does not. Both slices had to be waited for.
    assert said.count("restarting training on all of them") == 2
    assert said.count("which is WAITING_FOR_RESOURCES") == 4
    changes = [verb for verb in cloud.calls() if verb in ("create", "delete")]
    assert changes == ["create", "delete", "create", "delete"]
