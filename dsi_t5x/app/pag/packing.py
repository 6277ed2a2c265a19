"""Several codes in each int32. With 32 codes a position, `[3, 1]` is `3 + 1 * 32`."""

from typing import Any

import numpy as np
from jaxtyping import Int


def pack(codes: Int[np.ndarray, "rows positions"], size: int) -> Int[np.ndarray, "rows packs"]:
    shifts = _shifts(size)
    padded = np.pad(codes, ((0, 0), (0, -codes.shape[1] % len(shifts))))
    return (padded.reshape(len(codes), -1, len(shifts)) << shifts).sum(axis=-1, dtype=np.int32)


def unpack(
    packs: Int[Any, "*rows packs"], size: int, positions: int
) -> Int[Any, "*rows positions"]:
    codes = (packs[..., None] >> _shifts(size)) % (1 << (size - 1).bit_length())
    return codes.reshape(*packs.shape[:-1], -1)[..., :positions]


def _shifts(size: int) -> Int[np.ndarray, " codes"]:
    bits = (size - 1).bit_length()
    return bits * np.arange(31 // bits, dtype=np.int32)
