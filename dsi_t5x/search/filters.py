"""Which documents a search may return: by their fields, and by their folder."""

import collections
import json
import posixpath
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int

from dsi_t5x import console
from dsi_t5x.corpus.options import strings
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document

Where = Mapping[str, Any]
"""For each column, the value that it must have, or a list of those that it may have."""


class Filter(NamedTuple):
    where: tuple[tuple[str, tuple[str, ...]], ...] = ()
    under: tuple[str, ...] = ()

    @classmethod
    def of(cls, where: Where | None, under: str | Iterable[str] | None) -> Self:
        if not isinstance(where := where or {}, Mapping):
            raise DsiError(f"where is {where!r:.40}; give a dict, such as {{'team': 'ops'}}")
        folders = (f"{posixpath.normpath(folder)}/" for folder in strings("under", under))
        return cls(
            tuple((str(column), _as_texts(value)) for column, value in where.items()),
            tuple(folder.removeprefix("./") for folder in folders),
        )


def read_conditions(conditions: Iterable[str]) -> Where:
    """From `COLUMN=VALUE` texts. A column that is named twice may have either value."""
    where: dict[str, list[str]] = {}
    for column, equals, value in (condition.partition("=") for condition in conditions):
        if not (column and equals):
            raise DsiError("a filter takes a column and a value; write it like team=ops")
        where.setdefault(column, []).append(value)
    return where


class Catalogue:
    """Each document's id and fields, by its first row."""

    def __init__(self, documents: Iterable[tuple[int, Document]]) -> None:
        self.rows: dict[str, int] = {}
        self._columns: dict[str, dict[str, list[int]]] = {}
        for row, document in documents:
            self.rows[document.id] = row
            own = {"title": document.title} if document.title else {}
            for column, value in (own | dict(document.fields)).items():
                values = self._columns.setdefault(column, collections.defaultdict(list))
                for text in _as_texts(value):
                    values[text].append(row)

    def passing(self, allowed: Filter) -> Int[np.ndarray, " documents"]:
        """The first rows of the documents that meet every condition."""
        under = allowed.under or ("",)
        rows = {row for name, row in self.rows.items() if name.startswith(under)}
        for column, values in allowed.where:
            rows &= {row for value in values for row in self._having(column, value)}
        return np.array(sorted(rows), np.int32)

    def _having(self, column: str, value: str) -> list[int]:
        alike = [name for name in self._columns if name.strip().lower() == column.strip().lower()]
        if column in self._columns or len(alike) == 1:
            return self._columns[column if column in self._columns else alike[0]].get(value, [])
        if column == "id":
            return [self.rows[value]] if value in self.rows else []
        known = console.first_few(["id", *self._columns])
        raise DsiError(f"no document has the field {column!r}; choose from {known}")


def _as_texts(value: object) -> tuple[str, ...]:
    """Values are compared as text, so 2020, 2020.0 and "2020" are the same."""
    if isinstance(value, list | tuple | set | frozenset):
        return tuple(text for item in value for text in _as_texts(item))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (json.dumps(value) if isinstance(value, bool | dict) else str(value).strip(),)
