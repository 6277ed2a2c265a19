"""Embeddings in a file, read a block at a time. MS MARCO's take 14 GB."""

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

Vectors = Float[np.ndarray, "_rows dim"]
Rows = Int[np.ndarray, " _rows"]
_ROWS_AT_ONCE = 4_096


def blocks(vectors: Vectors, rows: Rows | None = None) -> Iterator[Vectors]:
    """Yields these rows, or all. A mapped file is opened anew for each stretch that is read.

    Its pages would otherwise count as the process's memory, until the kernel took them back. Linux
    maps up to 2 MB around each row that is read, so a block's rows must lie close together.
    """
    rows = np.arange(len(vectors)) if rows is None else rows
    for near in np.split(rows, np.flatnonzero(np.diff(rows // _ROWS_AT_ONCE)) + 1):
        yield _reopened(vectors)[near]


def take(vectors: Vectors, rows: Rows) -> Vectors:
    taken, order = np.empty((len(rows), vectors.shape[1]), vectors.dtype), np.argsort(rows)
    for block in blocks(vectors, rows[order]):
        taken[order[: len(block)]], order = block, order[len(block) :]
    return taken


def on_disk(parts: Iterable[Vectors]) -> Vectors:
    """Joins blocks in a temporary file, which lasts as long as the array that maps it."""
    file, width = tempfile.TemporaryFile(), 0  # noqa: SIM115
    for part in parts:
        file.write(np.ascontiguousarray(part, np.float32).data)
        width = part.shape[1]
    file.flush()
    # The file has no name, so a process that is killed leaves nothing behind.
    shape = file.tell() // (4 * width), width
    joined = np.memmap(f"/dev/fd/{file.fileno()}", np.float32, "r", shape=shape)
    weakref.finalize(joined, file.close)
    return joined


def _reopened(vectors: Vectors) -> Vectors:
    if not (isinstance(vectors, np.memmap) and isinstance(vectors.base, mmap.mmap)):
        return vectors
    with Path(str(vectors.filename)).open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return np.ndarray(vectors.shape, vectors.dtype, content, vectors.offset, vectors.strides)
