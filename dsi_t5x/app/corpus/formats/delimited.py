"""Lines of text as rows of cells."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dsi_t5x import limits
from dsi_t5x.app.corpus import files
from dsi_t5x.errors import DsiError

Line = tuple[str, str]
"""Its place and its text."""

_ROWS_AHEAD = 200


class Dialect(NamedTuple):
    separator: str
    quoted: bool | None = True
    """None where quotation marks may or may not be part of the text, as in `.tsv` files."""


DIALECTS = {
    "tsv": Dialect("\t"),
    "tabs": Dialect("\t", quoted=False),
    "semicolons": Dialect(";"),
    "csv": Dialect(","),
    "bars": Dialect("|"),
    "colons": Dialect("::", quoted=False),
    "spaces": Dialect(" "),
}
ONE_COLUMN = "\0"
"""A separator that no text holds."""


def split(line: str, dialect: Dialect) -> list[str]:
    if dialect.quoted is not False:
        try:
            return _parse([line], dialect.separator)
        except csv.Error:  # The quotation marks are part of the text, as in: "Weird Al" Yankovic
            pass
    return line.rstrip("\n").split(dialect.separator)


def rows(lines: Iterator[Line], dialect: Dialect, remedy: str) -> Iterator[tuple[str, list[str]]]:
    """A cell in quotation marks may hold line breaks. `remedy` is for one that may be no cell."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARACTERS))
    again: collections.deque[Line] = collections.deque()

    def take() -> Line | None:
        return again.popleft() if again else next(lines, None)

    def continued(taken: list[Line]) -> Iterator[str]:
        size = 0
        while True:
            files.require_record_size(taken[0][0], size := size + len(taken[-1][1]))
            yield taken[-1][1]
            if (line := take()) is None:
                return
            taken.append(line)
            if dialect.quoted is None and _are_rows(taken[: _ROWS_AHEAD + 1], least=_ROWS_AHEAD):
                return

    for place, text in iter(take, None):
        if '"' not in text or dialect.quoted is False:
            yield place, split(text, dialect)
            continue
        taken = [(place, text)]
        try:
            cells = _parse(continued(taken), dialect.separator)
        except csv.Error as error:
            if len(taken) > 1 and dialect.quoted:
                raise DsiError(
                    f"{place}: a quotation mark opens a cell and none closes it; close or double it"
                ) from error
        else:
            if dialect.quoted or not _are_rows(taken):
                yield place, cells
                continue
            if not _are_numbered_in_turn(taken):
                raise DsiError(
                    f"{place}: the next line may be a row, or part of this one; {remedy}"
                )
        again.extendleft(reversed(taken[1:]))
        yield place, split(text, dialect)


def _are_rows(lines: list[Line], least: int = 1) -> bool:
    """Whether lines that a quotation spans have the first one's tabs, and ids of its form.

    Files such as MS MARCO's quote nothing, and a cell may open a quotation that it never closes.
    """

    def form(text: str) -> tuple[int, bool]:
        return text.count("\t"), bool(re.search(r"\d", text.partition("\t")[0]))

    (_, first), *others = lines
    return len(others) >= least and all(
        "\t" in text and form(text) == form(first) for _, text in others
    )


def _are_numbered_in_turn(lines: list[Line]) -> bool:
    numbers = [re.match(r"\D*(\d{1,18})\t", text) for _, text in lines]
    return all(a and b and int(b[1]) == int(a[1]) + 1 for a, b in itertools.pairwise(numbers))


def _parse(lines: Iterable[str], separator: str) -> list[str]:
    return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
