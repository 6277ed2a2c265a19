"""From the rows of any source to checked records."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeGuard

from dsi_t5x import console
from dsi_t5x.app.corpus import fields
from dsi_t5x.app.corpus.columns import DOCUMENTS, JUDGEMENTS, QUERIES, Layout
from dsi_t5x.app.corpus.formats import by_file, libraries, question_sets, whole_files
from dsi_t5x.app.corpus.formats.question_sets import Record
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, Judgement, Query, Row

PathLike = str | os.PathLike[str]
Source = PathLike | Iterable[Any]
Found = tuple[str, Record, bool]
"""A record's place, the record, and whether it came in a question set."""

_CONVERT: dict[str, Any] = {
    DOCUMENTS.kind: fields.to_document,
    QUERIES.kind: fields.to_query,
    JUDGEMENTS.kind: fields.to_judgement,
}
_ID_ROLES = {DOCUMENTS.kind: "id", QUERIES.kind: "query-id"}
_NO_GRADES = ("", "iteration", "iter", "q0", "index", "unnamed: 0")
_SHOWN = 60


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


class Reader:
    """Reads one kind of record, and gives ids to those that have none.

    Files and their rows are named from `text_root`, by default their folder, and bare texts are
    numbered from `first_number`.
    """

    def __init__(self, layout: Layout, text_root: str | None = None, first_number: int = 0) -> None:
        self.layout, self.text_root, self._first_number = layout, text_root, first_number
        self.numbered: set[str] = set()
        """The ids that were made from a position."""
        self._said: set[str] = set()

    def read(self, source: Source, folder: Path | None = None) -> Iterator[Found]:
        """A question set yields records of all kinds, and repeats them.

        `folder` is the one that the user gave, if `source` is a file in it.
        """
        layout, id_role, numbered = self.layout, _ID_ROLES.get(self.layout.kind), False
        for number, (place, item) in enumerate(self._rows(source), start=1):
            if not layout.named and (records := question_sets.unpack(place, item)) is not None:
                yield from ((place, record, True) for record in records)
                continue
            if isinstance(item, Document) and layout.kind == DOCUMENTS.kind:
                own = fields.to_fields(place, item.fields)
                checked = fields.to_document(place, *item.core)
                yield place, checked._replace(fields=own, file=item.file), False
                continue
            if isinstance(item, str) and not isinstance(item, fields.WrittenNumber) and id_role:
                self.numbered.add(name := str(self._first_number + number - 1))
                item = name, item
            row = layout.as_record(place, item)
            chosen = layout.choose(place, list(row))
            values = {role: row[name] for role, name in chosen.items()}
            others = {name: value for name, value in row.items() if name not in chosen.values()}
            if number == 1 and is_path(source):
                numbered = id_role is not None and id_role not in values
                self._describe(source, chosen, list(others), numbered)
            if id_role and id_role not in values:
                if not numbered:
                    raise DsiError(f'{place}: no "_id" or "id" among the fields; add one')
                self.numbered.add(name := self._row_id(str(source), folder, number))
                values = {id_role: name} | values
            if not id_role and "grade" not in {*values, *layout.named}:
                _require_no_grade(place, others)
            ordered = map(values.get, layout.usual) if id_role else values.values()
            record = _CONVERT[layout.kind](place, *ordered)
            if others and isinstance(record, Document):
                record = record._replace(fields=fields.to_fields(place, others))
            yield place, record, False

    def show(self, source: Source, record: Record) -> None:
        """Prints the first record of each kind that comes from a file."""
        if is_path(source) and (kind := type(record).__name__) not in self._said:
            self._said.add(kind)
            cut = lambda v: console.snippet(v, _SHOWN) if isinstance(v, str) else v
            named = zip(record._fields[:3], record, strict=False)
            values = (f"{name} {cut(v)!r}" for name, v in named if v != "")
            console.note(f"The first {kind.lower()} in {os.fspath(source)}: {', '.join(values)}")

    def root(self, path: Path, folder: Path | None) -> Path:
        self.text_root = self.text_root or str((folder or path.parent).resolve())
        return Path(self.text_root)

    def _rows(self, source: Any) -> Iterator[Row]:
        kind = self.layout.kind
        if libraries.is_named(source):
            yield from libraries.read_named(os.fspath(source), kind)
        elif is_path(source):
            yield from by_file.read_file(Path(source), self.layout)
        elif isinstance(source, Document | Query | Judgement):
            yield kind, source
        elif isinstance(source, Mapping):
            yield from by_file.object_rows(kind, source, self.layout)
        elif isinstance(source, Iterable):
            # A pandas frame iterates over the names of its columns.
            is_frame = hasattr(source, "to_dict") and hasattr(source, "columns")
            items = source.to_dict("records") if is_frame else source  # type: ignore[attr-defined]
            yield from ((f"{kind}[{i}]", item) for i, item in enumerate(items))
        else:
            raise DsiError(f"{kind} is of type {type(source).__name__}; give a path or a list")

    def _row_id(self, name: str, folder: Path | None, number: int) -> str:
        if self.layout.kind == QUERIES.kind:
            return str(number)
        if not libraries.is_named(name):
            name = whole_files.path_id(Path(name), self.root(Path(name), folder))
        return f"{name}#{number}"

    def _describe(
        self, source: PathLike, chosen: Mapping[str, str], others: list[str], numbered: bool
    ) -> None:
        """Says which columns were read, if others were not or if ids had to be made."""
        others = [name for name in others if name.strip()]
        if self.layout.kind == JUDGEMENTS.kind and "grade" in chosen:
            return
        fate = "kept as fields" if self.layout.kind == DOCUMENTS.kind else "left out"
        parts = [", ".join(f"the {role} is {name!r}" for role, name in chosen.items())]
        parts += [f"{fate} {console.first_few(others)}"] * bool(others)
        parts += ["with no id column, rows are numbered"] * numbered
        if len(parts) > 1 and (account := "; ".join(parts)) not in self._said:
            self._said.add(account)
            console.note(f"In {os.fspath(source)}, {account}.")


def _require_no_grade(place: str, others: Mapping[str, object]) -> None:
    """With no grades each row is relevant, so no other column may say that one is not."""
    for name, value in others.items():
        says_no = fields.to_number(value) <= 0 or str(value).strip().lower() in ("false", "no", "n")
        if says_no and name.strip().lower() not in _NO_GRADES:
            raise DsiError(
                f"{place}: the column {name!r} may hold grades; give --column grade={name}, or "
                "--column grade=none if every row is relevant"
            )
