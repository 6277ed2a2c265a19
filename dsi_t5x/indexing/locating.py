"""Where an index's files are now, since the index, its source or both may have moved."""

import dataclasses
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from dsi_t5x.corpus.formats import libraries
from dsi_t5x.corpus.options import ReadOptions
from dsi_t5x.corpus.reader import Source, is_path
from dsi_t5x.errors import DsiError
from dsi_t5x.store.build_folder import fixed_sample
from dsi_t5x.store.manifest import SourceRecord
from dsi_t5x.store.stored_index import StoredIndex


def source_record(source: Source, reading: ReadOptions, index: Path) -> SourceRecord:
    path = None
    if is_path(source):
        path = os.fspath(source) if libraries.is_named(source) else str(Path(source).resolve())
    return SourceRecord(path=path, index=str(index.resolve()) if path else None, reading=reading)


def places_of(stored: StoredIndex, recorded: str) -> list[Path]:
    """Where a recorded path may be: as far from the index as it was then, or just where it was."""
    if (record := stored.source) is None or record.index is None:
        return [Path(recorded)]
    beside = Path(stored.location).resolve() / os.path.relpath(recorded, record.index)
    return list(dict.fromkeys([Path(os.path.normpath(beside)), Path(recorded)]))


def text_root(stored: StoredIndex, near: Source | None = None) -> str | None:
    """The folder that ids are paths in: one that was recorded, or else one above `near`."""
    if (recorded := stored.manifest.text_root) is None:
        return None
    names, places = fixed_sample(list(stored.table.rows), 64), places_of(stored, recorded)
    if is_path(near) and not any(place.is_dir() for place in places):
        return _holding([Path(near).resolve(), *Path(near).resolve().parents], names) or recorded
    return _holding(places, names) or str(next(filter(Path.is_dir, places), recorded))


def recorded_source(stored: StoredIndex) -> str:
    """What `sync` reads if it is given no source."""
    record, root = stored.source, text_root(stored)
    if record is None or record.path is None:
        raise DsiError(f"{stored.location} records no source; give the source to sync with")
    if libraries.is_named(record.path):
        return record.path
    if root and record.path == stored.manifest.text_root:
        return root
    return str(next(filter(Path.exists, places_of(stored, record.path)), record.path))


def record_now(stored: StoredIndex, root: str | None) -> SourceRecord | None:
    """The record of the source, with its paths as they are now. `root` is the text root."""
    if (record := stored.source) is None:
        return None
    path = record.path and recorded_source(stored)
    index = str(Path(stored.location).resolve()) if path or root else None
    return dataclasses.replace(record, path=path, index=index)


def _holding(folders: Iterable[Path], names: Collection[str]) -> str | None:
    """The first folder that has a fair share of these files."""
    paths = [name.rpartition("#")[0] or name for name in names]  # A row is named after its file.
    counts = {f: sum(os.path.exists(f / path) for path in paths) for f in folders}
    # In a copy of a project, files may have changed that are still there in the original.
    return next((str(f) for f, n in counts.items() if n and 4 * n >= max(counts.values())), None)
