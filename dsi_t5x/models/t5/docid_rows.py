"""The first weights of docid tokens: each starts from its code's vector, or from its spelling."""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from dsi_t5x.nn.layers import padded_rows
from dsi_t5x.nn.params import Tensors


def with_docid_rows(
    tensors: Tensors,
    spellings: Sequence[Sequence[int]],
    seed: int,
    codebook: Float[np.ndarray, "_tokens _dim"] | None = None,
) -> Tensors:
    """Adds the docid rows that `tensors` lack. `spellings[t]` is token `t` as text tokens."""
    found = dict(tensors)
    spellings = list(itertools.islice(itertools.cycle(spellings), padded_rows(len(spellings))))
    text_tables = {"docid_embedder/embedding": found.get("token_embedder/embedding")}
    if (kernel := found.get("logits_dense/kernel")) is not None:
        text_tables["docid_logits/embedding"] = kernel.T
    elif "docid_logits/embedding" in found:  # A network that writes no text keeps no such rows.
        text_tables["docid_logits/embedding"] = np.zeros_like(found["token_embedder/embedding"])
    for name, text_rows in text_tables.items():
        if text_rows is not None:
            old, rows = found.get(name, text_rows[:0]), _spelt(text_rows, spellings, seed)
            if codebook is not None:
                coded = 1 + np.flatnonzero(codebook[1:].any(axis=1))  # END's is the mean vector.
                rows[coded] = _rotated(text_rows, codebook[coded], seed)
            found[name] = np.concatenate([old, rows[len(old) :]])
    return found


def _rotated(
    text_rows: Float[np.ndarray, "vocab dim"], vectors: Float[np.ndarray, "codes _dim"], seed: int
) -> Float[np.ndarray, "codes dim"]:
    """The vectors keep the angles between them, and take the text rows' mean and spread."""
    shape = vectors.shape[1], text_rows.shape[1]
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(max(shape), max(shape))))[0]
    rows = vectors @ rotation[: shape[0], : shape[1]]
    rows *= np.sqrt(text_rows.var(axis=0).sum() / np.square(rows).sum(axis=1, keepdims=True))
    return rows + text_rows.mean(axis=0)


def _spelt(
    text_rows: Float[np.ndarray, "vocab dim"], spellings: Sequence[Sequence[int]], seed: int
) -> Float[np.ndarray, "docid_tokens dim"]:
    """The token "7" is T5's own "7". A token of several pieces is their mean, with noise.

    The noise restores the variance that the mean has lost, and parts tokens of the same pieces.
    """
    rng = np.random.default_rng(seed)
    rows = np.stack([text_rows[list(pieces)].mean(axis=0) for pieces in spellings])
    lost = np.array([1 - 1 / len(pieces) for pieces in spellings], np.float32)
    noise = rng.standard_normal(rows.shape, np.float32) * text_rows.std(axis=0)
    return rows + np.sqrt(lost)[:, None] * noise
