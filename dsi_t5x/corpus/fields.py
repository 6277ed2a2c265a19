"""Raw values into records. `place` says where a value came from, such as "corpus.jsonl:7"."""

import math
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Any

from dsi_t5x.corpus.records import Document, Judgement, Query
from dsi_t5x.errors import DsiError

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
_GENERATED_FIELDS = ("queries", "predicted_queries", "query", "text")


def to_document(place: str, record: object) -> Document:
    fields = _fields(place, record)
    title = to_text(place, "title", fields.get("title"))
    return Document(_id_field(place, fields), to_text(place, "text", fields["text"]), title)


def to_query(place: str, record: object) -> Query:
    fields = _fields(place, record)
    query = Query(_id_field(place, fields), to_text(place, "text", fields["text"]))
    if not query.text.strip():
        raise DsiError(f"{place}: query {query.id!r} is empty; give it text or remove it")
    return query


def to_generated(place: str, record: object) -> tuple[str, list[str]]:
    """A document's id, and the queries of this record that are not empty."""
    fields = _fields(place, record, _GENERATED_FIELDS)
    value = next(fields[name] for name in _GENERATED_FIELDS if name in fields)
    texts = (
        to_text(place, "query", v).strip() for v in (value if isinstance(value, list) else [value])
    )
    return _id_field(place, fields), list(filter(None, texts))


def to_judgement(place: str, query_id: object, document_id: object, grade: Any = 1) -> Judgement:
    try:
        number = float(grade)
    except (TypeError, ValueError):
        number = math.nan
    if not number.is_integer():
        raise DsiError(f"{place}: the grade {grade!r} is not a whole number; use 0, 1, 2, ...")
    return Judgement(to_id(place, query_id), to_id(place, document_id), int(number))


def to_id(place: str, value: object) -> str:
    name = to_text(place, "id", value).strip()
    if not name or _CONTROL_CHARACTER.search(name):
        raise DsiError(f"{place}: the id {name!r} is empty or holds a control character; change it")
    return name


def to_text(place: str, name: str, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, str | numbers.Integral):
        raise DsiError(f"{place}: the {name} is of type {type(value).__name__}; make it a string")
    if _SURROGATE.search(text := str(value)):
        raise DsiError(f"{place}: the {name} is not valid Unicode; save it as UTF-8")
    return text


def _fields(place: str, record: object, wanted: Sequence[str] = ("text",)) -> dict[str, object]:
    if not isinstance(record, Mapping):
        raise DsiError(f'{place}: expected a record like {{"_id": "a", "{wanted[0]}": "..."}}')
    fields = {str(name).strip().lower(): value for name, value in record.items()}
    if fields.keys().isdisjoint(wanted):
        raise DsiError(
            f'{place}: no "{wanted[0]}" among the fields {list(record)}; add or rename one'
        )
    return fields


def _id_field(place: str, fields: Mapping[str, object]) -> str:
    if "_id" not in fields and "id" not in fields:
        raise DsiError(f'{place}: no "_id" or "id" among the fields {list(fields)}; add one')
    return to_id(place, fields.get("_id", fields.get("id")))
