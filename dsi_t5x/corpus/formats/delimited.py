"""Tables of text, however they are separated, with or without a header."""

import collections
import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dsi_t5x import console, limits
from dsi_t5x.corpus import files
from dsi_t5x.corpus.columns import DOCUMENTS, QUERIES, Layout
from dsi_t5x.errors import DsiError

_SEPARATORS = "\t;,| "
_LINES_ABOVE_HEADER = 10
_LONGEST_HEADER = 100_000
_LIKE_A_NAME = re.compile(r"\s*(?:[^\W\d]+[ -]?){0,3}+\s*")

Line = tuple[str, str]


class _Shape(NamedTuple):
    start: int
    """How many lines come before the data."""
    separator: str
    names: Sequence[str]


def read_table(path: Path, layout: Layout) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, and its cells by the names of their columns.

    A header may name the columns in any order and among others, and what stands above it is a
    title. Empty rows and repeats of the header are passed over.
    """
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARACTERS))
    filled = (line for line in files.read_lines(path) if not _is_empty(line[1]))
    if not (head := list(itertools.islice(filled, _LINES_ABOVE_HEADER))):
        return
    start, separator, names = _with_header(head, layout) or _without_header(head, layout)
    place = head[max(0, start - 1)][0]
    least = 1 + max(map(names.index, layout.choose(place, names).values()))
    lines = itertools.dropwhile(lambda line: line[0] != place, files.read_lines(path))
    for place, cells in _rows(lines, separator, len(names)):
        if start and cells == names:
            continue
        if len(cells) < least or "".join(cells[len(names) :]).strip():
            raise DsiError(
                f"{place}: expected {len(names)} columns and found {len(cells)}; the columns are "
                f"{console.first_few(names)}, and a cell that holds {separator!r} needs quotes"
            )
        yield place, dict(zip(names, cells, strict=False))


def _with_header(head: Sequence[Line], layout: Layout) -> _Shape | None:
    """The header is the line that names the most roles, if it names those that are needed."""
    best, most = None, 0
    for (number, (_, line)), separator in itertools.product(enumerate(head), _SEPARATORS):
        if len(line) > _LONGEST_HEADER:
            continue
        names = _split(line, separator)
        roles = {role for role in layout.usual if layout.candidates(role, names)}
        # A lone name may be a word of a sentence, or a cell below rows of data.
        above = (_trimmed(_split(text, separator)) for _, text in head[:number])
        is_doubtful = len(roles) == 1 and any(len(cells) > 1 for cells in above)
        is_doubtful |= separator == " " and len(roles) < max(2, len(names) - 1)
        if len(roles) > most and roles.issuperset(layout.needed) and not is_doubtful:
            best, most = _Shape(number + 1, separator, names), len(roles)
    return None if _is_numbered(layout) else best


def _without_header(head: Sequence[Line], layout: Layout) -> _Shape:
    place, line = head[0]
    is_prose = layout.kind in (DOCUMENTS.kind, QUERIES.kind)
    separators = _SEPARATORS.strip(" ") if is_prose else _SEPARATORS
    # Prose holds commas, so one line's comma is not enough.
    judged = [text for _, text in head] if layout.kind == QUERIES.kind else [line]
    separator = next((s for s in separators if all(s in text for text in judged)), "\t")
    cells = _split(line, separator)
    if _is_numbered(layout):
        return _Shape(0, separator, [str(i) for i in range(1, len(cells) + 1)])
    names = layout.headerless(_trimmed(cells)) or layout.headerless(cells)
    is_header = len(cells) > 1 and all(map(_LIKE_A_NAME.fullmatch, cells))
    if layout.named or (is_prose and is_header):
        layout.choose(place, cells)  # It says which name is missing.
    if not names:
        usual = ", ".join(names.split()[0] for names in layout.usual.values())
        raise DsiError(
            f"{place}: found {console.counted(len(cells), 'column')} and no header; add one, such "
            f"as {usual}, or number the columns with --column {layout.needed[0]}=N"
        )
    return _Shape(0, separator, names)


def _is_numbered(layout: Layout) -> bool:
    return bool(layout.named) and all(name.isdecimal() for name in layout.named.values())


def _rows(lines: Iterator[Line], separator: str, width: int) -> Iterator[tuple[str, list[str]]]:
    """A cell in quotation marks may hold line breaks.

    Tab-separated files such as MS MARCO's quote nothing, and a cell may open a quotation that it
    never closes. So there a line with a full row's tabs always begins a row.
    """
    again: collections.deque[Line] = collections.deque()

    def take() -> Line | None:
        return again.popleft() if again else next(lines, None)

    def continued(taken: list[Line]) -> Iterator[str]:
        place, text = taken[0]
        size = 0
        while True:
            files.require_record_size(place, size := size + len(text))
            yield text
            if (line := take()) is None:
                return
            taken.append(line)
            text = line[1]
            if separator == "\t" and text.count("\t") >= width - 1 > 0:
                return

    for place, text in iter(take, None):
        if _is_empty(text):
            continue
        taken = [(place, text)]
        try:
            yield place, _parse(continued(taken), separator)
        except csv.Error as error:
            if len(taken) > 1 and (separator != "\t" or width == 1):
                raise DsiError(
                    f"{place}: a quotation mark opens a cell and none closes it; close or double it"
                ) from error
            again.extendleft(reversed(taken[1:]))
            yield place, _split(text, separator)


def _parse(lines: Iterator[str], separator: str) -> list[str]:
    return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))


def _split(line: str, separator: str) -> list[str]:
    try:
        return _parse(iter([line]), separator)
    except csv.Error:  # The quotation marks are part of the text, as in: "Weird Al" Yankovic
        return line.rstrip("\n").split(separator)


def _trimmed(cells: Sequence[str]) -> Sequence[str]:
    return cells[: max((i + 1 for i, cell in enumerate(cells) if cell.strip()), default=0)]


def _is_empty(line: str) -> bool:
    return not line.strip(_SEPARATORS + '\n"')
