"""Quantisation: a vector as a sum of rows, one from each position's codebook."""

import dataclasses
import math

import numpy as np
from jaxtyping import Float, Int

from dsi_t5x.settings import Codes

Vectors = Float[np.ndarray, "vectors dim"]
Codebooks = Float[np.ndarray, "positions size dim"]

_SAMPLE = 32_768
_LEAST_MEMBERS = 8
"""Vectors for each fitted row. With fewer, rows memorise the corpus and fit no added document."""
_LEAST_ENERGY = 0.05
_BLOCK = 512


def fit_codebooks(vectors: Vectors, codes: Codes, seed: int) -> Codebooks:
    """The first positions are k-means centres. The others depend on the data only in their scale.

    Each of those others is a grid over a few axes of a random rotation, in which what is left of
    any vector looks like Gaussian noise.
    """
    from dsi_t5x.docids.clustering import centres  # Search and growth do without scikit-learn.

    rng, dim = np.random.default_rng(seed), vectors.shape[1]
    residuals, books = vectors[rng.permutation(len(vectors))[:_SAMPLE]], []
    for _ in range(codes.fitted_positions):
        count = np.clip(len(residuals) // _LEAST_MEMBERS, 1, codes.size)
        books.append(np.resize(centres(residuals, count, seed), (codes.size, dim)))
        residuals = residuals - books[-1][quantise(residuals, books[-1][None])[:, 0]]
    if codes.grid_positions:
        width = math.ceil(dim / codes.grid_positions)
        grid = centres(rng.normal(size=(256 * codes.size, width)), codes.size, seed)
        grid *= math.sqrt(max(np.square(residuals).sum(axis=1).mean(), _LEAST_ENERGY) / dim)
        rotation = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
        rotation = np.pad(rotation, ((0, width * codes.grid_positions - dim), (0, 0)))
        books += list(grid @ rotation.reshape(codes.grid_positions, width, dim))
    return np.array(books, np.float32)


def product_codebooks(vectors: Vectors, codes: Codes, seed: int) -> Codebooks:
    """Each position's rows are zero outside its own dimensions, so `quantise` serves them too."""
    one, dim = dataclasses.replace(codes, fitted_positions=1, grid_positions=0), vectors.shape[1]
    books = np.zeros((min(codes.fitted_positions, dim), codes.size, dim), np.float32)
    for book, dims in zip(books, np.array_split(np.arange(dim), len(books)), strict=True):
        book[:, dims] = fit_codebooks(vectors[:, dims], one, seed)[0]
    return books


def quantise(vectors: Vectors, books: Codebooks) -> Int[np.ndarray, "vectors positions"]:
    """At each position, the row that is nearest to what the earlier ones left."""
    codes = np.empty((len(vectors), len(books)), np.int16)
    halves = np.square(books).sum(axis=-1) / 2
    for start in range(0, len(vectors), _BLOCK):
        residuals = vectors[start : start + _BLOCK].astype(np.float32)
        for position, rows in enumerate(books):
            nearest = np.argmax(residuals @ rows.T - halves[position], axis=1)
            codes[start : start + _BLOCK, position] = nearest
            residuals -= rows[nearest]
    return codes
