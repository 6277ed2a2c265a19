"""The docid table as a file: `id`, a tab, and the docid's tokens with spaces between."""

import itertools
import re
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.app.corpus.columns import Layout
from dsi_t5x.app.corpus.formats.by_file import read_file
from dsi_t5x.app.corpus.writing import write_table
from dsi_t5x.docids.schemes import told_apart
from dsi_t5x.docids.table import RETIRED, DocidTable, Entry, checked_table
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.tiger import reads_histories
from dsi_t5x.settings import Settings
from dsi_t5x.store.table_file import as_text, as_written

_COLUMNS = ("id", "docid")
_LAYOUT = Layout(
    "docids", {"id": "id item itemid", "docid": "docid"}, _COLUMNS, lambda cells: _COLUMNS
)
_NUMBERS = re.compile(r"-?\d+(?:, ?-?\d+)+")


def write_docid_table(table: DocidTable, path: Path) -> None:
    rows = ((as_text(name), as_text(table.docid(row))) for row, name in enumerate(table.ids))
    write_table(path, itertools.chain([_COLUMNS], rows))


def read_docid_table(
    path: Path,
    documents: Mapping[str, str],
    settings: Settings | None = None,
    others: Container[str] = (),
) -> DocidTable:
    """Reads and checks a user's table. `documents` maps the corpus's ids, in order, to places.

    The rows of the `others` are passed over.
    """
    entries = [entry for entry in _rows(path) if entry.id != RETIRED and entry.id not in others]
    for name, _, place in entries:
        if name not in documents:
            raise DsiError(f"{place}: the corpus has no document {name!r}; correct or remove it")
    if all(e.docid[:1] == ("-1",) and e.docid[1:] for e in entries):  # As RIPOR's begin.
        entries = [entry._replace(docid=entry.docid[1:]) for entry in entries]
    named = {entry.id for entry in entries}
    if missing := [name for name in documents if name not in named]:
        raise DsiError(
            f"{path} has no line for {console.counted(len(missing), 'document')} "
            f"({console.first_few(missing)}), the first from {documents[missing[0]]}; add them"
        )
    if len(entries) > len(named):
        console.note(f"{path} gives {len(named):,} documents {len(entries):,} docids.")
    order = {name: number for number, name in enumerate(documents)}
    entries.sort(key=lambda entry: order[entry.id])
    if settings and settings.docids.as_text:  # So one may begin as another does.
        entries = [entry._replace(docid=(*entry.docid, "</s>")) for entry in entries]
    elif settings and reads_histories(settings):
        docids = told_apart(entry.docid for entry in entries)
        if shared := sum(new != old.docid for new, old in zip(docids, entries, strict=True)):
            console.note(f"In {path}, {shared:,} items share a docid, and get one more token.")
        entries = [e._replace(docid=docid) for e, docid in zip(entries, docids, strict=True)]
    return checked_table(entries)


def _rows(path: Path) -> Iterator[Entry]:
    """A docid is a list, or has spaces between its tokens, or commas between its numbers."""
    for place, row in read_file(path, _LAYOUT):
        name, docid = _LAYOUT.pick(place, row).values()
        if not isinstance(docid, list):
            text = as_written(str(docid).strip())
            docid = text.split(",") if _NUMBERS.fullmatch(text) else text.split()
        yield Entry(as_written(str(name).strip()), tuple(str(t).strip() for t in docid), place)
