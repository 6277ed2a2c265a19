"""Raw values into records. `place` says where a value came from, such as "corpus.jsonl:7"."""

import math
import numbers
import re
from collections.abc import Mapping
from typing import Any

from dsi_t5x import limits
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, Judgement, Query

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_IN_BRACKETS = re.compile(r"\s*(?:\[[^][]*\]|\([^()]*\))\s*")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_PARTS = {mark: re.compile(rf"{_QUOTED.pattern}|[^\s{mark}][^{mark}]*") for mark in "\t,;| "}
_MAX_GRADE = 2**31 - 1


def to_document(place: str, name: object, text: object, title: object = None) -> Document:
    """A text may be a list of its paragraphs."""
    if isinstance(text, list) and all(type(part) is str for part in text):
        text = "\n".join(text)
    return Document(
        to_id(place, name), to_text(place, "text", text), to_text(place, "title", title)
    )


def to_query(place: str, name: object, text: object) -> Query:
    query = Query(to_id(place, name), to_text(place, "query", text, limits.QUERY_CHARACTERS))
    if not query.text:
        raise DsiError(f"{place}: the query is empty; give it some text")
    return query


def to_number(value: Any) -> float:
    """With a decimal point or a decimal comma. Anything else is NaN."""
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def is_list(value: object) -> bool:
    """Whether it is a list, or one that was saved in a cell, as `[4, 8]` or `(4, 8)`."""
    return isinstance(value, list) or bool(_IN_BRACKETS.fullmatch(str(value)))


def to_list(value: object) -> list[Any]:
    """The parts of a list, or of a cell such as `['a', 'b']`, `a|b` or `a b`."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [] if is_missing(value) else [value]
    text = value.strip()[1:-1] if is_list(value) else value
    parts = _PARTS[next((mark for mark in _PARTS if mark in _QUOTED.sub("", text)), " ")]
    found = (part.strip() for part in parts.findall(text))
    return [part[1:-1] if _QUOTED.fullmatch(part) else part for part in found]


def to_judgement(place: str, query_id: object, document_id: object, grade: Any = 1) -> Judgement:
    if not (number := to_number(grade)).is_integer() or abs(number) > _MAX_GRADE:
        raise DsiError(f"{place}: the grade {grade!r:.40} is not a whole number; use 0, 1, 2, ...")
    return Judgement(to_id(place, query_id), to_id(place, document_id), int(number))


def to_id(place: str, value: object) -> str:
    name = to_text(place, "id", value, limits.ID_CHARACTERS)
    if not name or _CONTROL_CHARACTER.search(name):
        raise DsiError(f"{place}: the id {name!r} is empty or holds a control character; change it")
    return name


def to_text(place: str, name: str, value: object, limit: int = limits.DOCUMENT_CHARACTERS) -> str:
    """A string or a whole number as text, without white space around it."""
    if is_missing(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, str | numbers.Integral):
        raise DsiError(f"{place}: the {name} is of type {type(value).__name__}; make it a string")
    if len(text := str(value)) > limit:
        raise DsiError(f"{place}: the {name} is over the limit of {limit:,} characters; shorten it")
    if not is_unicode(text):
        raise DsiError(f"{place}: the {name} is not valid Unicode; save it as UTF-8")
    return text.strip()


def is_missing(value: object) -> bool:
    """None, or one of the ways in which pandas marks an empty cell."""
    is_nan = isinstance(value, float) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


class WrittenNumber(str):
    """A number in JSON, as it was written."""


def to_fields(place: str, record: Mapping[str, object]) -> dict[str, Any]:
    """A row's other columns as JSON values, without those that are empty or have no name."""

    def plain(value: Any) -> Any:
        if isinstance(value, WrittenNumber):
            number = float(value)
            is_whole = value.lstrip("-").isdecimal()
            return str(value) if math.isinf(number) else int(value) if is_whole else number
        if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
            value = value.tolist()
        if isinstance(value, Mapping):
            return {plain(str(name)): plain(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if is_missing(value) or isinstance(value, bytes):
            return None
        is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        return value if is_number else to_text(place, "field", str(value))

    return {name: v for name, v in plain(record).items() if name and v not in (None, "", [], {})}


def is_unicode(text: str) -> bool:
    return text.isascii() or not _SURROGATE.search(text)
