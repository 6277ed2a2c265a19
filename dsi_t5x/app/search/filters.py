"""Which documents a search may return: by their fields, and by their folder."""

import datetime
import json
import numbers
import posixpath
import re
import unicodedata
import uuid
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int

from dsi_t5x import console
from dsi_t5x.app.corpus.options import strings
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document

Where = Mapping[str, Any]
"""For each column, the value that it must have, or a list of those that it may have."""
_LISTS = list, tuple, set, frozenset
_VALUES = str, numbers.Number, np.generic, datetime.date, uuid.UUID, PurePath
_OPERATOR = re.compile(r"[<>]|[!=]=|=|[{\[].*[}\]]$")
_EQUALITY = "a filter can only ask for a value, or for one of a list of values"


class Filter(NamedTuple):
    where: tuple[tuple[str, tuple[str, ...]], ...] = ()
    under: tuple[str, ...] = ()

    @classmethod
    def of(cls, where: Where | None, under: str | Iterable[str] | None) -> Self:
        if not isinstance(where := where or {}, Mapping):
            raise DsiError(f"where is {where!r:.40}; give a dict, such as {{'team': 'ops'}}")
        for column, value in where.items():
            for item in value if isinstance(value, _LISTS) else [value]:
                if not isinstance(item, _VALUES):
                    raise DsiError(f"the filter on {column!r} is {value!r:.40}; {_EQUALITY}")
        conditions = tuple((_composed(str(name)), _as_texts(v)) for name, v in where.items())
        return cls(conditions, tuple(map(_as_folder, strings("under", under))))


def read_conditions(conditions: Iterable[str]) -> Where:
    """From `COLUMN=VALUE` texts. A column that is named twice may have either value."""
    where: dict[str, list[str]] = {}
    for column, equals, value in (condition.partition("=") for condition in conditions):
        if not (column and equals):
            raise DsiError("a filter takes a column and a value; write it like team=ops")
        where.setdefault(column, []).append(value)
    return where


def as_conditions(fields: Mapping[str, Any]) -> list[str]:
    """The `COLUMN=VALUE` texts that a document with these fields passes."""
    return [f"{name}={text}" for name, own in fields.items() for text in _as_texts(own) if text]


class Catalogue:
    """Each document's id and fields, by its first row."""

    def __init__(self, documents: Iterable[tuple[int, Document]]) -> None:
        self.rows: dict[str, int] = {}
        self._columns: dict[str, dict[str, list[int]]] = {"id": {}}
        for row, document in documents:
            self.rows[document.id] = row
            own = {"id": document.id} | ({"title": document.title} if document.title else {})
            for column, value in (own | dict(document.fields)).items():
                values = self._columns.setdefault(_composed(column), {})
                for text in _as_texts(value):
                    values.setdefault(text, []).append(row)
        self._paths = [(_as_folder(name), row) for name, row in self.rows.items()]

    def passing(self, allowed: Filter) -> Int[np.ndarray, " documents"]:
        """The first rows of the documents that meet every condition."""
        rows = {row for folder in allowed.under or ("",) for row in self._under(folder)}
        for column, values in allowed.where:
            rows &= self._having(column, values)
        return np.array(sorted(rows), np.int32)

    def _under(self, folder: str) -> list[int]:
        """Letter case, spaces and a first slash count only where some folder is spelt just so."""
        for spelt in (str, _loosely):
            start = spelt(folder)
            if rows := [row for path, row in self._paths if spelt(path).startswith(start)]:
                return rows
        known = sorted({f"{name.partition('/')[0]}/" for name in self.rows if "/" in name})
        remedy = f"ids begin with {console.first_few(known)}" if known else "no id has a folder"
        raise DsiError(f"no document is in the folder {folder!r}; {remedy}")

    def _having(self, column: str, wanted: Iterable[str]) -> set[int]:
        alike = [name for name in self._columns if name.strip().lower() == column.strip().lower()]
        if column not in self._columns and len(alike) != 1:
            known = console.first_few(list(self._columns))
            raise DsiError(f"no document has the field {column!r}; choose from {known}")
        values = self._columns[column if column in self._columns else alike[0]]
        for value in wanted:
            if value not in values and _OPERATOR.match(value):
                raise DsiError(f"no document has {value!r:.40} as its {column!r}; {_EQUALITY}")
        return {row for value in wanted for row in values.get(value, ())}


def _as_folder(path: str) -> str:
    """One spelling for each path. It ends in a slash, unless it is the top folder."""
    normal = posixpath.normpath(_composed(path).replace("\\", "/"))
    return posixpath.join(normal, "").removeprefix("./")


def _loosely(folder: str) -> str:
    return "".join(f"{own}/" for part in folder.casefold().split("/") if (own := part.strip()))


def _as_texts(value: object) -> tuple[str, ...]:
    """Values are compared as text, so 2020, 2020.0 and "2020" are the same."""
    if isinstance(value, _LISTS):
        return tuple(text for item in value for text in _as_texts(item))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (json.dumps(value) if isinstance(value, bool | dict) else _composed(str(value)).strip(),)


def _composed(text: str) -> str:
    """macOS stores the accents of a file's name apart from its letters."""
    return unicodedata.normalize("NFC", text)
