"""What training minimises, and the losses that rank against the beam and against a teacher."""

import contextvars
import dataclasses
import inspect
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real

from dsi_t5x import own_code
from dsi_t5x.decoding.beam_search import Scorer, hold_paths
from dsi_t5x.docids.trie import END, Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import MARGIN_UNIT, Batch, Model
from dsi_t5x.nn.layers import MASKED
from dsi_t5x.nn.params import Params
from dsi_t5x.settings import Loss, Ranking

TRAINING_BEAMS = 16
Summaries = dict[str, tuple[Array, Array]]
_collecting = contextvars.ContextVar[tuple[object, Summaries] | None]("summaries", default=None)
LOSSES: dict[str, Callable[..., Float[Array, ""]]] = {}
"""The values of `Loss.function`, beside a user's own. A method adds its own."""


def objective(
    model: Model, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
) -> tuple[Float[Array, ""], Summaries]:
    """Computes the user's loss or else the model's, and returns it with its summaries."""
    loss, summaries = model.settings.loss, Summaries()
    token = _collecting.set((get_opaque_trace_state(), summaries))
    try:
        if not loss.function:
            return model.loss(params, trie, batch, key), summaries
        function = own_code.choose(loss.function, LOSSES, "loss")
        training = dataclasses.replace(model, training_key=key)
        return function(training, params, trie, batch, key, **dict(loss.arguments)), summaries
    finally:
        _collecting.reset(token)


def reference_of(model: Model) -> Params:
    """Called within a loss, returns the frozen weights that the run began with."""
    if model.reference is None:
        raise DsiError("the loss reads a frozen reference; bind Loss.reference = True")
    return model.reference


def reference_log_probs(model: Model, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
    """The log-probability that the reference, with no dropout, gives each example's targets."""
    return dataclasses.replace(model, training_key=None).log_probs(reference_of(model), trie, batch)


def summarise(name: str, totals: Float[Array, " batch"], counts: Real[Array, " batch"]) -> None:
    """Called within a loss, has T5X log each task's `totals` over its `counts`.

    The first call with a name counts. One within a loop or another transformation does not, since
    its arrays cannot leave that.
    """
    if (collecting := _collecting.get()) and collecting[0] == get_opaque_trace_state():
        collecting[1].setdefault(name, (totals, counts))


def reads_teacher(model: Model) -> bool:
    """Returns whether the loss may read a teacher's negatives, which the mixture then draws."""
    settings = model.settings
    return bool(settings.loss.function) or "Ranking.teacher_weight" in model.scopes(settings, "")


def cross_entropy(
    logits: Float[Array, "*shape outputs"], labels: Int[Array, "*shape"], terms: Loss
) -> Float[Array, "*shape"]:
    """With T5X's label smoothing and z-loss. A label that is no output gives NaN."""
    log_z = jax.nn.logsumexp(logits, axis=-1)
    right = jnp.take_along_axis(logits, labels[..., None], axis=-1, mode="fill")[..., 0]
    loss = log_z - jnp.where(labels < 0, jnp.nan, right)
    if smoothing := terms.label_smoothing:
        is_output = logits > MASKED / 2
        others = jnp.maximum(is_output.sum(axis=-1) - 1, 1)
        mean_wrong = (jnp.where(is_output, logits, 0).sum(axis=-1) - right) / others
        entropy = -(1 - smoothing) * jnp.log1p(-smoothing) - smoothing * jnp.log(smoothing / others)
        loss += smoothing * (right - mean_wrong) - entropy
    return loss + terms.z_loss * jnp.square(log_z) if terms.z_loss else loss


def require_callable(loss: Loss) -> None:
    if loss.function:
        if not (loss.function in LOSSES or own_code.is_reference(loss.function)):
            raise DsiError(f"Loss.function cannot be {loss.function!r}; write it as FILE.py:NAME")
        function = own_code.choose(loss.function, LOSSES, "loss")
        try:
            inspect.signature(function).bind(*range(5), **dict(loss.arguments))
        except TypeError as error:
            raise DsiError(
                f"{loss.function} must take model, params, trie, batch, key and Loss.arguments "
                f"({error})"
            ) from error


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

    summarise("loss", -log_probs[:, 0].sum(axis=1), jnp.full(len(right), trie.depth))
    shares = jnp.arange(1, trie.depth + 1) / trie.depth
    errors = scores[:, :1] - scores[:, 1:] - margins[..., None] * shares
    is_scored = negatives[..., :1] != END
    by_teacher = jnp.square(errors * is_scored).sum(axis=(0, 1)) / jnp.maximum(is_scored.sum(), 1)
    return LevelLosses(-log_probs[:, 0].mean(axis=0), by_teacher)
