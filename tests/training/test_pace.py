import types

import jax
import numpy as np

from dsi_t5x.training import pace
from tests.dummies import build_t5


def test_the_pace_is_of_the_steps_since_the_start(monkeypatch):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(pace, "time", clock)
    monkeypatch.setitem(pace._PEAK_TFLOPS, "cpu", 2)

    def slow_batches():
        while True:
            clock.now += 1
            yield {"encoder_input_tokens": np.ones((8, 5))}

    timer = pace.Pace()
    batches = timer.timed(slow_batches())
    next(batches)
    timer.start()
    assert timer.summary() == {}
    for _ in range(2):
        next(batches)
        clock.now += 3
        timer.flops += 4e12
    assert timer.summary() == {pace.EXAMPLES: 2, pace.WAITING: 0.25, pace.PEAK: 0.5}


def test_products_are_counted_in_gradients_calls_and_loops():
    def loss(kernel, rows):
        thrice = jax.lax.fori_loop(0, 3, lambda _, x: jax.jit(jax.numpy.matmul)(x, kernel), rows)
        return thrice.sum()

    arguments, product = (np.ones((64, 64)), np.ones((5, 2, 64))), 2 * 10 * 64 * 64
    assert pace.product_flops(jax.make_jaxpr(loss)(*arguments).jaxpr) == 3 * product
    assert pace.product_flops(jax.make_jaxpr(jax.grad(loss))(*arguments).jaxpr) == 9 * product


def test_a_run_says_its_share_of_a_known_peak(monkeypatch, tmp_path, documents, capsys):
    monkeypatch.setitem(pace._PEAK_TFLOPS, "cpu", 1)
    build_t5(documents, tmp_path, docids="naive", steps=3)
    assert "waiting for input, " in (said := capsys.readouterr().err)
    assert "% of the peak" in said
