"""Hits in a terminal: where each is, and its excerpt."""

import os
import shutil
import sys
import textwrap
from collections.abc import Sequence

import dsi_t5x
from dsi_t5x import console

_BEGIN, _END = "\x02", "\x03"
"""Around a match while the text is wrapped. `printable` leaves neither in a document's text."""


def print_hits(hits: Sequence["dsi_t5x.Hit"]) -> None:
    """Matching words are in colour on a terminal, and elsewhere between asterisks."""
    in_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    begin, end = ("\x1b[1;33m", "\x1b[0m") if in_colour else ("*", "*")
    width = min(shutil.get_terminal_size().columns, 100) - 5
    for rank, hit in enumerate(hits, start=1):
        title = f"  {console.snippet(hit.title, 60)}" if hit.title not in ("", hit.id) else ""
        scores = f"(score {hit.score:.2f}, docid {hit.docid})"
        print(console.printable(f"{rank:>2}. {hit.id}{hit.passage.place}{title}  {scores}"))
        text = "".join(
            _BEGIN * is_match + console.printable(piece) + _END * is_match
            for piece, is_match in hit.passage.pieces()
        )
        for line in textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False):
            print("    " + line.replace(_BEGIN, begin).replace(_END, end))
