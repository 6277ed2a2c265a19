"""A docid scheme: dsi index CORPUS --out DIR --docids examples/hashed_docids.py:hashed"""

import numpy as np

from dsi_t5x.extending import Coded, SchemeInputs, told_apart

POSITIONS, CODES = 3, 16


def hashed(inputs: SchemeInputs) -> Coded:
    """At each position, the nearest of some random directions: a locality-sensitive hash."""
    vectors = (embeddings := inputs.embeddings()) - embeddings.mean(axis=0)
    directions = np.random.default_rng(inputs.seed).normal(size=(POSITIONS, CODES, len(vectors.T)))
    nearest = np.einsum("nd,pcd->npc", vectors, directions).argmax(axis=-1)
    docids = [[f"{position}/{code}" for position, code in enumerate(row)] for row in nearest]
    codebook = {f"{p}/{c}": directions[p, c] for p, c in np.ndindex(POSITIONS, CODES)}
    return Coded(told_apart(docids), codebook)
