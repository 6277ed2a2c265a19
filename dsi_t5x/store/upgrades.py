"""What earlier releases stored, as today's records. No other file knows their formats."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import pydantic

from dsi_t5x.app.store.edits import NUMBERED, Edits
from dsi_t5x.records import Document
from dsi_t5x.settings import Settings, by_name

_TEXT_FILES = (".txt", ".text", ".md", ".markdown", ".rst")
"""The only kinds that version 1 read from a folder. It recorded nothing else of its source."""
MODEL_FILES, FIELDS = "the files of a model's folder", "other columns"
"""Among a build's inputs, since version 2."""


def _settings(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    upgraded = stored | {"pag": {"background": 0} | stored.get("pag", {})}
    if stored.get("fast", {}).get("enabled") and not stored.get("architecture", {}).get("name"):
        upgraded["architecture"] = {"name": "fast"}
    return upgraded


StoredSettings = Annotated[Settings, pydantic.BeforeValidator(_settings)]


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """With the names of the settings and inputs that the release which wrote it lacked."""
    recorded = {*stored["inputs"], *by_name(stored["settings"])}
    unrecorded = [n for n in (*Settings().by_name(), MODEL_FILES, FIELDS) if n not in recorded]
    passages = stored.get("passages") or stored["documents"]
    return stored | {
        "passages": passages,
        "unrecorded": [*stored.get("unrecorded", ()), *unrecorded],
    }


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
