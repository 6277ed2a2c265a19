"""What the user has done to an index by hand, which a sync must not undo."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from dsi_t5x.records import Document

NUMBERED = re.compile(r"(.*#)?(0|[1-9]\d{0,17})")
"""An id that may have been made from a row's position: its table, and its number."""


def mark(*parts: object) -> str:
    """Stands for a name or a text that the folder must not hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def text_mark(document: Document) -> str:
    return mark(document.text, document.title)


def content_mark(document: Document | None) -> str:
    return mark(document.text, document.title, sorted(document.fields.items())) if document else ""


class Edits(NamedTuple):
    added: Mapping[str, str] = {}
    """The ids that came from outside the source, each with the mark of what it replaced."""
    removed: frozenset[str] = frozenset()
    """The marks of removed ids and folders, and of the texts of rows that have no id."""
    last_rows: Mapping[str, int] = {}
    """By a table's mark, the highest number of a row that has left it, so that none comes back."""

    def keeps_out(self, document: Document, is_numbered: bool) -> bool:
        """Whether it was removed, itself or with its folder."""
        folders = (document.id[: found.end()] for found in re.finditer("/", document.id))
        own = text_mark(document) if is_numbered else mark(document.id)
        return not self.removed.isdisjoint([own, *map(mark, folders)])

    def highest_rows(self, ids: Iterable[str]) -> dict[str, int]:
        """`last_rows`, with these ids counted too."""
        last = dict(self.last_rows)
        for found in filter(None, map(NUMBERED.fullmatch, ids)):
            table = mark(found[1] or "")
            last[table] = max(last.get(table, 0), int(found[2]))
        return last
