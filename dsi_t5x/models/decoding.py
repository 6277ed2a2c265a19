"""From a batch of inputs to ranked docids: a model joined to beam search, for both runners."""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dsi_t5x import own_code
from dsi_t5x.decoding.beam_search import beam_search
from dsi_t5x.docids.trie import END, NONE, Trie
from dsi_t5x.models.base import Batch, Model
from dsi_t5x.nn.params import Params

_WIDENING = 4


class Decoded(NamedTuple):
    """Each query's beams, best first. An unfilled one scores -inf."""

    rows: Int[Array, "batch beams"]
    scores: Float[Array, "batch beams"]
    tokens: Int[Array, "batch beams depth"]


def beam_width(model: Model, trie: Trie, k: int) -> int:
    """Returns the width of a search for `k` hits.

    For a `k` above the usual width it is a power of 4.
    """
    decoding = model.settings.decoding
    usual = decoding.beam_size or model.beam_size(len(trie.token))
    if k <= usual:
        return usual
    rounded = next(width for n in itertools.count() if (width := _WIDENING**n) >= k)
    return max(usual, min(rounded, len(trie.token))) if decoding.constrained else rounded


def decode(model: Model, num_beams: int, params: Params, trie: Trie, batch: Batch) -> Decoded:
    """Returns the docids that the model generates, with their documents and scores."""
    how, search = model.settings.decoding, beam_search
    if how.function:
        search = functools.partial(own_code.find(how.function), **dict(how.arguments))
    scorer, count = model.scorer(params, trie, batch), len(batch["encoder_input_tokens"])
    beams = search(scorer, batch=count, num_beams=num_beams)
    tokens = jnp.where(beams.paths == NONE, END, scorer.tree.tokens(beams.paths))
    rows = trie.documents(beams.nodes) if how.constrained else trie.find(tokens)
    decoded = Decoded(rows, beams.scores, tokens)
    if trie.owners is not None:
        owners = jnp.where(rows == NONE, -1 - jnp.arange(num_beams), trie.owners[rows])
        if how.sum_docids:
            decoded = decoded._replace(scores=jax.vmap(_summed)(decoded.scores, owners))
        return jax.vmap(_each_document_once)(decoded, owners)
    return decoded


def _summed(scores: Float[Array, " beams"], owners: Int[Array, " beams"]) -> Float[Array, " beams"]:
    """Gives each beam the log of the summed probabilities of its document's docids."""
    return jax.nn.logsumexp(jnp.where(owners[:, None] == owners, scores, -jnp.inf), axis=1)


def _each_document_once(decoded: Decoded, owners: Int[Array, " beams"]) -> Decoded:
    """Returns one query's beams, with all but the best of each document emptied and put last."""
    by_owner = jnp.argsort(owners, stable=True)
    repeats = jnp.zeros(len(owners), bool).at[by_owner[1:]].set(jnp.diff(owners[by_owner]) == 0)
    decoded = decoded._replace(scores=jnp.where(repeats, -jnp.inf, decoded.scores))
    order = jnp.argsort(-decoded.scores, stable=True)
    return jax.tree.map(lambda array: array[order], decoded)
