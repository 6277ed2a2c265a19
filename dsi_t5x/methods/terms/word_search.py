"""Beam search for words in any order, where some passage must hold all the words of a prefix.

A query has its own few candidate words and passages, so every shape is static, and a step costs the
same in any corpus. With the passages `{a, b, c}` and `{a, d}`, the prefix `a` may go on with `b`,
`c` or `d`, and the prefix `a d` with nothing. `a b` and `b a` are one docid, whose probability is
their sum.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from dsi_t5x.decoding.beam_search import Beams, Level, Scorer, beam_search_with_cache
from dsi_t5x.decoding.trees import FullTree

LogProbs = Float[Array, "batch beams words"]
NextWords = Callable[
    [Int[Array, "batch beams"], Bool[Array, "batch beams words"], Level, PyTree],
    tuple[LogProbs, PyTree],
]
"""Is given each beam's last word, all its words, the level and the cache."""
Holds = Bool[Array, "batch passages sentences words"]
"""Whether each sentence of each passage, with the passage's title, holds each word."""
Evidence = Float[Array, "batch passages"]

_EVIDENCE_POWER = 0.5


class _Prefixes(NamedTuple):
    words: Bool[Array, "batch beams words"]
    log_probs: LogProbs
    """Of the candidates that each beam was one of."""
    evidence: Float[Array, "batch beams passages sentences"]
    """That of all the docids so far. Every beam has the same."""
    model: PyTree


def word_search(
    first: Float[Array, "batch words"],
    next_words: NextWords,
    cache: PyTree,
    holds: Holds,
    *,
    length: int,
    num_beams: int,
) -> tuple[Beams, Evidence]:
    """Finds the best docids of `length` words, and the longer docids' evidence for each passage.

    A docid of probability `p` that `n` passages hold gives `(p / n) ** 0.5` to each sentence that
    holds it, and a passage has its best sentence's sum (after Bevilacqua et al. 2022). `first` has
    the log-probabilities of the first word. A beam's node is its last word's number plus 1.
    """
    batch, passages, sentences, count = holds.shape
    in_sentence, in_passage = holds.astype(float), holds.any(axis=2).astype(float)

    def score_children(
        nodes: Int[Array, "batch beams"], children: Array, level: Level, cache: _Prefixes
    ) -> tuple[LogProbs, _Prefixes]:
        if isinstance(level, int):
            return jnp.where(in_passage.any(axis=1), first, -jnp.inf)[:, None], cache
        last = jnp.maximum(nodes - 1, 0)
        prefix = cache.words | (last[..., None] == jnp.arange(count))
        parent = jnp.take_along_axis(cache.log_probs, last[..., None], axis=-1)
        parent = jnp.where(nodes[..., None] > 0, parent, -jnp.inf)
        log_probs, model = next_words(last, prefix, level, cache.model)

        has_prefix = lambda has: jnp.einsum("bkw,b...w->bk...", prefix * 1.0, has) == level
        holders = jnp.einsum("bkp,bpw->bkw", has_prefix(in_passage) * 1.0, in_passage)
        totals = _merged(jnp.where((holders > 0) & ~prefix, parent + log_probs, -jnp.inf), prefix)

        weights = (jnp.exp(totals) / jnp.maximum(holders, 1)) ** _EVIDENCE_POWER
        gained = jnp.einsum("bkw,bpsw->bkps", weights, in_sentence) * has_prefix(in_sentence)
        evidence = cache.evidence + gained.sum(axis=1, keepdims=True)
        gains = jnp.where(totals > -jnp.inf, totals - parent, -jnp.inf)
        return gains, _Prefixes(prefix, totals, evidence, model)

    nothing = jnp.zeros((batch, 1, count), bool)
    start = _Prefixes(nothing, first[:, None], jnp.zeros((batch, 1, passages, sentences)), cache)
    scorer = Scorer(FullTree(first_token=1, width=count, depth=length), score_children, start)
    beams, last = beam_search_with_cache(scorer, batch=batch, num_beams=num_beams)
    return beams, last.evidence[:, 0].max(axis=-1)


@jax.vmap
def _merged(
    log_probs: Float[Array, "beams words"], prefixes: Bool[Array, "beams words"]
) -> Float[Array, "beams words"]:
    """Of the candidates with the same words, the first gets their sum and the others nothing."""
    marks = np.random.default_rng(0).integers(2**32, size=prefixes.shape[1], dtype=np.uint32)
    keys = ((prefixes * marks).sum(axis=1, keepdims=True, dtype=np.uint32) + marks).ravel()
    values, places = log_probs.ravel(), jnp.arange(log_probs.size)
    groups = jnp.unique(keys, size=len(keys), return_inverse=True)[1]
    tops = jax.ops.segment_max(values, groups, len(keys))[groups]
    shares = jnp.exp(jnp.where(values > -jnp.inf, values - tops, -jnp.inf))
    sums = tops + jnp.log(jax.ops.segment_sum(shares, groups, len(keys))[groups])
    firsts = jax.ops.segment_min(jnp.where(values > -jnp.inf, places, len(keys)), groups, len(keys))
    return jnp.where(firsts[groups] == places, sums, -jnp.inf).reshape(log_probs.shape)
