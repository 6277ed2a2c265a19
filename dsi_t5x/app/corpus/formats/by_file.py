"""Chooses the reader of a file of records."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dsi_t5x.app.corpus import files
from dsi_t5x.app.corpus.columns import JUDGEMENTS, SCORES, Layout
from dsi_t5x.app.corpus.formats import json_files, libraries, question_sets, tables, trec
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Row

_BY_SUFFIX = {".parquet": "parquet", ".json": "json"} | dict.fromkeys(json_files.LINES, "jsonl")
SUFFIXES = (*tables.SUFFIXES, *_BY_SUFFIX)
_JSON = re.compile(r'\{\s*["}]|\{\'|\[\s*(?:["{[]|\]\s*$|\d+\s*,)')
_OTHER_MARKUP = re.compile(r"<\?xml|<([\w:-]+)[^<>\n]*>\s*<|\.I +\d+\s*\n\.[A-Z]\s")


def read_file(path: Path, layout: Layout) -> Iterator[Row]:
    """The user's word decides the format, or else a known suffix, or else how the file begins."""
    kind = layout.format or _BY_SUFFIX.get(files.suffix(path))
    if not kind and files.suffix(path) not in tables.SUFFIXES:
        opening = files.opening(path, layout)
        kind = "json" if _JSON.match(opening) else "trec" if trec.is_trec(opening) else None
        if not kind and _OTHER_MARKUP.match(opening):
            raise DsiError(
                f"{path} is in markup that is not TREC's, such as other XML or SMART's; save it as "
                f"JSON Lines or a table, or give {layout.flag('format', 'lines')}"
            )
    if kind == "parquet":
        return libraries.read_parquet(path)
    if kind == "trec":
        return trec.read_trec(path, layout)
    if kind in ("json", "jsonl") and files.opening(path, layout).startswith("{'"):
        return json_files.read_python_lines(path, layout)
    if kind == "jsonl":
        return _unwrapped(json_files.read_json_lines(path, layout), layout, may_be_keyed=False)
    if kind in ("json", "mapping"):
        is_object = files.opening(path, layout).startswith("{")
        may_be_keyed = is_object and layout.format != "json"
        return _unwrapped(json_files.read_json(path, layout), layout, may_be_keyed)
    if kind == "text":
        raise DsiError(f"the format text is for documents; for {layout.kind}, give lines")
    return tables.read_table(path, layout)


def object_rows(place: str, value: Mapping[Any, Any], layout: Layout) -> Iterator[Row]:
    """A lone object is one record, or a mapping from ids to texts, to records or to grades."""
    names = list(map(str, value))
    roles = layout.roles_among(names)
    if roles.issuperset(layout.needed) and layout.format != "mapping":
        if len(roles) > 1 or len(names) == 1 or layout.named or layout.format:
            yield place, value
            return
        if not all(isinstance(item, Mapping) for item in value.values()):
            raise DsiError(
                f"{place} may be one record, or map ids to texts; give "
                f"{layout.flag('format', 'json')} or {layout.flag('format', 'mapping')}"
            )
    id_role = next(iter(layout.usual))
    for key, item in value.items():
        here = f"{place}[{key!r}]"
        if layout.kind in (JUDGEMENTS.kind, SCORES.kind):
            if not isinstance(item, Mapping):
                raise DsiError(f"{here}: expected a dict from document id to grade")
            yield from ((here, (key, *pair)) for pair in item.items())
        elif isinstance(item, Mapping):
            own = [n for n in item if str(n).lower() in ("id", "_id") and str(item[n]) != str(key)]
            if own and id_role not in layout.named:
                raise DsiError(
                    f"{here}: the id may be that key, or the field {own[0]!r}; give "
                    f"--column {id_role}=key or --column {id_role}={own[0]}"
                )
            name = "key" if layout.named.get(id_role) == "key" else "_id"
            yield here, {name: key, **item} if id_role in layout.named else {**item, name: key}
        else:
            yield here, (key, item)


def _unwrapped(rows: Iterator[Row], layout: Layout, may_be_keyed: bool) -> Iterator[Row]:
    """A file's one object may also be a wrapper around a list of records."""
    first = list(itertools.islice(rows, 2))
    if len(first) == 1 and isinstance(value := first[0][1], dict):
        place = first[0][0].rpartition(":")[0]
        lists = [name for name, items in value.items() if isinstance(items, list) and items]
        lists = [name for name in lists if isinstance(value[name][0], dict)]
        is_record = layout.roles_among(list(value)).issuperset(layout.needed)
        if question_sets.unpack(place, value) is None:
            if len(lists) == 1 and not is_record:
                items = enumerate(value[lists[0]])
                return ((f"{place}, {lists[0]}[{i}]", item) for i, item in items)
            if may_be_keyed:
                found = object_rows(place, value, layout)
                return ((first[0][0] if item is value else at, item) for at, item in found)
    return itertools.chain(first, rows)
