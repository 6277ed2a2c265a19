"""Hits in a terminal: where each is, and the part of its passage that matches best."""

import bisect
import os
import re
import shutil
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dsi_t5x import console

if TYPE_CHECKING:
    from dsi_t5x.search.hits import Hit, Passage

_SHOWN, _LEAD = 280, 60
_INDENT = "    "
_BOLD = "\x1b[1;33m{}\x1b[0m"


def print_hits(hits: Sequence["Hit"]) -> None:
    """Matching words are in colour on a terminal, and elsewhere between asterisks."""
    from dsi_t5x.search.hits import Passage, marked

    style = _BOLD if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else "*{}*"
    for rank, hit in enumerate(hits, start=1):
        passage = hit.passage or Passage(text=hit.text, start=0, end=len(hit.text))
        start, end = _excerpt(passage)
        place = ""
        if passage.page:
            place = f", page {passage.page + passage.text.count(chr(12), 0, start)}"
        elif passage.line:
            place = f":{passage.line + passage.text.count(chr(10), 0, start)}"
        title = f"  {console.snippet(hit.title, 60)}" if hit.title not in ("", hit.id) else ""
        print(
            console.printable(
                f"{rank:>2}. {hit.id}{place}{title}  (score {hit.score:.2f}, docid {hit.docid})"
            )
        )
        spans = [(a - start, b - start) for a, b in passage.matches if start <= a and b <= end]
        pieces = (
            (console.printable(re.sub(r"\s+", " ", piece)), is_match)
            for piece, is_match in marked(passage.text[start:end], spans)
        )
        text = "".join(style.format(piece) if is_match else piece for piece, is_match in pieces)
        print(_wrapped("... " * (start > 0) + text + " ..." * (end < len(passage.text))))


def _excerpt(passage: "Passage") -> tuple[int, int]:
    """The stretch with the most distinct matching words, from a sentence's start if one is near."""
    text, starts = passage.text, [start for start, _ in passage.matches]

    def distinct(i: int) -> int:
        within = passage.matches[i : bisect.bisect(starts, starts[i] + _SHOWN - _LEAD)]
        return len({text[a:b].casefold() for a, b in within})

    first = starts[max(range(len(starts)), key=distinct)] if starts and len(text) > _SHOWN else 0
    start = max(0, first - _LEAD)
    lead = text[start:first]
    gaps = list(re.finditer(r"\n\s*|[.!?]\s+", lead))[-1:] or list(re.finditer(r"\s+", lead))[:1]
    start += gaps[0].end() if gaps and start else 0
    end = start + _SHOWN
    space = text.rfind(" ", end - _LEAD, end)
    return start, len(text) if end >= len(text) else space if space > 0 else end


def _wrapped(text: str) -> str:
    """`textwrap` would count the characters that set the colour."""
    width, lines, used = min(shutil.get_terminal_size().columns, 100), [_INDENT], len(_INDENT)
    for word in text.split():
        size = 1 + len(re.sub(r"\x1b\[[\d;]*m", "", word))
        if used + size > width and used > len(_INDENT):
            lines.append(_INDENT)
            used = len(_INDENT)
        lines[-1], used = f"{lines[-1]}{word} ", used + size
    return "\n".join(line.rstrip() for line in lines)
