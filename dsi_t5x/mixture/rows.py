"""Whole batches of token lists, as rows that are padded with 0."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

Rows = Int[np.ndarray, "examples _width"]
Counts = Int[np.ndarray, " examples"]
Random = Callable[[int], Float[np.ndarray, "examples _count"]]
"""Draws so many new numbers from 0 to 1 for each example."""


class Lists(NamedTuple):
    """A list for each example: `values[starts[i] : starts[i] + lengths[i]]`."""

    values: Int[np.ndarray, " values"]
    starts: Counts
    lengths: Counts

    def rows(self, width: int, offsets: Counts | int = 0) -> Rows:
        """Up to `width` values of each list, from its offset on."""
        places = np.reshape(offsets, (-1, 1)) + np.arange(width)
        places = np.where(places < self.lengths[:, None], self.starts[:, None] + places, -1)
        return np.append(self.values, 0).astype(np.int32)[places]


def joined(*parts: Rows | Sequence[int]) -> Rows:
    """Each row's parts with no padding between. A plain list is a part of every row.

    `[[5, 0], [6, 7]]` and `[1]` give `[[5, 1, 0], [6, 7, 1]]`.
    """
    count = max(len(part) for part in parts if isinstance(part, np.ndarray))
    arrays = (np.asarray(part, np.int32) for part in parts)
    rows = np.hstack([np.broadcast_to(array, (count, array.shape[-1])) for array in arrays])
    return np.take_along_axis(rows, np.argsort(rows == 0, axis=1, kind="stable"), axis=1)


def fitted(rows: Rows, width: int) -> Rows:
    return np.pad(rows[:, :width], ((0, 0), (0, max(0, width - rows.shape[1]))))


def distinct(draws: Float[np.ndarray, "examples count"], below: Counts) -> Rows:
    """Random integers under each row's bound, with no repeat among its first `below`."""
    chosen = np.zeros(draws.shape, int)
    for column, own in enumerate(draws.T):
        chosen[:, column] = own * (below - column)
        for earlier in np.sort(chosen[:, :column]).T:
            chosen[:, column] += chosen[:, column] >= earlier
    return chosen
