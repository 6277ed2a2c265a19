"""`docids.tsv`, whose cells stay text when a spreadsheet opens it."""

import csv
import itertools
import re
from pathlib import Path

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.store.integrity import parsing

_FORMULA = re.compile(r"^(?='*[-+=@])")
_KEPT_AS_TEXT = re.compile(r"^'(?='*[-+=@])")


def as_text(cell: str) -> str:
    """A cell that a spreadsheet would run is written after an apostrophe."""
    return _FORMULA.sub("'", cell)


def as_written(cell: str) -> str:
    """Undoes `as_text`."""
    return _KEPT_AS_TEXT.sub("", cell) if cell.startswith("'") else cell


def read_stored_table(path: Path) -> DocidTable:
    """Returns an index's own table, retired rows included. Its fingerprint is the check on it."""
    ids: list[str] = []

    def docid(cells: list[str]) -> list[str]:
        name, written = map(as_written, cells)
        ids.append(name)
        return written.split()

    with parsing(path), path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = itertools.islice(csv.reader(file, delimiter="\t"), 1, None)
        return DocidTable.from_docids(ids, map(docid, rows))
