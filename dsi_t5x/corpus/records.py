"""The three kinds of record that all input becomes, and the account of a change to them."""

from typing import NamedTuple

Row = tuple[str, object]
"""What a reader yields: a place for messages, such as "corpus.jsonl:7", and what stands there."""


class Document(NamedTuple):
    """Something to be found. `id` is the user's own name for it."""

    id: str
    text: str
    title: str = ""

    @property
    def content(self) -> str:
        """What models and baselines read: the title, then the text."""
        return f"{self.title} {self.text}".strip()


class Query(NamedTuple):
    """Something to search for."""

    id: str
    text: str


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
