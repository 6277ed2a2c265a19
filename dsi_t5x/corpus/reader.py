"""From the rows of any source to checked records."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeGuard

from dsi_t5x import console
from dsi_t5x.corpus import fields
from dsi_t5x.corpus.columns import DOCUMENTS, JUDGEMENTS, QUERIES, Layout
from dsi_t5x.corpus.formats import by_file, libraries, question_sets, text_files
from dsi_t5x.corpus.formats.question_sets import Record
from dsi_t5x.corpus.records import Row
from dsi_t5x.errors import DsiError

PathLike = str | os.PathLike[str]
Source = PathLike | Iterable[Any]

_CONVERT: dict[str, Any] = {
    DOCUMENTS.kind: fields.to_document,
    QUERIES.kind: fields.to_query,
    JUDGEMENTS.kind: fields.to_judgement,
}
_ID_ROLES = {DOCUMENTS.kind: "id", QUERIES.kind: "query-id"}


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


class Reader:
    """Reads one kind of record, and gives ids to those that have none.

    Text files and rows are named from `text_root`, by default their folder, and bare texts in
    memory are numbered from `first_number`.
    """

    def __init__(self, layout: Layout, text_root: str | None = None, first_number: int = 0) -> None:
        self._layout, self.text_root, self._first_number = layout, text_root, first_number
        self._said: set[str] = set()

    def read(
        self, source: Source, folder: Path | None = None
    ) -> Iterator[tuple[str, Record, bool]]:
        """Each record's place, the record, and whether it came in a question set.

        A question set yields records of all kinds, and repeats them. `folder` is the one that the
        user gave, if `source` is a file in it.
        """
        layout, id_role, numbered = self._layout, _ID_ROLES.get(self._layout.kind), False
        for number, (place, item) in enumerate(self._rows(source, folder), start=1):
            if (records := question_sets.unpack(place, item)) is not None:
                yield from ((place, record, True) for record in records)
                continue
            if isinstance(item, tuple | list):
                item = self._named(place, item)
            values = layout.pick(place, item)
            if number == 1 and is_path(source) and isinstance(item, Mapping):
                numbered = id_role is not None and id_role not in values
                self._describe(source, layout.choose(place, list(item)), list(item), numbered)
            if id_role and id_role not in values:
                if not numbered:
                    raise DsiError(f'{place}: no "_id" or "id" among the fields; add one')
                values = {id_role: self._row_id(str(source), folder, number)} | values
            yield place, _CONVERT[layout.kind](place, *values.values()), False

    def _rows(self, source: Any, folder: Path | None) -> Iterator[Row]:
        kind = self._layout.kind
        if libraries.is_named(source):
            yield from libraries.read_named(os.fspath(source), kind)
        elif is_path(source) and kind == DOCUMENTS.kind and by_file.is_text_file(Path(source)):
            yield text_files.read_text_file(Path(source), self._root(Path(source), folder))
        elif is_path(source):
            yield from by_file.read_file(Path(source), self._layout)
        elif isinstance(source, Mapping):
            yield from by_file.keyed_rows(kind, source, self._layout)
        elif isinstance(source, Iterable):
            # A pandas DataFrame iterates over the names of its columns.
            items = source.to_dict("records") if hasattr(source, "to_dict") else source
            for i, item in enumerate(items):
                yield (
                    f"{kind}[{i}]",
                    (self._first_number + i, item) if isinstance(item, str) else item,
                )
        else:
            raise DsiError(f"{kind} is of type {type(source).__name__}; give a path or a list")

    def _named(self, place: str, values: Any) -> dict[str, object]:
        """A tuple's values, under its own names or else in the order of the roles."""
        if hasattr(values, "_asdict"):
            return values._asdict()
        layout = self._layout
        if not 2 <= len(values) <= len(layout.usual):
            raise DsiError(f"{place}: expected ({', '.join(layout.usual)})")
        names = (layout.named.get(role, usual.split()[0]) for role, usual in layout.usual.items())
        return dict(zip(names, values, strict=False))

    def _root(self, path: Path, folder: Path | None) -> Path:
        self.text_root = self.text_root or str((folder or path.parent).resolve())
        return Path(self.text_root)

    def _row_id(self, name: str, folder: Path | None, number: int) -> str:
        if self._layout.kind == QUERIES.kind:
            return str(number)
        if not libraries.is_named(name):
            name = text_files.path_id(Path(name), self._root(Path(name), folder))
        return f"{name}#{number}"

    def _describe(
        self, source: PathLike, chosen: Mapping[str, str], names: list[str], numbered: bool
    ) -> None:
        """Says which columns were read, if others were not or if ids had to be made."""
        unused = [name for name in names if name.strip() and name not in chosen.values()]
        if self._layout.kind == JUDGEMENTS.kind and "grade" in chosen:
            return
        parts = [", ".join(f"the {role} is {name!r}" for role, name in chosen.items())]
        parts += [f"left out {console.first_few(unused)}"] * bool(unused)
        parts += ["with no id column, rows are numbered"] * numbered
        if len(parts) > 1 and (account := "; ".join(parts)) not in self._said:
            self._said.add(account)
            console.note(f"In {os.fspath(source)}, {account}.")
