"""Losses that rank: against the model's own beam, and against a teacher's margins."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from dsi_t5x.decoding.beam_search import Scorer, hold_paths
from dsi_t5x.docids.trie import END, Trie
from dsi_t5x.models.base import MARGIN_UNIT, Batch
from dsi_t5x.settings import Ranking

TRAINING_BEAMS = 16


class LevelLosses(NamedTuple):
    """Each has a value for every prefix, and last for the whole docid."""

    beam: Float[Array, " depth"]
    """The cross-entropy of the right docid, among the candidates of the beam."""
    teacher: Float[Array, " depth"]
    """MarginMSE (Hofstätter et al. 2020). Half of a docid is asked for half of the margin."""

    def total(self, weights: Ranking) -> Float[Array, ""]:
        levels = weights.beam_weight * self.beam + weights.teacher_weight * self.teacher
        return (levels[-1] + weights.prefix_weight * levels[:-1].sum()) / len(levels)


def level_losses(scorer: Scorer, trie: Trie, batch: Batch, first_docid: int) -> LevelLosses:
    right = jnp.maximum(batch["decoder_target_tokens"] - first_docid, END)[:, None]
    margins = jnp.asarray(batch.get("margins", right[:, :0, 0])) / MARGIN_UNIT
    negatives = jnp.reshape(batch.get("negatives", right[:, :0]), (*margins.shape, trie.depth))
    docids = jnp.concatenate([right, negatives], axis=1)
    scores, log_probs = hold_paths(scorer, trie.walk(docids), num_beams=TRAINING_BEAMS)

    shares = jnp.arange(1, trie.depth + 1) / trie.depth
    errors = scores[:, :1] - scores[:, 1:] - margins[..., None] * shares
    is_scored = negatives[..., :1] != END
    by_teacher = jnp.square(errors * is_scored).sum(axis=(0, 1)) / jnp.maximum(is_scored.sum(), 1)
    return LevelLosses(-log_probs[:, 0].mean(axis=0), by_teacher)
