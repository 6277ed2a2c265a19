"""DDRO (Mekonnen et al. 2025): DPO on a relevant docid and a hard negative, as a second stage."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dsi_t5x.decoding.beam_search import Scorer, beam_search, hold_paths
from dsi_t5x.docids.trie import END, NONE, Trie
from dsi_t5x.models.base import NEGATIVES, Batch, Model
from dsi_t5x.models.losses import LOSSES, reference_of, summarise
from dsi_t5x.nn.params import Params


def preference_loss(
    model: Model,
    params: Params,
    trie: Trie,
    batch: Batch,
    key: PRNGKeyArray | None,
    beta: float = 0.4,
) -> Float[Array, ""]:
    """Averages `-log sigmoid(beta * margin)` over pairs, which gives log 2 at the first step.

    A margin is how much further than the reference the model puts the relevant docid above the
    negative. Both score a docid as search does, with no dropout, and encode each query once.
    """
    reference = reference_of(model)
    model = dataclasses.replace(model.changed("decoding", constrained=True), training_key=None)
    before, right = model.scorer(reference, trie, batch), model.docids(batch)[:, None]
    negatives = hard_negatives(before, trie, right, batch)
    is_pair = negatives[..., 0] != END
    paths = trie.walk(jnp.concatenate([right, jnp.where(is_pair[..., None], negatives, right)], 1))
    scores = lambda scorer: hold_paths(scorer, paths, num_beams=1 + NEGATIVES).scores[..., -1]
    gains = scores(model.scorer(params, trie, batch)) - scores(before)
    margins, counts = gains[:, :1] - gains[:, 1:], is_pair.sum(axis=1)
    losses = (-jax.nn.log_sigmoid(beta * margins) * is_pair).sum(axis=1)
    summarise("loss", losses, counts)
    summarise("margin", (margins * is_pair).sum(axis=1), counts)
    return losses.sum() / jnp.maximum(counts.sum(), 1)


def hard_negatives(
    reference: Scorer, trie: Trie, right: Int[Array, "batch 1 depth"], batch: Batch
) -> Int[Array, "batch negatives depth"]:
    """Returns those that a teacher lists for the query, or else the reference's best wrong docids.

    Where there are too few, the rest are all END.
    """
    beams = beam_search(reference, batch=len(right), num_beams=1 + NEGATIVES)
    document = lambda rows: rows if trie.owners is None else trie.owners[rows]
    is_wrong = document(trie.documents(beams.nodes)) != document(trie.find(right))
    docids = jnp.where((beams.paths != NONE) & is_wrong[..., None], trie.tokens(beams.paths), END)
    best = jnp.argsort(docids[..., 0] == END, axis=1, stable=True)[:, :NEGATIVES]
    mined = jnp.take_along_axis(docids, best[..., None], axis=1)
    listed = jnp.reshape(batch["negatives"], mined.shape)
    return jnp.where(listed[:, :1, :1] != END, listed, mined)


LOSSES["ddro"] = preference_loss
