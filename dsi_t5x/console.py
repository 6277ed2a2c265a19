"""Notes and progress bars on standard error, and tables on standard output."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from tqdm import tqdm

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NAMES_SHOWN = 5
Item = TypeVar("Item")


def printable(text: str) -> str:
    """Spells out control characters, so that users' text cannot drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def note(message: str) -> None:
    """Prints one line, above any progress bar."""
    tqdm.write(printable(message), file=sys.stderr)


def report_unraisable(failure: "sys.UnraisableHookArgs") -> None:
    """Once a checkpoint is given up, each of its other writes ends on a closed event loop."""
    if str(failure.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(failure)


def snippet(text: str, width: int) -> str:
    """Returns the start of a text, on one line."""
    line = " ".join(text.split(maxsplit=width)[:width])
    return line if len(line) <= width else line[: width - 3] + "..."


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """`counted(1200, "step")` is "1,200 steps"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def first_few(names: Sequence[str]) -> str:
    """Lists names for a message: "'a', 'b', 'c', 'd', 'e' and 12 more"."""
    shown = ", ".join(map(repr, names[:_NAMES_SHOWN]))
    rest = len(names) - _NAMES_SHOWN
    return f"{shown} and {rest:,} more" if rest > 0 else shown


@contextlib.contextmanager
def progress_bar(description: str | None, total: int) -> Iterator[tqdm]:
    """Returns a bar that shows on a terminal after a second of work, if it has a description."""
    disable = None if description else True
    with tqdm(desc=description, total=total, disable=disable, leave=False, delay=1) as bar:
        yield bar


def counting(description: str, items: Iterable[Item]) -> Iterable[Item]:
    """Passes the items on, under a bar like that of `progress_bar`."""
    return tqdm(items, description, disable=None, leave=False, delay=1)


def print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        columns = zip(row, alignments, widths, strict=True)
        print("  ".join(f"{cell:{align}{width}}" for cell, align, width in columns).rstrip())
