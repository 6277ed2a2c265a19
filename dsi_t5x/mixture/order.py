"""The order of the examples, as a function of the seed and the position in the stream.

So a run resumes at any step at once, hosts that share a model agree on its batches, and a
checkpoint needs to hold no state of the data.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from dsi_t5x.nn.rows import Random

Positions = Int[np.ndarray, " positions"]


def host_share(count: int, host: int, hosts: int) -> range:
    """Returns the records that a host reads.

    With fewer records than hosts, each host reads them all.
    """
    if count < hosts:
        return range(count)
    return range(count * host // hosts, count * (host + 1) // hosts)


class Shuffle:
    """Goes through `count` records without end, in a new order over all of them each epoch.

    SeqIO shuffles within a window of 1,000 examples, and a DSI forgets what it has not seen lately.
    """

    def __init__(self, count: int, key: Sequence[int]) -> None:
        self._count = count
        self._epoch = functools.lru_cache(2)(
            lambda epoch: np.random.default_rng([*key, epoch]).permutation(count)
        )

    def records(self, start: int, stop: int) -> Positions:
        """Returns the records at the positions from `start` to `stop`."""
        firsts = range(start - start % self._count, stop, self._count)
        epochs = ((first, self._epoch(first // self._count)) for first in firsts)
        return np.concatenate(
            [epoch[max(0, start - first) : stop - first] for first, epoch in epochs]
        )


def draws(key: Sequence[int], start: int, stop: int) -> Random:
    """Each call has a stream of its own, in which a position's numbers have a fixed place."""
    calls = itertools.count()

    def random(count: int) -> Float[np.ndarray, "examples count"]:
        bits = np.random.PCG64(np.random.SeedSequence(key, spawn_key=[next(calls)]))
        return np.random.Generator(bits.advance(start * int(count))).random((stop - start, count))

    return random


def by_width(
    widths: Int[np.ndarray, " examples"], size: int, key: Sequence[int]
) -> Int[np.ndarray, "batches size"]:
    """Batches of like widths, in a random order. With one `key`, hosts' wide batches coincide."""
    batches = np.argsort(widths, kind="stable").reshape(-1, size)
    return np.random.default_rng(key).permutation(batches)


def turns_taken(
    rates: Sequence[float], positions: Positions, phase: float
) -> Int[np.ndarray, "tasks positions"]:
    """Returns how many examples of each task come before each position, when tasks take even turns.

    Each task takes its share of the positions that the tasks before it left. With the rates
    `[1, 2]` and a `phase` of 0, the turns are 1, 1, 0, 1, 1, 0 and so on, so position 4 gives
    `[1, 3]`. A `phase` from 0 to 1 brings each task's turns forward by that part of its period.
    """
    taken, left = [], positions
    for task, rate in enumerate(rates):
        taken.append((left * (rate / (sum(rates[task:]) or 1)) + phase).astype(np.int64))
        left = left - taken[-1]
    return np.stack(taken)


def task_at(rates: Sequence[float], positions: Positions, phase: float) -> Positions:
    """Returns the task whose turn each position is."""
    before, after = (turns_taken(rates, positions + n, phase) for n in (0, 1))
    return (after - before).argmax(axis=0)
