"""The docid table as a file: `id`, a tab, and the docid's tokens with spaces between."""

import itertools
import re
import sys
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.app.corpus import fields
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
_TAG = re.compile(r"<[^<>\s]+>|\[[^][\s]+\]")
_JOINERS = {",": 1, ";": 1, "|": 1, "<->": 1, "-": 2, "_": 2, ".": 2, "/": 2, ":": 2}
"""How often each must stand in a docid of words to part it, since `doc-7` is one name."""


def _headerless(first: Sequence[str], *others: Sequence[str]) -> Sequence[str]:
    """An id and its docid, or an id and then a cell for each of its codes."""
    if len(first) == 2:
        return _COLUMNS
    codes = [cell.strip() for row in others or [first] for cell in row[1:]]
    return ("id", "codes") if codes and all(c.isdecimal() or _TAG.match(c) for c in codes) else ()


_LAYOUT = Layout(
    "docids",
    {"document": "id item itemid oldid", "docid": "docid semanticid semanticids sid code codes"},
    needed=("document", "docid"),
    headerless=_headerless,
)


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

    The rows of other ids are passed over, and named unless they are among the `others`.
    """
    rows = _rows_of(documents, path, others)
    parts = _parting([cell for _, cell, _ in rows], bool(settings and settings.docids.as_text))
    _, first, place = rows[0]
    if isinstance(first, str) and first.split() != parts(first):
        console.note(f"{place}: {first!r} is the tokens {console.first_few(parts(first))}.")
    tokens = lambda cell: tuple(sys.intern(str(token).strip()) for token in parts(cell))
    entries = [Entry(name, tokens(cell), place) for name, cell, place in rows]
    del rows  # They take more memory than the table will.
    if all(e.docid[:1] == ("-1",) and e.docid[1:] for e in entries):  # As RIPOR's begin.
        entries = [entry._replace(docid=entry.docid[1:]) for entry in entries]
    if len(entries) > len(documents):
        console.note(f"{path} gives {len(documents):,} documents {len(entries):,} docids.")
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


def _rows_of(
    documents: Mapping[str, str], path: Path, others: Container[str]
) -> list[tuple[str, object, str]]:
    """The id, the docid's cell and the place of each row that is for one of the `documents`.

    A document with no row under its own id takes one as DDRO writes it, such as `[d1]` for `D1`.
    One with neither is refused.
    """
    rows = []
    for place, row in read_file(path, _LAYOUT):
        name, cell = _LAYOUT.pick(place, row).values()
        cell = cell if isinstance(cell, list) else as_written(str(cell).strip())
        if (name := as_written(str(name).strip())) != RETIRED and name not in others:
            rows.append((name, cell, place))
    named = {name for name, _, _ in rows}
    lacking = {name.lower(): name for name in documents if name not in named}
    own = {n: lacking.get(n.strip("[]").lower()) for n in named.difference(documents)}
    own |= {name: name for name in documents}  # The table then shares the corpus's strings.
    if spare := list(dict.fromkeys(name for name, _, _ in rows if not own[name])):
        if spare == [rows[0][0]] and rows[0][2].endswith(":1") and not re.search(r"\d", spare[0]):
            console.note(f"{rows[0][2]} names no document, and is passed over as the header.")
        else:
            count = console.counted(len(spare), "id")
            console.note(
                f"{path}: passed over {count} not in the corpus: {console.first_few(spare)}"
            )
    found = {own[name] for name in named}
    if missing := [name for name in documents if name not in found]:
        raise DsiError(
            f"{path} has no line for {console.counted(len(missing), 'document')} "
            f"({console.first_few(missing)}), the first from {documents[missing[0]]}; add them"
        )
    return [(known, cell, place) for name, cell, place in rows if (known := own[name])]


def _parting(cells: Sequence[object], is_text: bool) -> Callable[[object], list[str]]:
    """Returns how to part a docid, by the whole table's form, so that a title keeps its hyphen.

    Docids that are a model's own text are parted only where they are lists.
    """
    if all(map(fields.is_list, cells)):
        return fields.to_list
    joined = lambda cell: " ".join(map(str, cell)) if isinstance(cell, list) else str(cell)
    texts = list(map(joined, cells))
    if not is_text and not any(_TAG.sub("", text).strip(" ,;|-") for text in texts):
        return lambda cell: _TAG.findall(joined(cell))
    voters = [text for text in texts if not text.isdecimal()]
    for mark in "," if is_text else _JOINERS:
        joiner = f"(?:{re.escape(mark)})"
        numbers = re.compile(rf"-?\d+(?: ?{joiner} ?-?\d+)+{joiner}?")
        word = rf"(?:(?!{joiner})\w)+"
        words = re.compile(rf"{word}(?:{joiner} ?{word}){{{_JOINERS[mark]},}}")
        are_words = not is_text and all(map(words.fullmatch, voters))
        if are_words or 2 * sum(1 for text in voters if numbers.fullmatch(text)) > len(voters):
            gap = re.compile(rf"(?<=\w) ?{joiner}")
            return lambda cell: gap.sub(" ", joined(cell)).split()
    return lambda cell: joined(cell).split()
