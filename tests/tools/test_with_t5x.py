"""The pod files and the learning rate, as T5X's own functions take them."""

import collections
import itertools
import math
import os
import re
import sys

import gin
import numpy as np
import pytest

from dsi_t5x import recipes
from tests import dummies
from tools import plan_pod
from tools.common.t5x_job import T5xJob

pytestmark = pytest.mark.t5x
Chip = collections.namedtuple("Chip", "coords core_on_chip")


@pytest.mark.parametrize("pod", recipes.names("pods"))
def test_t5x_lays_each_pod_out_with_a_whole_block_on_each_host(pod, monkeypatch):
    from t5x import partitioning

    size = pod.partition("_")[0]
    tpu = T5xJob(model=size, recipe="paper", pod=pod, data_dir="a", model_dir="b").slice()
    shape = (*map(int, tpu.topology.partition(":")[2].split("x")), 1)[:3]
    chips = [Chip(coords, 0) for coords in itertools.product(*map(range, shape))]
    host = lambda chip: (chip.coords[0] // 2, chip.coords[1] // 2, chip.coords[2])
    mesh = collections.namedtuple("Mesh", "devices axis_names")
    monkeypatch.setattr(partitioning, "Mesh", mesh)

    first_host = [chip for chip in chips if host(chip) == (0, 0, 0)]
    laid_out = partitioning.get_mesh(tpu.submesh, chips, first_host).devices
    assert laid_out.shape == (tpu.chips // math.prod(tpu.submesh), math.prod(tpu.submesh))
    for own in {host(chip) for chip in chips}:
        places = np.array([at for at, chip in np.ndenumerate(laid_out) if host(chip) == own])
        assert np.prod(np.ptp(places, axis=0) + 1) == 4


@pytest.mark.parametrize(
    ("bindings", "shares"), [([], [1, 1, 1, 1, 1]), (["WARMUP_STEPS=4"], [0.25, 0.5, 0.75, 1, 1])]
)
def test_the_learning_rate_warms_up_in_a_line_and_is_then_constant(bindings, shares, monkeypatch):
    from t5x import train

    monkeypatch.setattr(sys.modules["__main__"], "train", train.train, raising=False)
    try:
        gin.parse_config_files_and_bindings(["gin/runs/train.gin"], bindings, finalize_config=False)
        rate = gin.query_parameter("Trainer.learning_rate_fn").scoped_configurable_fn()
    finally:
        gin.clear_config()
    rates = [float(rate(step)) for step in (0, 1, 2, 3, 999_999)]
    assert rates == pytest.approx([0.001 * share for share in shares])


@pytest.fixture
def plan(dsi, monkeypatch):
    """Runs `plan_pod` with this machine's device in place of the slice, and returns its batches."""
    from dsi_t5x.t5x_bridge import partitioner, planning

    monkeypatch.setattr(
        planning.SlicePartitioner, "mesh", property(partitioner.Partitioner.mesh.func)
    )
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(sys.modules["__main__"], "train", None, raising=False)

    def call(*arguments, bindings=()):
        given = (f"--gin={binding}" for binding in (*dummies.t5_bindings(), *bindings))
        status, out, notes = dsi(
            "--pod=small_v5e", "--model=tiny", *arguments, *given, app=plan_pod.app
        )
        return dict(re.findall(r"(training|decoding) +(\d+) .* yes", out)) if status == 0 else notes

    return call


def test_the_plan_has_the_recipes_batch_and_takes_a_runs_bindings(plan, beir, tmp_path):
    dummies.build_t5(beir, tmp_path, recipe="terms", prepare_only=True)
    bindings = "Terms.candidate_words=8", "Optimizer.name='muon'", "Optimizer.momentum=0.9"
    found = plan("--recipe=terms", "--data-dir", tmp_path, bindings=(*bindings, "TRAIN_STEPS=9"))
    assert found == {"training": "32", "decoding": "32"}


def test_a_made_up_corpus_is_planned_with_t5xs_own_bindings(plan):
    bindings = "OPTIMIZER=@optimizers.adamw()", "trainer.Trainer.num_microbatches=2"
    found = plan("--documents=50", "--atomic", bindings=(*bindings, "EVAL_BATCH_SIZE=8"))
    assert found == {"training": "128", "decoding": "8"}


def test_the_plan_refuses_what_the_run_would_and_docids_that_it_cannot_make_up(plan):
    assert "Optimizer.momentum" in plan(bindings=["Optimizer.momentum=0.9"])
    assert "set EVAL_BATCH_SIZE to a multiple of" in plan(bindings=["EVAL_BATCH_SIZE=3"])
    assert "give --data-dir" in plan("--recipe=ripor_base")
