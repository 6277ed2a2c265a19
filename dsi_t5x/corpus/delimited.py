"""Tables of a few known columns, however they are separated, with or without a header."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path

from dsi_t5x.corpus.lines import read_lines
from dsi_t5x.errors import DsiError

_SEPARATORS = "\t;,| "
_LINES_ABOVE_HEADER = 10

Columns = Mapping[str, Set[str]]
"""Each column's usual name, and all names that it may have, in lower case without punctuation."""


def read_table(path: Path, columns: Columns) -> Iterator[tuple[str, list[str]]]:
    """Each row's place, and its cells in the order of `columns`.

    A header may name the columns in any order and among others, and what stands above it is a
    title. With no header, the file holds just these columns. Empty rows are passed over.
    """
    lines = (
        (place, line.strip("\n"))
        for place, line in read_lines(path)
        if line.strip(_SEPARATORS + '\n"')
    )
    head = list(itertools.islice(lines, _LINES_ABOVE_HEADER))
    if not head:
        return
    start, separator, positions, width = _layout([line for _, line in head], columns)
    for place, line in itertools.chain(head[start:], lines):
        cells = _split(line, separator)
        if len(cells) <= max(positions) or any(cells[width:]):
            raise DsiError(
                f"{place}: expected {width} columns and found {len(cells)}; "
                f"write {', '.join(columns)}, with tabs between"
            )
        yield place, [cells[position] for position in positions]


def write_table(path: Path, rows: Iterable[Iterable[str]]) -> None:
    """Writes rows, the header among them, with tabs between the cells."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows(rows)


def _layout(head: Sequence[str], columns: Columns) -> tuple[int, str, list[int], int]:
    """The first line of data, the separator, where the wanted columns are, and how many in all."""
    for (number, line), separator in itertools.product(enumerate(head), _SEPARATORS):
        names = [re.sub(r"[\W_]", "", cell).lower() for cell in _split(line, separator)]
        found = [[i for i, name in enumerate(names) if name in known] for known in columns.values()]
        if all(found):
            return number + 1, separator, [matches[0] for matches in found], len(names)
    separator = next((s for s in _SEPARATORS if s in head[0]), "\t")
    return 0, separator, list(range(len(columns))), len(columns)


def _split(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:  # The quotation marks are part of the text, as in: "Weird Al" Yankovic
        cells = line.split(separator)
    return [cell.strip() for cell in cells]
