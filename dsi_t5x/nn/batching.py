"""Sequences of any length as batches of few shapes, since each shape is compiled anew."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import Int

Result = TypeVar("Result")
Tokens = Sequence[int] | Int[np.ndarray, " _length"]
Features = Mapping[str, Int[np.ndarray, "sequences _width"]]


def bucket_widths(
    lengths: Int[np.ndarray, "*shape"], longest: int, buckets: int
) -> Int[np.ndarray, "*shape"]:
    """Rounds up to one of `buckets` evenly spaced widths: 3, 6 or 9, for 3 buckets up to 9."""
    step = -(-longest // buckets)
    return longest - (longest - lengths) // step * step


def padded_batches(
    sequences: Sequence[Tokens], batch_size: int | None, lengths: Sequence[int]
) -> Iterator[tuple[list[int], Int[np.ndarray, "batch length"]]]:
    """Yields the positions of some sequences, and those sequences as rows of one array.

    Sequences of like length go together, padded to the first of `lengths` that holds them. Spare
    rows are all padding. Fewer sequences than `batch_size` get the next power of two as theirs.
    With no `batch_size`, it is always the one at which this device encodes text fastest.
    """
    usual = 4 if jax.default_backend() == "cpu" else 256
    batch_size = min(batch_size, 1 << (len(sequences) - 1).bit_length()) if batch_size else usual
    order = sorted(range(len(sequences)), key=lambda i: -len(sequences[i]))
    for start in range(0, len(order), batch_size):
        positions = order[start : start + batch_size]
        length = min(n for n in lengths if n >= len(sequences[positions[0]]))
        batch = np.zeros((batch_size, length), np.int32)
        for row, position in enumerate(positions):
            batch[row, : len(sequences[position])] = sequences[position]
        yield positions, batch


def rows_of(features: Features, positions: Sequence[int], size: int) -> Features:
    """Returns the features that go with one of `padded_batches`."""
    return {name: rows[np.resize(positions, size)] for name, rows in features.items()}


def run_batches(
    program: Callable[..., Result],
    sequences: Sequence[Tokens],
    batch_size: int | None,
    lengths: Sequence[int],
    features: Features | None = None,
) -> Iterator[tuple[list[int], Result]]:
    """Yields the positions in each of `padded_batches`, and what `program` makes of that batch.

    `program` is given the tokens, and by name their rows of `features`.
    Two batches run at once, so that one fills the cores that the other's small steps leave idle.
    """

    def run(batch: tuple[list[int], np.ndarray]) -> tuple[list[int], Result]:
        positions, tokens = batch
        others = rows_of(features or {}, positions, len(tokens))
        return positions, jax.device_get(program(tokens, **others))

    batches = padded_batches(sequences, batch_size, lengths)
    if len(sequences) <= (batch_size or 1):
        yield from map(run, batches)
        return
    with ThreadPoolExecutor(2) as threads:
        yield from threads.map(run, batches)
