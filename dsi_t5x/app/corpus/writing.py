"""Records as BEIR's files, and users' output files."""

import contextlib
import csv
import itertools
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, Judgement, Query


def write_records(path: Path, records: Iterable[Document | Query | Judgement]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for record in records:
            named = zip(record._fields[:3], record, strict=False)
            fields = {"_id" if name == "id" else name: value for name, value in named}
            print(json.dumps(fields, ensure_ascii=False), file=file)


def write_judgements(path: Path, judgements: Iterable[Judgement]) -> None:
    rows = (map(str, judgement) for judgement in judgements)
    write_table(path, itertools.chain([("query-id", "corpus-id", "score")], rows))


def write_table(path: Path, rows: Iterable[Iterable[object]], delimiter: str = "\t") -> None:
    """Writes rows, the header among them."""
    with replacing(path) as file:
        csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows)


def require_writable(path: Path) -> None:
    """Call it before the slow work whose result goes to `path`."""
    is_open = os.access(path if path.exists() and not path.is_file() else path.parent, os.W_OK)
    if path.is_dir() or not path.parent.is_dir() or not (is_open or path.is_symlink()):
        raise DsiError(f"{path} cannot be written; name a file in a folder that you can write to")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A file that takes the place of `path` once it is whole. Pipes and links are written to."""
    require_writable(path)
    is_direct = path.is_symlink() or (path.exists() and not path.is_file())
    partial = path if is_direct else path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="") as file:
            yield file
        if not is_direct:
            partial.replace(path)
    finally:
        if not is_direct:
            partial.unlink(missing_ok=True)
