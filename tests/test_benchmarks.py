import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.speed import device

WITHOUT_THE_PIPELINE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["seqio", "tensorflow", "Stemmer"]))
runpy.run_module("benchmarks.speed.device", run_name="__main__")
"""


def test_the_accelerator_benchmark_trains_and_resumes_a_recipe_without_tensorflow(
    trained, tmp_path
):
    pytest.importorskip("transformers")
    device.write(str(trained), tmp_path, ["paper"], examples=64)
    words = "train", trained, tmp_path, "paper", "--minutes=1e-9", "--model=tiny", "--dtype=float32"
    command, root = [sys.executable, "-c", WITHOUT_THE_PIPELINE, *words], Path(__file__).parents[1]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"Resuming from step 1\.\nstep 1, dev Hits@1 ", done.stderr)
    assert re.search(r"ours: [\d,.]+ examples a second\nTransformers: [\d,.]+ ex", done.stdout)
    assert re.search(
        r"ratio to Transformers: [\d.]+ .*\ndev Hits@1 at step 1: [\d.]+%", done.stdout
    )
