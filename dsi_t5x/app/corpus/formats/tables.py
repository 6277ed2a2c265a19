"""Tables of text: which separator they have, and whether a header. docs/inputs.md has the rules."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dsi_t5x import console
from dsi_t5x.app.corpus import files
from dsi_t5x.app.corpus.columns import QUERIES, Layout
from dsi_t5x.app.corpus.formats.delimited import DIALECTS, ONE_COLUMN, Dialect, Line, rows, split
from dsi_t5x.errors import DsiError

SUFFIXES = (".csv", ".tsv")
_TABS = Dialect("\t", quoted=None)
_MARKS = tuple(DIALECTS[name] for name in ("semicolons", "csv", "bars"))
_SPACES, _COLONS = DIALECTS["spaces"], DIALECTS["colons"]
_HEAD, _LONGEST_HEADER, _LONGEST_ID = 10, 100_000, 100
_LIKE_A_NAME = re.compile(r"\s*(?:[^\W\d]+[ -]?){0,3}+\s*")
_TREC_JUDGEMENT = re.compile(r"\s*[^\s,;|]+ +[\w.]+ +\S+ +-?\d+\s*")
_ID_AND_COLONS = re.compile(r"\s*(?:[\w-]*\d|[\w-]++::.*)::")
_ID_AND_SPACE = re.compile(r"\s*(?=[^\s\d]*\d)\w[\w-]*+ +\w")
_ID_AND_MARK = re.compile(  # As in `#7 `, `Topic 7: `, `q7.` and `oak: `, but not `3.5` or `7, `.
    r"\s*(?:[#[(]\w*\d\W|(?:\w+ )?[\w-]*\d\w*+(?![.:/-]\d| \w|,)\W|[\w-]+(?::| [-=>:]+) ).*\w"
)


class _Shape(NamedTuple):
    dialect: Dialect
    names: Sequence[str]
    header: int | None = None
    """Which of the lines that are not empty it is."""


def read_table(path: Path, layout: Layout) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, and its cells by the names of their columns."""
    filled = (line for line in files.read_lines(path, layout) if not _is_empty(line[1]))
    if not (head := list(itertools.islice(filled, _HEAD))):
        return
    is_table = files.suffix(path) in SUFFIXES or layout.format in DIALECTS
    shape = _with_header(head, layout, is_table) or _without_header(head, layout, is_table)
    dialect, names, header = shape
    first = head[header or 0][0]
    chosen = layout.choose(first, names)
    least = 1 + max(map(names.index, chosen.values()))
    joiner = _joiner_of_rest(shape, chosen)
    if header:
        console.note(f"{first} is the header, and what is above it is passed over as a title.")
    if twice := [name for name in names if name.strip() and names.count(name) > 1]:
        console.note(f"{first}: of the columns named {twice[0]!r}, the last is read.")

    lines = itertools.dropwhile(lambda line: line[0] != first, files.read_lines(path, layout))
    remedy = f"give {layout.flag('format', 'tsv')} if cells are quoted, or else tabs for tsv"
    for place, cells in rows(lines, dialect, remedy):
        if header is not None and cells == names and (place == first or len(names) > 1):
            if place != first:
                console.note(f"{place} repeats the header, and is passed over.")
        elif "".join(cells).strip():
            if joiner and (cells[1:] or "history" in chosen):
                cells[1:] = [joiner.join(cells[1:])]
            if len(cells) < least or "".join(cells[len(names) :]).strip():
                raise DsiError(
                    f"{place}: expected {len(names)} columns and found {len(cells)}; the columns "
                    f"are {console.first_few(names)}, and a cell that holds "
                    f"{dialect.separator!r} needs quotes"
                )
            yield place, dict(zip(names, cells, strict=False))


def _joiner_of_rest(shape: _Shape, chosen: Mapping[str, str]) -> str | None:
    """What joins a row's cells after the first, in a table whose second column takes them all."""
    separator, names = shape.dialect.separator, tuple(shape.names)
    if names[1:] == (chosen.get("history"),):
        return "\t"
    if shape.header is None and names == ("id", "text") and separator in "\t ":
        return separator
    return " " if shape.header is None and names == ("id", "codes") else None


def _with_header(head: Sequence[Line], layout: Layout, is_table: bool) -> _Shape | None:
    """The header is the first line that names the needed roles. Only a title may be above it."""
    if layout.is_numbered or layout.format == "lines":
        return None
    dialects = [DIALECTS[layout.format]] if layout.format else [_TABS, *_MARKS, _COLONS, _SPACES]
    shapes = [
        _Shape(dialect, cells, number)
        for (number, (_, line)), dialect in itertools.product(enumerate(head), dialects)
        if len(line) <= _LONGEST_HEADER
        and _is_header(cells := split(line, dialect), dialect, layout, number, is_table)
    ]
    if not shapes:
        return None
    first, wide = shapes[0], [shape for shape in shapes if _filled(shape.names) > 1]
    # A title may be a column's name too. Then it has empty cells or an empty row after it.
    is_title = len(first.names) > 1 or _is_set_apart(head, first.header or 0)
    dialect, names, header = (
        wide[0] if wide and (is_title or wide[0].header == first.header) else first
    )
    if len(names) == 1:
        padded = (s for s in shapes if s.header == header and len(s.names) > 1)
        dialect, names, _ = next(padded, _Shape(Dialect(ONE_COLUMN), names))
    is_weak = len(layout.roles_among(names)) == 1 and not layout.named
    for number, (place, line) in enumerate(head[:header]):
        if any(_is_set_apart(head, n) for n in range(number, header or 0)):
            continue
        if is_weak and any(_filled(split(line, d)) > 1 for d in (_TABS, *_MARKS)):
            return None
        is_prose = dialect.separator == "," and ", " in line and ", " not in head[header or 0][1]
        if not is_prose and _filled(split(line, dialect)) >= max(
            2, min(_filled(names), len(layout.usual), 3)
        ):
            raise DsiError(
                f"{place}: this looks like a row, above a header at {head[header or 0][0]}; put an "
                f"empty row under a title, or {layout.numbering}"
            )
    return _Shape(dialect, names, header)


def _is_header(
    names: Sequence[str], dialect: Dialect, layout: Layout, number: int, is_table: bool
) -> bool:
    if not (roles := layout.roles_among(names)).issuperset(layout.needed):
        return False
    if layout.named:
        return True
    if dialect in (_SPACES, _COLONS) and not layout.format:
        return len(roles) >= max(2, len(names) - 1) and not (number and layout.has_text)
    # A lone name may be a query of one word, or the text that follows an id.
    is_text = len(names) == 2 and re.search(r"\d", names[0])
    return len(roles) > 1 or (not is_text and (is_table or not number))


def _without_header(head: Sequence[Line], layout: Layout, is_table: bool) -> _Shape:
    dialect, place = _dialect(head, layout, is_table), head[0][0]
    first, *others = _first_rows(head, dialect)
    if layout.is_numbered:
        return _Shape(dialect, [str(i) for i in range(1, len(first) + 1)])
    if dialect == _SPACES and layout.has_text:
        return _Shape(Dialect(" ", quoted=False), ("id", "text"))
    if dialect == _COLONS and layout.has_text and len(first) == 3:  # As MovieLens lists its films.
        return _Shape(dialect, ("id", "title", "text"))
    width = max(i for row in (first, *others) for i, cell in enumerate(["x", *row]) if cell.strip())
    names = layout.headerless(first[:width], *others) or layout.headerless(first, *others)
    is_like_ids = all(re.search(r"\d", row[0]) for row in others if row)
    if layout.roles_among(first).issuperset(layout.needed) and len(first) > 1 and not is_like_ids:
        raise DsiError(
            f"{place}: this may be a header or a row; give --column {layout.needed[0]}=NAME, or "
            f"{layout.numbering}"
        )
    if layout.names or (layout.has_text and _may_be_header(first, is_like_ids and bool(others))):
        layout.choose(place, first, f"; or if that line is no header, {layout.numbering}")
    is_wider = sum(_filled(row) > len(first) for row in others) > max(1, len(others) / 2)
    if not names or (is_wider and names[-1] not in ("history", "codes")):
        usual = ", ".join(names.split()[0] for names in list(layout.usual.values())[:3])
        raise DsiError(
            f"{place}: found {console.counted(len(first), 'column')} and no header; add one, such "
            f"as {usual}, or {layout.numbering}"
        )
    return _Shape(dialect, names)


def _dialect(head: Sequence[Line], layout: Layout, is_table: bool) -> Dialect:
    """Of a table with no header: tabs, or else the separator that comes first in its first line."""
    if layout.format:
        return DIALECTS.get(layout.format, Dialect(ONE_COLUMN, quoted=False))
    (place, first), texts = head[0], [text for _, text in head]
    if "\t" in first:
        return _TABS
    if layout.kind != QUERIES.kind and all(map(_ID_AND_COLONS.match, texts)):
        return _COLONS
    bare = re.sub(r'"[^"]*"', "", first)
    marks = sorted((d for d in _MARKS if d.separator in bare), key=lambda d: bare.find(d.separator))
    if not layout.has_text:
        return marks[0] if marks and not all(map(_TREC_JUDGEMENT.fullmatch, texts)) else _SPACES
    if marks:  # Queries hold commas too, so each line must begin with an id.
        mark = marks[0].separator
        after_id = rf'(?:"[^"]*"|[^\s{mark}]+)[{mark}](?! )|\S*\d\S*[{mark}]'
        starts = [re.match(after_id, text) for text in texts]
        if (
            layout.kind != QUERIES.kind
            or layout.is_numbered
            or all(starts[: 1 if is_table else None])
        ):
            return marks[0]
    rest = [text[:_LONGEST_ID] for text in texts[len(texts) > 2 :]]  # The first may be a title.
    may_fit = {
        name: is_table and all(len(cells) > 1 for cells in _first_rows(head, dialect))
        for name, dialect in DIALECTS.items()
        if dialect in marks[:1]
    }
    may_fit["tabs"] = any("\t" in text.strip() for text in texts)
    may_fit["spaces"] = len(texts) > 1 and all(map(_ID_AND_SPACE.match, rest))
    remedies = [f"give {layout.flag('format', name)}" for name, fits in may_fit.items() if fits]
    if remedies or all(map(_ID_AND_MARK.match, rest)):
        remedy = remedies[0] if remedies else "put a tab alone after each id"
        raise DsiError(
            f"{place}: the lines may begin with ids, or each be a whole text; {remedy}, or give "
            f"{layout.flag('format', 'lines')}"
        )
    return Dialect(ONE_COLUMN, quoted=is_table or None)


def _first_rows(head: Sequence[Line], dialect: Dialect) -> list[list[str]]:
    """As many as are whole in `head`, or else its first line."""
    found: list[list[str]] = []
    with contextlib.suppress(DsiError):
        found.extend(cells for _, cells in rows(iter(head), dialect, ""))
    return found or [split(head[0][1], dialect)]


def _may_be_header(first: Sequence[str], is_odd: bool) -> bool:
    """A row of names, or of short cells whose id `is_odd` among the others."""
    if len(first) < 2 or re.search(r"\d", first[0]):
        return False
    is_short = all(len(cell.split()) <= 4 for cell in first) and not first[-1].endswith(".")
    return all(map(_LIKE_A_NAME.fullmatch, first)) or (is_odd and is_short)


def _is_set_apart(head: Sequence[Line], number: int) -> bool:
    """Whether an empty row follows that line."""
    numbers = [int(place.rpartition(":")[2]) for place, _ in head[number : number + 2]]
    return numbers[-1] - numbers[0] > 1


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_empty(line: str) -> bool:
    return not line.strip('\t;,| \n"')
