"""An index's documents, mapped into memory. Only those that a search returns are parsed."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.records import Document
from dsi_t5x.store.build_files import CORPUS, OFFSETS
from dsi_t5x.store.documents import as_document
from dsi_t5x.store.integrity import parsing


def write_documents(build: Path, documents: Iterable[Document], table: DocidTable) -> None:
    """Writes a line for each document, and where each row of the table starts among the lines.

    The line goes with a document's first row. Its other rows, and retired ones, take no bytes.
    """
    sizes = np.zeros(len(table.ids) + 1, np.int64)
    with (build / CORPUS).open("wb") as file:
        for document in documents:
            name, text, title = document.core
            row, *others = table.rows_of(name)
            record: dict[str, object] = {"_id": name, "text": text, "title": title}
            record["docid"] = table.docid(row)
            if others:
                record["other_docids"] = [table.docid(other) for other in others]
            record |= {key: v for key in ("fields", "file") if (v := getattr(document, key))}
            sizes[row + 1] = file.write(f"{json.dumps(record, ensure_ascii=False)}\n".encode())
    np.save(build / OFFSETS, np.cumsum(sizes))


class MappedDocuments:
    """They stay readable after a newer build has replaced the files."""

    def __init__(self, build: Path) -> None:
        self._names = f"{build / CORPUS} or {OFFSETS}"
        with parsing(self._names):
            self._bytes = np.asarray(np.memmap(build / CORPUS, np.uint8, "r"))
            self._offsets = np.asarray(np.lib.format.open_memmap(build / OFFSETS, "r"))
            if self._offsets.dtype != np.int64 or self._offsets[-1] != len(self._bytes):
                raise ValueError("their sizes differ")

    @property
    def first_rows(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self._offsets))

    def empty_rows(self) -> list[int]:
        """The first rows of the documents with no text and no title. Few others are parsed."""
        places = [found.start() for found in re.finditer(b'"text": "", ', self._bytes.data)]
        rows = np.unique(np.searchsorted(self._offsets, places, "right") - 1).tolist()
        return [row for row in rows if not self[row][0].content]

    def __iter__(self) -> Iterator[tuple[int, Document]]:
        """Each document, with its first row."""
        return ((row, self[row][0]) for row in self.first_rows.tolist())

    def __getitem__(self, row: int) -> tuple[Document, str]:
        """The document in a row of the docid table, and its docid."""
        with parsing(self._names):
            first = int(np.searchsorted(self._offsets, self._offsets[row + 1])) - 1
            start, end = self._offsets[first : first + 2]
            record = json.loads(self._bytes[start:end].tobytes())
            docids = [record["docid"], *record.get("other_docids", ())]
            return as_document(record), str(docids[row - first])
