"""What the user has done to an index by hand, which a sync must not undo."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Self

from dsi_t5x.records import Document

NUMBERED = re.compile(r"(.*#)?(0|[1-9]\d{0,17})")
"""An id that may have been made from a row's position: its table, and its number."""


def mark(*parts: object) -> str:
    """Stands for a name or a text that the folder must not hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def content_mark(document: Document | None) -> str:
    return mark(document.text, document.title, sorted(document.fields.items())) if document else ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Edits:
    added: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The ids that came from outside the source, each with the mark of what it replaced."""
    removed: tuple[str, ...] = ()
    """The marks of removed ids and folders, and of the contents of rows that have no id."""
    last_rows: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """The highest number that each table's rows have had, so that none is used twice."""

    def with_removed(self, marks: Iterable[str], ids: Iterable[str]) -> Self:
        gone = set(ids)
        added = {name: old for name, old in self.added.items() if name not in gone}
        return dataclasses.replace(
            self, added=added, removed=tuple(sorted({*self.removed, *marks}))
        )

    def with_restored(self, marks: Iterable[str]) -> Self:
        return dataclasses.replace(self, removed=tuple(sorted({*self.removed}.difference(marks))))

    def among_removed(self, documents: Iterable[Document], numbered: set[str]) -> set[str]:
        """The ids of those that were removed, themselves or with their folder."""
        removed = set(self.removed)

        def marks(document: Document) -> list[str]:
            folders = (document.id[: found.end()] for found in re.finditer("/", document.id))
            own = content_mark(document) if document.id in numbered else mark(document.id)
            return [own, *map(mark, folders)]

        return {d.id for d in documents if removed and not removed.isdisjoint(marks(d))}
