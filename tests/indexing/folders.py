"""Writing sources, and looking into index folders."""

import json
import zlib

from dsi_t5x.app.store.stored_index import StoredIndex
from tests.dummies import TOPICS

NOTES = {f"{'ab'[i % 2]}/{name}.md": text for i, (name, text) in enumerate(TOPICS.items())}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def held(folder):
    stored = StoredIndex.open(str(folder))
    return {document.id: document for document in stored.files.read_documents(stored.table)}


def texts(folder):
    return {name: document.text for name, document in held(folder).items()}


def docids(folder):
    table = StoredIndex.open(str(folder)).table
    return {name: table.docid(row) for name, row in table.rows.items()}


def files_with(word, folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.name for path in found if word.encode() in path.read_bytes().lower()}


def as_version_2(folder):
    """That version recorded no edits."""
    content = json.loads((path := folder / "manifest.json").read_text()) | {"version": 2}
    (folder / content["build"] / "edits.json").unlink(missing_ok=True)
    del content["crc32"]
    content["files"].pop("edits.json", None)
    crc = zlib.crc32(json.dumps(content, sort_keys=True).encode())
    path.write_text(json.dumps(content | {"crc32": crc}))
