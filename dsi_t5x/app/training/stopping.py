"""The two ways in which a run ends early: a signal, and a loss that is not finite."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Array, Float

from dsi_t5x.errors import DsiError
from dsi_t5x.nn.params import Params

_SECONDS_BETWEEN_COPIES = 30


class NotFiniteError(DsiError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(f"{what} at step {step:,}; lower Training.learning_rate")


@contextlib.contextmanager
def deferring_signals() -> Iterator[list[int]]:
    """Holds Ctrl-C and SIGTERM back until the block ends, and lists them. A second one acts."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM) if is_main}
    handlers = {n: h for n, h in handlers.items() if h not in (None, signal.SIG_IGN)}

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def defer(number: int, frame: object) -> None:
        received.append(number)
        restore()

    for number in handlers:
        signal.signal(number, defer)
    try:
        yield received
    finally:
        restore()
        if received:
            signal.raise_signal(received[0])


class LastFiniteWeights:
    """A copy, renewed now and then, of weights that have given a finite loss."""

    def __init__(self, params: Params, step: int) -> None:
        self.params, self.step = _copy(params), step
        self._copied_at = time.monotonic()
        self._candidate: tuple[Params, int] | None = None

    def before_step(self, params: Params, step: int) -> None:
        if time.monotonic() - self._copied_at >= _SECONDS_BETWEEN_COPIES:
            self._candidate, self._copied_at = (_copy(params), step), time.monotonic()

    def after_step(self, loss: Float[Array, ""]) -> None:
        if self._candidate and math.isfinite(loss):
            self.params, self.step = self._candidate
        self._candidate = None


def require_finite(params: Params, step: int) -> None:
    if not all(np.isfinite(tensor).all() for tensor in jax.tree.leaves(params)):
        raise NotFiniteError("the weights are not finite", step)


def _copy(params: Params) -> Params:
    return jax.tree.map(np.array, params)
