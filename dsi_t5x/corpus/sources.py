"""Documents, queries and judgements from wherever the user holds them: on disk or in memory."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard, TypeVar

from dsi_t5x.corpus import fields
from dsi_t5x.corpus.delimited import read_table
from dsi_t5x.corpus.lines import read_json_lines
from dsi_t5x.corpus.records import Document, Judgement, Query
from dsi_t5x.corpus.text_folder import is_text_file, read_text_file, read_text_folder
from dsi_t5x.errors import DsiError

PathLike = str | os.PathLike[str]
Source = PathLike | Iterable[Any]
Record = TypeVar("Record", Document, Query)

_QRELS_COLUMNS = {
    "query-id": {"queryid", "qid"},
    "corpus-id": {"corpusid", "docid", "documentid", "docno", "pid"},
    "score": {"score", "grade", "relevance", "rel", "label"},
}


class Corpus(NamedTuple):
    documents: list[Document]
    places: dict[str, str]
    """Where each id was read, for messages."""
    text_root: str | None = None
    """The folder that the ids of text files are relative to."""


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


def is_beir(source: object) -> TypeGuard[PathLike]:
    return is_path(source) and Path(source, "corpus.jsonl").exists()


def read_corpus(source: Source, text_root: str | None = None, first_number: int = 0) -> Corpus:
    """Reads a BEIR folder, text files, a JSON Lines file or documents in memory.

    Text files are named from `text_root`, by default their folder, and bare texts are numbered
    from `first_number`.
    """
    places: dict[str, str] = {}
    documents, text_root = _documents(source, places, text_root, first_number)
    return Corpus(list(documents), places, text_root)


def stream_corpus(source: PathLike) -> tuple[dict[str, str], Callable[[], Iterator[Document]]]:
    """Checks a corpus without holding its text. Returns its places, and a way to read it again."""
    places: dict[str, str] = {}
    collections.deque(_documents(source, places)[0], maxlen=0)
    return places, lambda: _documents(source, {})[0]


def _documents(
    source: Source, places: dict[str, str], text_root: str | None = None, first_number: int = 0
) -> tuple[Iterator[Document], str | None]:
    if is_beir(source):
        source = Path(source, "corpus.jsonl")
    items: Iterable[tuple[str, object]] = _items(source, "documents", first_number)
    if is_path(source) and (path := Path(source)).is_dir():
        text_root = text_root or str(path.resolve())
        items = read_text_folder(path, Path(text_root))
    elif is_path(source) and is_text_file(path):
        text_root = text_root or str(path.parent.resolve())
        items = [read_text_file(path, Path(text_root))]
    return _distinct(items, fields.to_document, _name(source, "documents"), places), text_root


def read_queries(source: Source) -> list[Query]:
    """Reads a JSON Lines file, or queries in memory."""
    return list(_distinct(_items(source, "queries"), fields.to_query, _name(source, "queries"), {}))


def read_judgements(source: Source) -> list[Judgement]:
    """Reads a qrels table, or judgements in memory. One that is merely repeated counts once."""
    judgements: dict[tuple[str, str], tuple[Judgement, str]] = {}
    for place, cells in _judgement_rows(source):
        new = fields.to_judgement(place, *cells)
        old, old_place = judgements.setdefault((new.query_id, new.document_id), (new, place))
        if old != new:
            raise DsiError(
                f"{place}: query {new.query_id!r} and document {new.document_id!r} have grade "
                f"{new.grade} here and {old.grade} at {old_place}; keep one"
            )
    return [judgement for judgement, _ in judgements.values()]


def _name(source: Source, in_memory: str) -> str:
    return os.fspath(source) if is_path(source) else in_memory


def _items(source: Any, name: str, first_number: int = 0) -> Iterator[tuple[str, object]]:
    """Each record's place and fields. In memory, a bare text takes its position or key as id."""
    if is_path(source):
        yield from read_json_lines(Path(source))
        return
    for key, item in source.items() if isinstance(source, Mapping) else enumerate(source):
        if isinstance(item, str):
            item = {"id": key if isinstance(source, Mapping) else first_number + key, "text": item}
        elif isinstance(item, tuple):
            names = getattr(item, "_fields", Document._fields)
            item = dict(zip(names, item, strict=False))
        elif isinstance(item, Mapping) and isinstance(source, Mapping):
            item = {**item, "_id": key}
        yield f"{name}[{key!r}]", item


def _distinct(
    items: Iterable[tuple[str, object]],
    convert: Callable[[str, object], Record],
    name: str,
    places: dict[str, str],
) -> Iterator[Record]:
    """Yields the records, and notes the place of each id in `places`."""
    for place, item in items:
        record = convert(place, item)
        if record.id in places:
            raise DsiError(
                f"{place}: the id {record.id!r} is already used at {places[record.id]}; "
                "give each record an id of its own"
            )
        places[record.id] = place
        yield record
    if not places:
        raise DsiError(f"{name} is empty; give at least one record")


def _judgement_rows(source: Any) -> Iterator[tuple[str, Sequence[Any]]]:
    if is_path(source):
        yield from read_table(Path(source), _QRELS_COLUMNS)
    elif isinstance(source, Mapping):
        for query_id, grades in source.items():
            place = f"qrels[{query_id!r}]"
            if not isinstance(grades, Mapping):
                raise DsiError(f"{place}: expected a dict from document id to grade")
            yield from ((place, (query_id, *pair)) for pair in grades.items())
    else:
        for position, row in enumerate(source):
            if not isinstance(row, tuple | list) or len(row) not in (2, 3):
                raise DsiError(f"qrels[{position}]: expected (query id, document id, grade)")
            yield f"qrels[{position}]", row
