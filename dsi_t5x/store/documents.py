"""The documents of a data folder, as JSON Lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dsi_t5x.records import Document, SourceFile
from dsi_t5x.store.integrity import parsing


def read_documents(path: Path) -> Iterator[Document]:
    with parsing(path), path.open("rb") as file:
        yield from (as_document(json.loads(line)) for line in file)


def as_document(record: dict[str, Any]) -> Document:
    core, file = (record["_id"], record["text"], record["title"]), record.get("file")
    if not all(type(value) is str for value in core):
        raise TypeError("not a string")
    return Document(*core, dict(record.get("fields", {})), file and SourceFile(*file))
