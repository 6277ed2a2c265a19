"""What training minimises, and the losses that rank against the beam and against a teacher."""

import dataclasses
import inspect
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dsi_t5x import own_code
from dsi_t5x.decoding.beam_search import Scorer, hold_paths
from dsi_t5x.docids.trie import END, Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import MARGIN_UNIT, Batch, Model
from dsi_t5x.nn.params import Params
from dsi_t5x.settings import Loss, Ranking

TRAINING_BEAMS = 16


def objective(
    model: Model, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
) -> Float[Array, ""]:
    """The user's loss if there is one, and otherwise the model's."""
    if not (own := model.settings.loss).function:
        return model.loss(params, trie, batch, key)
    in_training = dataclasses.replace(model, training_key=key)
    return own_code.find(own.function)(in_training, params, trie, batch, key, **dict(own.arguments))


def require_callable(own: Loss) -> None:
    if own.function:
        try:
            inspect.signature(own_code.find(own.function)).bind(*range(5), **dict(own.arguments))
        except TypeError as error:
            raise DsiError(
                f"{own.function} must take model, params, trie, batch, key and Loss.arguments "
                f"({error})"
            ) from error
    elif own.arguments:
        raise DsiError("Loss.arguments are for a loss of your own; bind Loss.function too")


class LevelLosses(NamedTuple):
    """Each has a value for every prefix, and last for the whole docid."""

    beam: Float[Array, " depth"]
    """The cross-entropy of the right docid, among the candidates of the beam."""
    teacher: Float[Array, " depth"]
    """MarginMSE (Hofstätter et al. 2020). Half of a docid is asked for half of the margin."""

    def total(self, weights: Ranking) -> Float[Array, ""]:
        levels = weights.beam_weight * self.beam + weights.teacher_weight * self.teacher
        return (levels[-1] + weights.prefix_weight * levels[:-1].sum()) / len(levels)


def level_losses(
    scorer: Scorer, trie: Trie, docids: Int[Array, "batch depth"], batch: Batch
) -> LevelLosses:
    right = docids[:, None]
    margins = jnp.asarray(batch.get("margins", right[:, :0, 0])) / MARGIN_UNIT
    negatives = jnp.reshape(batch.get("negatives", right[:, :0]), (*margins.shape, trie.depth))
    docids = jnp.concatenate([right, negatives], axis=1)
    scores, log_probs = hold_paths(scorer, trie.walk(docids), num_beams=TRAINING_BEAMS)

    shares = jnp.arange(1, trie.depth + 1) / trie.depth
    errors = scores[:, :1] - scores[:, 1:] - margins[..., None] * shares
    is_scored = negatives[..., :1] != END
    by_teacher = jnp.square(errors * is_scored).sum(axis=(0, 1)) / jnp.maximum(is_scored.sum(), 1)
    return LevelLosses(-log_probs[:, 0].mean(axis=0), by_teacher)
