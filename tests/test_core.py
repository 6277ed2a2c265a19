"""The core trains the paper's model by itself, and a wheel has all that it needs."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.dummies import t5_bindings

CHECKOUT = Path(__file__).parents[1]
TRAINS_ALONE = """
import sys
sys.modules["dsi_t5x.app"] = sys.modules["dsi_t5x.methods"] = None

import jax, optax
from dsi_t5x import pretrained, recipes
from dsi_t5x.mixture import batches, task_data
from dsi_t5x.models.losses import objective

folders = [f"DATA_DIR = {sys.argv[1]!r}", "MODEL_DIR = ''", "USE_CACHED_TASKS = False"]
with recipes.configured("paper", "tiny", folders + sys.argv[2:], ["gin/runs/defaults.gin"]):
    data = task_data.current()
params = pretrained.weights_for_run(data.model, data.stored, seed=0)
loss = lambda params, batch: objective(data.model, params, data.stored.trie, batch, None)[0]
step, losses = jax.jit(jax.value_and_grad(loss)), []
for batch, _ in zip(batches.batches(data, 16, seed=0), range(20)):
    value, gradients = step(params, batch)
    params = optax.tree.add_scale(params, -0.1, gradients)
    losses.append(float(value))
assert losses[-1] < losses[0] / 2, losses
"""


def run(*command, **options):
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3_000:]
    return done


def test_paper_trains_with_the_methods_and_the_app_unimportable(trained):
    run("-c", TRAINS_ALONE, trained, *t5_bindings())


def test_a_wheel_trains_outside_the_checkout_beside_a_users_own_tasks_module(beir, tmp_path):
    source, installed, work = (tmp_path / name for name in ("source", "installed", "work"))
    for name in ("dsi_t5x", "tasks", "gin"):
        shutil.copytree(
            CHECKOUT / name, source / name, symlinks=True, ignore=lambda *_: ["__pycache__"]
        )
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, source)
    run("-m", "uv", "build", "--wheel", "--quiet", "--out-dir", tmp_path, source)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed)
    work.mkdir()
    (work / "tasks.py").write_text("raise SystemExit('not ours')")

    options = {"cwd": work, "env": os.environ | {"PYTHONPATH": str(installed)}}
    assert str(installed) in run("-c", "import dsi_t5x; print(dsi_t5x)", **options).stdout
    gin = [f"--gin={binding}" for binding in t5_bindings()]
    flags = "--recipe=paper", "--model=tiny", "--docids=naive", "--steps=2", "--out=index"
    assert "step 2, " in run("-m", "dsi_t5x", "index", beir, *flags, *gin, **options).stderr
