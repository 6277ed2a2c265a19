"""Where an index's files are now, since the index, its source or both may have moved."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from dsi_t5x.app.corpus.formats import libraries
from dsi_t5x.app.corpus.reader import Source, is_path
from dsi_t5x.app.corpus.sources import Known
from dsi_t5x.app.store.build_folder import fixed_sample
from dsi_t5x.app.store.stored_index import StoredIndex


def source_path(source: Source) -> str | None:
    """What an index remembers: an absolute path, a data set's name, or nothing."""
    if not is_path(source):
        return None
    return os.fspath(source) if libraries.is_named(source) else str(Path(source).resolve())


def text_root(stored: StoredIndex, near: Source | None = None) -> str | None:
    """The folder that ids are paths in: one that was recorded, or else one above `near`."""
    if (recorded := stored.manifest.text_root) is None:
        return None
    names, places = fixed_sample(list(stored.table.rows), 64), _places(stored, recorded)
    if is_path(near) and not any(place.is_dir() for place in places):
        return _holding([Path(near).resolve(), *Path(near).resolve().parents], names) or recorded
    return _holding(places, names) or str(next(filter(Path.is_dir, places), recorded))


def recorded_source(stored: StoredIndex, root: str | None) -> str | None:
    """What `sync` reads if it is given no source. `root` is the text root as it is now."""
    if (path := stored.source.path) is None or libraries.is_named(path):
        return path
    if path == stored.manifest.text_root:
        return root
    return str(next(filter(Path.exists, _places(stored, path)), path))


def gone_files(documents: Known, folder: str | None) -> list[str]:
    """Those that were files in this folder, and are not there now."""
    inside = (n for n, d in documents.items() if folder and d.file and not n.startswith("../"))
    return [n for n in inside if not any(os.path.lexists(f"{folder}/{n}{e}") for e in ("", ".gz"))]


def _places(stored: StoredIndex, recorded: str) -> list[Path]:
    """Where a recorded path may be: as far from the index as it was then, or just where it was."""
    here = Path(stored.location).resolve()
    beside = here / os.path.relpath(recorded, stored.source.index or here)
    return [Path(os.path.normpath(beside)), Path(recorded)]


def _holding(folders: Iterable[Path], names: Collection[str]) -> str | None:
    """The first folder that has a fair share of these files."""
    paths = [name.rpartition("#")[0] or name for name in names]  # A row is named after its file.
    counts = {f: sum(os.path.exists(f / path) for path in paths) for f in folders}
    # In a copy of a project, files may have changed that are still there in the original.
    return next((str(f) for f, n in counts.items() if n and 4 * n >= max(counts.values())), None)
