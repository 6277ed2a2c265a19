"""What would make a step slow on a pod, or too large, as simulated devices and traces show it."""

import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import AbstractDevice, AbstractMesh, use_abstract_mesh

from dsi_t5x import recipes
from dsi_t5x.docids.trie import Trie
from dsi_t5x.mixture.task_data import feature_lengths
from dsi_t5x.models.choice import create_model
from dsi_t5x.models.losses import objective
from dsi_t5x.pretrained import pretrained_tokenizer
from dsi_t5x.settings import Pod
from dsi_t5x.t5x_bridge.slices import batch_shapes, queries_that_fit
from dsi_t5x.training.widths import tiled
from tests import dummies
from tests.training.compiled_steps import BATCH, small_model

SCALAR = [[]]
BESIDE_THE_LEVELS = 8
"""The loss's counts, the gradients, and Muon's three stacks, with a few to spare."""


def faults(steps):
    """At each level a search asks if it is done, and a loss over a beam sums its gradients."""
    training, decoding = steps["training"], steps["decoding"]
    unbounded = [own["shapes"] for own in training if own["runs"] is None]
    count = sum(own["runs"] or 0 for own in training)
    found = [f"a loop holds {unbounded}"] * (unbounded not in ([], [SCALAR]))
    found += [f"{count} collectives"] * (count > BESIDE_THE_LEVELS + steps["depth"])
    if steps["model"] != "dual_encoder":  # Its negatives are the documents of the whole batch.
        found += [own for own in training if any(n % BATCH == 0 for s in own["shapes"] for n in s)]
    return found + [own for own in decoding if own["shapes"] != SCALAR]


def test_on_eight_devices_each_recipe_keeps_to_its_share_of_the_work():
    command = [sys.executable, "-m", "tests.training.compiled_steps"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3_000:]
    measured = json.loads(done.stdout)
    assert all(steps["training"] for steps in measured["recipes"].values())
    found = {recipe: faults(steps) for recipe, steps in measured["recipes"].items()}
    assert found == {recipe: [] for recipe in recipes.names("recipes")}
    for part in ("muon", "word_sets"):
        assert measured[part]["error"] < 1e-4
        assert measured[part]["work"] < (0.25 if part == "muon" else 1)


@pytest.mark.parametrize(
    ("beams", "tpu", "expected"),
    [(10, "v5litepod-8", 32), (1_000, "v5litepod-8", 1), (1_000, "v4-8", 3), (1_000, None, 1)],
)
def test_wide_beams_are_decoded_for_as_few_queries_as_fit(beams, tpu, expected):
    """One layer with Base's cache: 1,000 beams of 32 tokens hold 1.1 GiB of keys and values."""
    sizes = "T5Config.num_heads = 144", "T5Config.head_dim = 64", "T5Config.dtype = 'bfloat16'"
    settings = dummies.resolve("ripor_base", "tiny", [*dummies.t5_bindings(), *sizes])
    model = create_model(settings, pretrained_tokenizer(settings))
    trie = Trie.build(np.random.default_rng(0).integers(1, 257, (300, 32), np.int32))
    assert queries_that_fit(model, trie, beams, Pod(slice=tpu), most=32) == expected


@pytest.mark.parametrize("recipe", ["paper", "terms"])
def test_a_tpus_inputs_are_whole_tiles_and_the_loss_is_the_same(recipe):
    model, trie = small_model(recipe)
    rng, lengths = np.random.default_rng(0), feature_lengths(model, trie.depth) | {"inputs": 35}
    batch = {n: np.ones(own.shape, np.int32) for n, own in batch_shapes(lengths, 2).items()}
    batch["encoder_input_tokens"] = rng.integers(1, dummies.VOCAB_SIZE, (2, 35), np.int32)
    batch["decoder_target_tokens"] += dummies.VOCAB_SIZE
    assert tiled(batch) is batch

    tpu = AbstractMesh((1,), ("data",), abstract_device=AbstractDevice("TPU v5 lite", 1, "tpu"))
    with use_abstract_mesh(tpu):
        wide = jax.device_get(tiled(batch))
    assert wide["encoder_input_tokens"].shape == (2, 40)
    params = model.random_params(trie, 0)
    loss = jax.jit(lambda trie, own: objective(model, params, trie, own, None)[0])
    np.testing.assert_allclose(loss(trie, wide), loss(trie, batch), rtol=1e-5)
