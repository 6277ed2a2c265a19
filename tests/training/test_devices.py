"""Each kind of model on several simulated devices, as on a TPU host."""

import os
import subprocess
import sys

SCRIPT = """
import sys
import jax
from tests.dummies import TOPICS, build_pag, build_t5

assert jax.local_device_count() == 2
builds = {
    "t5": lambda *a, **k: build_t5(*a, docids="naive", **k),
    "own": lambda *a, **k: build_t5(*a, "Architecture.name = 'examples/bag_of_words.py:Bag'", **k),
    "terms": lambda *a, **k: build_t5(*a, recipe="terms", **k),
    "pag": build_pag,
}
for name, build in builds.items():
    index = build(TOPICS, f"{sys.argv[1]}/{name}", steps=1).train(steps=1)
    index.add({"tea": "Steep the leaves."}, steps=1)
    print(name, index.info()["training"]["steps"], len(index.search("tea", k=13)))
"""


def test_each_model_builds_trains_on_adds_and_searches(tmp_path):
    flags = f"{os.environ['XLA_FLAGS']} --xla_force_host_platform_device_count=2"
    command, env = [sys.executable, "-c", SCRIPT, tmp_path], os.environ | {"XLA_FLAGS": flags}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3_000:]
    assert done.stdout.splitlines() == [f"{name} 3 13" for name in ("t5", "own", "terms", "pag")]
