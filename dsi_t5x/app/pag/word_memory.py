"""Writes a corpus's words into the weights, in closed form.

Each code has a memory row, and a passage's *signature* is the sum of its codes' rows. Signatures
are nearly orthogonal. A word's row is the sum of the signatures of the passages that hold it, so
its product with a signature is about the word's strength in that passage.
"""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from jaxtyping import Float, Int

from dsi_t5x.methods.word_sets.word_choice import Bags, PassageWords
from dsi_t5x.nn.layers import padded_rows
from dsi_t5x.nn.params import Params
from dsi_t5x.settings import Settings

PassageCodes = Int[np.ndarray, "passages positions"]
Rows = Float[np.ndarray, "rows dim"]

_PREFIX_BOOST = 3
"""The fitted positions' rows are longer, so that a word steers the beam from its first steps."""
_RIDGE = 0.1
_USUAL_WORDS = 128
"""Stands for BM25's average length, so that what a passage writes depends on no other."""
_BLOCK, _SAMPLE = 4_096, 16_384


def blank(codes: PassageCodes, settings: Settings, seed: int) -> Params:
    """Random memory rows, whitened to set these passages' signatures apart, and no words."""
    rng, size, dim = np.random.default_rng(seed), settings.codes.size, settings.ripor.dim
    rows = rng.standard_normal((codes.shape[1] * size, dim), np.float32)
    rows[: settings.codes.fitted_positions * size] *= _PREFIX_BOOST
    signatures = _signatures(codes[rng.permutation(len(codes))[:_SAMPLE]], rows, size)
    energies, axes = np.linalg.eigh(signatures.T @ signatures)
    whitening = axes / np.sqrt(energies + _RIDGE * energies.mean())
    rows = rows @ whitening / np.sqrt(np.square(signatures @ whitening).mean())
    padding = (0, padded_rows(len(rows)) - len(rows)), (0, 0)
    return {
        "memory_rows": {"embedding": np.pad(rows, padding)},
        "word_rows": {"embedding": np.zeros((settings.ripor.word_rows, dim), np.float32)},
    }


def memorised(
    params: Params, codes: PassageCodes, passages: Iterable[PassageWords], size: int, sign: int = 1
) -> Params:
    """The weights, with these passages' words as well. A `sign` of -1 takes them out again."""
    from scipy import sparse  # Search does without it.

    rows, passages = np.asarray(params["memory_rows"]["embedding"]), iter(passages)
    table = np.array(params["word_rows"]["embedding"])
    for start in range(0, len(codes), _BLOCK):
        signatures = _signatures(codes[start : start + _BLOCK], rows, size)
        signatures /= np.square(signatures).mean(axis=1, keepdims=True)
        bags = Bags.of(itertools.islice(passages, _BLOCK))
        used, places = np.unique(bags.words % len(table), return_inverse=True)
        shape = len(used), len(signatures)
        strengths = sparse.csr_array((bags.strengths(_USUAL_WORDS), (places, bags.rows)), shape)
        table[used] += sign * strengths @ signatures
    return params | {"word_rows": {"embedding": table}}


def _signatures(codes: PassageCodes, rows: Rows, size: int) -> Float[np.ndarray, "passages dim"]:
    total = sum(rows[position * size + own] for position, own in enumerate(codes.T))
    return np.asarray(total) / math.sqrt(codes.shape[1])
