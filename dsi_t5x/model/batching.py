"""Sequences of any length as batches of few shapes, since each shape is compiled anew."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Int


def padded_batches(
    sequences: Sequence[Sequence[int]], batch_size: int, lengths: Sequence[int]
) -> Iterator[tuple[list[int], Int[np.ndarray, "batch length"]]]:
    """Yields the positions of some sequences, and those sequences as rows of one array.

    Sequences of like length go together, padded to the first of `lengths` that holds them. Spare
    rows are all padding. Fewer sequences than `batch_size` get the next power of two as theirs.
    """
    batch_size = min(batch_size, 1 << (len(sequences) - 1).bit_length())
    order = sorted(range(len(sequences)), key=lambda i: -len(sequences[i]))
    for start in range(0, len(order), batch_size):
        positions = order[start : start + batch_size]
        length = min(n for n in lengths if n >= len(sequences[positions[0]]))
        batch = np.zeros((batch_size, length), np.int32)
        for row, position in enumerate(positions):
            batch[row, : len(sequences[position])] = sequences[position]
        yield positions, batch
