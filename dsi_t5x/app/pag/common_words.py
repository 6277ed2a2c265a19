"""How common words are in ordinary text, as a pretrained tokenizer knows it."""

import collections
import functools

import numpy as np
from jaxtyping import Float, Int

from dsi_t5x.methods.word_sets.words import words
from dsi_t5x.nn.tokenizer import Tokenizer

_TOKENS = 20_000
_CHANCE_AT_RANK_1 = 10
"""By Zipf's law the word of rank `r` is 0.1 / r of all text, and a passage has about 100 words."""


@functools.lru_cache(4)
def common_words(
    tokenizer: Tokenizer, language: str | None
) -> tuple[Int[np.ndarray, " words"], Float[np.ndarray, " words"]]:
    """Words in ascending order after a 0, and the chance that a passage holds each.

    BERT's, RoBERTa's and T5's vocabularies all list their words from the commonest down.
    """
    chances: dict[int, float] = collections.defaultdict(float, {0: 0.0})
    for rank, spelling in enumerate(tokenizer.whole_words()[:_TOKENS], start=1):
        for word in words(spelling, language):
            chances[word] += _CHANCE_AT_RANK_1 / rank
    ordered = sorted(chances)
    return np.array(ordered, np.int32), np.minimum([chances[w] for w in ordered], 1, dtype="f4")
