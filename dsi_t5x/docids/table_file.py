"""The docid table as a file: `id`, a tab, and the docid's tokens with spaces between."""

import csv
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.corpus.columns import Layout
from dsi_t5x.corpus.formats.by_file import read_file
from dsi_t5x.corpus.writing import write_table
from dsi_t5x.docids.table import RETIRED, DocidTable, checked_table
from dsi_t5x.errors import DsiError

_COLUMNS = ("id", "docid")
_LAYOUT = Layout("docids", {name: name for name in _COLUMNS}, _COLUMNS, lambda cells: _COLUMNS)
# A cell that a spreadsheet would run is written after an apostrophe, which reading takes off.
_FORMULA = re.compile(r"^(?='*[-+=@])")
_NUMBERS = re.compile(r"-?\d+(?:, ?-?\d+)+")
_KEPT_AS_TEXT = re.compile(r"^'(?='*[-+=@])")


def write_docid_table(table: DocidTable, path: Path) -> None:
    rows = (
        [_FORMULA.sub("'", cell) for cell in (name, table.docid(row))]
        for row, name in enumerate(table.ids)
    )
    write_table(path, itertools.chain([_COLUMNS], rows))


def read_stored_table(path: Path) -> DocidTable:
    """An index's own table, retired rows included. Its fingerprint is the check on it."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = [list(map(_as_written, cells)) for cells in csv.reader(file, delimiter="\t")][1:]
    if {len(cells) for cells in rows} != {2}:
        raise DsiError(f"{path} is damaged; restore it or index again")
    return DocidTable.from_docids([name for name, _ in rows], (docid.split() for _, docid in rows))


def read_docid_table(path: Path, documents: Mapping[str, str]) -> DocidTable:
    """Reads and checks a user's table. `documents` maps the corpus's ids, in order, to places."""
    docids: dict[str, tuple[str, ...]] = {}
    places: dict[str, str] = {}
    for place, name, docid in _rows(path):
        if name == RETIRED:
            continue
        if name not in documents:
            raise DsiError(f"{place}: the corpus has no document {name!r}; correct or remove it")
        if name in docids:
            raise DsiError(f"{place}: {name!r} already has a docid at {places[name]}; keep one")
        docids[name], places[name] = docid, place

    if all(docid[:1] == ("-1",) and docid[1:] for docid in docids.values()):  # As RIPOR's begin.
        docids = {name: docid[1:] for name, docid in docids.items()}
    if missing := [name for name in documents if name not in docids]:
        raise DsiError(
            f"{path} has no line for {console.counted(len(missing), 'document')} "
            f"({console.first_few(missing)}), the first from {documents[missing[0]]}; add them"
        )
    return checked_table({name: docids[name] for name in documents}, places)


def _rows(path: Path) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """A docid is a list, or has spaces between its tokens, or commas between its numbers."""
    for place, row in read_file(path, _LAYOUT):
        name, docid = _LAYOUT.pick(place, _LAYOUT.as_record(place, row)).values()
        if not isinstance(docid, list):
            text = _as_written(str(docid).strip())
            docid = text.split(",") if _NUMBERS.fullmatch(text) else text.split()
        yield place, _as_written(str(name).strip()), tuple(str(token).strip() for token in docid)


def _as_written(cell: str) -> str:
    return _KEPT_AS_TEXT.sub("", cell) if cell.startswith("'") else cell
