"""The three kinds of record that all input becomes, and the account of a change to them."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

Row = tuple[str, object]
"""What a reader yields: a place for messages, such as "corpus.jsonl:7", and what stands there."""


class SourceFile(NamedTuple):
    """What is known of the file that a whole document was read from."""

    unit: str = ""
    """`line` or `page`, if the text has the file's. Form feeds part the pages."""
    skipped: int = 0
    """How many of those were blank, before the text begins."""
    digest: str = ""
    """Of its bytes, if a library converted it, so that it need not be converted again."""


class Document(NamedTuple):
    """Something to be found. `id` is the user's own name for it."""

    id: str
    text: str
    title: str = ""
    fields: Mapping[str, Any] = {}
    """The other columns of its row. Filters read them, and no model does."""
    file: SourceFile | None = None

    @property
    def heading(self) -> str:
        """Its file's name without the suffix, unless the file is empty, and then its title."""
        name = PurePosixPath(self.id).stem if self.file and self.text else ""
        return f"{name} {self.title}".strip()

    @property
    def content(self) -> str:
        """What models and baselines read: the heading, then the text."""
        return f"{self.heading} {self.text}".strip()

    @property
    def core(self) -> tuple[str, str, str]:
        """The id, text and title, which are all that docids and weights depend on."""
        return self.id, self.text, self.title

    def __hash__(self) -> int:
        return hash(self.core)


class Query(NamedTuple):
    """Something to search for."""

    id: str
    text: str


def history(items: Iterable[str]) -> str:
    """Returns the query that lists these ids, with spaces between.

    One that holds a space is quoted.
    """
    csv.writer(text := io.StringIO(), delimiter=" ", lineterminator="").writerow(items)
    return text.getvalue()


def items_of(text: str) -> list[str]:
    return next(
        csv.reader([re.sub(r"[\t-\r]", " ", text).strip()], delimiter=" ", skipinitialspace=True)
    )


class Judgement(NamedTuple):
    """How well a document answers a query. Only a grade above zero means relevant."""

    query_id: str
    document_id: str
    grade: int = 1


class Changes(NamedTuple):
    """What became of each document given to `Index.add`, by id."""

    added: list[str]
    replaced: list[str]
    unchanged: list[str]


class SyncChanges(NamedTuple):
    """What became of each document in `Index.sync`, by id."""

    added: list[str]
    replaced: list[str]
    removed: list[str]
    unchanged: list[str]
