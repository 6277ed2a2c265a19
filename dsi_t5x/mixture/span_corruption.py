"""T5's denoising objective, with spans that may open the sequence, where the docid stands."""

import numpy as np
from jaxtyping import Bool

from dsi_t5x.nn.rows import Counts, Random, Rows, distinct, joined

_NOISE_PERCENT = 15
_MEAN_SPAN_LENGTH = 3
_SENTINELS = 100


def corrupt_spans(tokens: Rows, first_sentinel: int, random: Random) -> tuple[Rows, Rows]:
    """Puts a sentinel in place of each random span, and lists the spans after their sentinels.

    With sentinels from 99 down, `[5, 6, 7, 8, 9]` might give `[99, 7, 98, 9]` and
    `[99, 5, 6, 98, 8]`.
    """
    noise = _random_spans(np.count_nonzero(tokens, axis=1), tokens.shape[1], random)
    opens = noise & ~np.pad(noise[:, :-1], ((0, 0), (1, 0)))
    sentinels = opens * (first_sentinel + 1 - np.cumsum(opens, axis=1))
    kept, spans = (np.dstack([sentinels, tokens * shown]) for shown in (~noise, noise))
    return joined(kept.reshape(len(tokens), -1)), joined(spans.reshape(len(tokens), -1))


def longest_spans(length: int) -> int:
    """Returns the most tokens that the spans of `length` tokens take, with their sentinels."""
    return int(np.sum(_noise_sizes(np.array([length]))))


def _noise_sizes(lengths: Counts) -> tuple[Counts, Counts]:
    """Returns how many tokens are hidden, and in how many spans."""
    hidden = np.maximum(1, (lengths * _NOISE_PERCENT + 50) // 100)
    return hidden, np.clip((hidden + 1) // _MEAN_SPAN_LENGTH, 1, _SENTINELS)


def _random_spans(lengths: Counts, width: int, random: Random) -> Bool[np.ndarray, "rows width"]:
    """The hidden tokens are cut into spans, and each goes in a gap between kept tokens."""
    (hidden, spans), (_, [most]) = _noise_sizes(lengths), _noise_sizes(np.array([width]))

    def choose(count: Counts, below: Counts) -> Rows:
        """Returns the chosen columns in order, and then `width` for those that are left."""
        chosen = distinct(random(most), below)
        return np.sort(np.where(np.arange(most) < count[:, None], chosen, width))

    cuts, gaps = choose(spans - 1, hidden - 1) + 1, choose(spans, lengths - hidden + 1)
    starts = gaps + np.pad(cuts[:, :-1], ((0, 0), (1, 0)))
    stops, places = gaps + np.minimum(cuts, hidden[:, None]), np.arange(width)[:, None, None]
    return np.any((starts <= places) & (places < stops), axis=-1).T
