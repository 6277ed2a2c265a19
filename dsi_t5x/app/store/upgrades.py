"""What earlier releases did not record of an index's source and of its edits."""

from collections.abc import Collection
from pathlib import Path

from dsi_t5x.app.store.edits import NUMBERED, Edits
from dsi_t5x.records import Document

_TEXT_FILES = (".txt", ".text", ".md", ".markdown", ".rst")
"""The only kinds that version 1 read from a folder. It recorded nothing else of its source."""


def source(ids: Collection[str], root: str | None) -> str | None:
    """That of an index of version 1, if it was read from its text root alone."""
    return root if all(n.lower().endswith(_TEXT_FILES) and n[:3] != "../" for n in ids) else None


def edits(documents: Collection[Document], source: str | None, root: str | None) -> Edits:
    """Before version 3 none were recorded, but some ids cannot have come from the source."""
    files = {d.id for d in documents if d.file or d.id.lower().endswith(_TEXT_FILES)}
    ids = {document.id for document in documents if root}
    added = {name for name in ids if name.startswith("../")}
    if source != root:
        rows = {name for name in ids if "#" in name and NUMBERED.fullmatch(name)}
        added |= {name for name in rows if not name.startswith(f"{Path(source or '').name}#")}
        added |= {document.id for document in documents if document.file}
    elif files - added:
        added |= ids - files
    return Edits(dict.fromkeys(sorted(added), ""))
