import jax
import numpy as np
import optax
import pytest

from dsi_t5x.settings import Optimizer
from dsi_t5x.training.optimizers import optimizer_for
from tests.dummies import t5_model


def tensors(seed, scale=1.0):
    rng = np.random.default_rng(seed)
    draw = lambda *shape: scale * rng.standard_normal(shape, np.float32)
    kernels = {name: {"kernel": draw(128, 256)} for name in ("query", "key")}
    return {**kernels, "table": {"embedding": draw(200, 128)}, "scale": 0 * draw(128) + seed}


def test_adafactor_is_optaxs():
    params, both = tensors(0), (optimizer_for(t5_model()), optax.adafactor())
    states = [own.init(params) for own in both]
    for step, scale in enumerate((1, 30, 0.01), start=1):
        (ours, states[0]), (theirs, states[1]) = (
            jax.jit(own.update)(tensors(step, scale), state, params)
            for own, state in zip(both, states, strict=True)
        )
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4), ours, theirs)


def test_muon_orthogonalises_kernels_and_leaves_tables_to_adam():
    muon = optimizer_for(t5_model(optimizer=Optimizer(name="muon", weight_decay=0.5)))
    params, gradients = tensors(0), tensors(1)
    updates, _ = jax.jit(muon.update)(gradients, muon.init(params), params)
    for name, size in {"key": 2**0.5, "query": 2**0.5 / 8}.items():
        step = updates[name]["kernel"] + 0.5 * params[name]["kernel"]
        assert np.linalg.svd(step, compute_uv=False) == pytest.approx(0.9 * size, rel=0.3)
        assert np.vdot(step, gradients[name]["kernel"]) < 0
    ratios = updates["table"]["embedding"] / np.sign(gradients["table"]["embedding"])
    assert np.median(ratios) == pytest.approx(4 * float(updates["scale"][0]), rel=1e-3)


def test_muon_on_stacked_kernels_is_optaxs_once_the_momentum_has_built_up():
    own = Optimizer(name="muon", momentum=0.5, weight_decay=0)
    both = optimizer_for(t5_model(optimizer=own)), optax.contrib.muon(1.0, beta=0.5)
    shapes = {"a": (32, 8), "b": (8, 32), "c": (32, 8)}
    rng, results = np.random.default_rng(0), []
    draw = lambda: {name: {"kernel": rng.normal(size=shape)} for name, shape in shapes.items()}
    params, *gradients = (draw() for _ in range(20))
    for muon in both:
        state, update = muon.init(params), jax.jit(muon.update)
        for gradient in gradients:
            updates, state = update(gradient, state, params)
        results.append(updates)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), *results)
