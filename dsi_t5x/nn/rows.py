"""Whole batches of token lists, as rows that are padded with 0."""

import array
from collections.abc import Callable, Iterable, Sequence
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

    @classmethod
    def of(cls, lists: Iterable[Sequence[int] | np.ndarray]) -> "Lists":
        values, bounds = array.array("i"), [0]
        for items in lists:
            values.extend(items.tolist() if isinstance(items, np.ndarray) else items)
            bounds.append(len(values))
        return cls.split(np.asarray(values, np.int32), np.array(bounds))

    @classmethod
    def split(
        cls, values: Int[np.ndarray, " values"], bounds: Int[np.ndarray, " _bounds"]
    ) -> "Lists":
        return cls(values, bounds[:-1], np.diff(bounds))

    @classmethod
    def unpadded(cls, rows: Rows) -> "Lists":
        """Returns each row up to its last value that is not 0."""
        lengths = ((rows != 0) * np.arange(1, rows.shape[1] + 1)).max(axis=1, initial=0)
        return cls(rows.ravel(), np.arange(len(rows)) * rows.shape[1], lengths)

    def take(self, places: Counts) -> "Lists":
        return Lists(self.values, self.starts[places], self.lengths[places])

    def tolist(self) -> list[list[int]]:
        values, spans = self.values.tolist(), np.column_stack([self.starts, self.lengths]).tolist()
        return [values[start : start + length] for start, length in spans]

    def rows(self, width: int | None = None, offsets: Counts | int = 0) -> Rows:
        """Up to `width` values of each list, or all, from its offset on."""
        width = int(self.lengths.max(initial=0)) if width is None else width
        places = np.reshape(offsets, (-1, 1)) + np.arange(width)
        is_held = places < self.lengths[:, None]
        rows = np.zeros(is_held.shape, np.int32)
        rows[is_held] = self.values[(self.starts[:, None] + places)[is_held]]
        return rows


def joined(*parts: Rows | Sequence[int]) -> Rows:
    """Returns each row's parts with no padding between. A plain list is a part of every row.

    `[[5, 0], [6, 7]]` and `[1]` give `[[5, 1, 0], [6, 7, 1]]`.
    """
    count = max(len(part) for part in parts if isinstance(part, np.ndarray))
    arrays = (np.asarray(part, np.int32) for part in parts)
    rows = np.hstack([np.broadcast_to(array, (count, array.shape[-1])) for array in arrays])
    return np.take_along_axis(rows, np.argsort(rows == 0, axis=1, kind="stable"), axis=1)


def distinct(draws: Float[np.ndarray, "examples count"], below: Counts) -> Rows:
    """Random integers under each row's bound, with no repeat among its first `below`."""
    chosen = np.zeros(draws.shape, int)
    for column, draw in enumerate(draws.T):
        chosen[:, column] = draw * (below - column)
        for earlier in np.sort(chosen[:, :column]).T:
            chosen[:, column] += chosen[:, column] >= earlier
    return chosen
