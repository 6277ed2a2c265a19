"""Cuts a long text into passages, at the best break that is near."""

import bisect
import math
import re
from collections.abc import Sequence

_SENTENCE_END = r"[.!?][\"')\]\u201d]*(?=\s)|[\u3002\uff01\uff1f]"
_PARAGRAPH_END = r"\n[ \t\r]*\n"
# From the best to the worst: before a heading, a paragraph, a sentence, a line and a word.
_BREAKS = tuple(
    re.compile(pattern)
    for pattern in (
        r"\n(?=#{1,6} |[^\n]+\n(?:={3,}|-{3,})[ \r]*\n)",
        _PARAGRAPH_END,
        _SENTENCE_END,
        r"\n",
        r"\S(?=\s)",
    )
)


def section_start(text: str, start: int, reach: int) -> int:
    """Finds the last heading at or before `start`, or returns `start` if none is within `reach`."""
    found = _BREAKS[0].finditer(text, max(0, start - reach), start + reach)
    return max((match.end() for match in found if match.end() <= start), default=start)


def sentences(text: str) -> list[str]:
    """Without their closing marks."""
    return [s for s in re.split(f"{_SENTENCE_END}|{_PARAGRAPH_END}", text) if s.strip()]


def cut(text: str, token_starts: Sequence[int], room: int) -> list[tuple[int, int]]:
    """Spans of characters that cover `text`, of about even length and `room` tokens at most."""
    breaks = [[match.end() for match in kind.finditer(text)] for kind in _BREAKS]
    spans, start, first = [], 0, 0
    while (left := len(token_starts) - first) > room:
        even = left // math.ceil(left / room)
        least, aim, most = (token_starts[first + n] for n in (even // 2, even, room))
        near = (
            places[bisect.bisect(places, max(least, start)) : bisect.bisect(places, most)]
            for places in breaks
        )
        end = min(next(filter(None, near), [max(aim, start + 1)]), key=lambda at: abs(at - aim))
        spans.append((start, end))
        start, first = end, bisect.bisect_left(token_starts, end)
    return [*spans, (start, len(text))]
