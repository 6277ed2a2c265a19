"""What earlier releases stored, as today's records. No other file knows their formats."""

from collections.abc import Collection
from typing import Annotated, Any

import pydantic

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


def is_folder_of_texts(ids: Collection[str]) -> bool:
    """Whether an index of version 1 was read from its text root alone."""
    return all(name.lower().endswith(_TEXT_FILES) and not name.startswith("../") for name in ids)


def added_by_hand(documents: Collection[Document], from_folder: bool) -> list[str]:
    """Before version 3 that was not recorded, but a folder gives only files, and only its own."""
    is_file = lambda d: bool(d.file) or d.id.lower().endswith(_TEXT_FILES)
    is_own = lambda d: is_file(d) and not d.id.startswith("../")
    if from_folder and any(map(is_own, documents)):
        return [d.id for d in documents if not is_own(d)]
    return [d.id for d in documents if d.file or d.id.startswith("../")]
