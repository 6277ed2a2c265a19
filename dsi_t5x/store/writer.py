"""Putting a new build into an index folder, without harm to anything that is there.

A build is written to a folder of its own, and becomes the index when the manifest that names it
replaces the old one, in one rename. Until then the old index stays whole.
"""

import contextlib
import itertools
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock

from dsi_t5x import console
from dsi_t5x.errors import DsiError
from dsi_t5x.store.build_folder import BuildFolder
from dsi_t5x.store.manifest import BUILD_PATTERN, MANIFEST, Manifest, is_manifest, read_manifest

_LOCK = ".dsi-lock"
MARKER = "dsi-inputs.json"


def existing_index(out: Path) -> Manifest | None:
    """The manifest in `out`, if there is one. Refuses a folder that is someone else's."""
    if out.parts and out.parts[0].endswith(":"):
        raise DsiError(f"{out} is in a bucket; write to a local folder, and copy that there")
    if is_manifest(out / MANIFEST):
        return read_manifest(out)
    if out.is_dir():
        others = sorted(p.name for p in out.iterdir() if p.name != _LOCK and not _is_build(p))
        if others:
            raise DsiError(
                f"{out} is not an index folder and holds {console.first_few(others)}; "
                "choose a new or empty folder"
            )
    elif out.exists():
        raise DsiError(f"{out} is a file; choose a new or empty folder")
    return None


@contextlib.contextmanager
def new_build(out: Path, inputs: Mapping[str, str]) -> Iterator[BuildFolder]:
    """Locks `out`, and yields the unfinished build of these `inputs`, or else a new one."""
    out.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(out / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise DsiError(f"another process is writing to {out}; wait for it to finish") from error
    try:
        yield BuildFolder(_folder_for(out, json.dumps(inputs, indent=2)))
    finally:
        lock.release()


def commit(build: BuildFolder, manifest: Manifest) -> None:
    """Makes `build` the index, then deletes the builds before it."""
    out = build.path.parent
    (build.path / MANIFEST).write_text(manifest.to_json(), encoding="utf-8")
    (build.path / MANIFEST).replace(out / MANIFEST)
    for scratch in (build.checkpoints, build.embedding, build.generating):
        shutil.rmtree(scratch, ignore_errors=True)
    for path in list(out.iterdir()):
        if _is_build(path) and path != build.path:
            shutil.rmtree(path)


def _folder_for(out: Path, marker: str) -> Path:
    current = existing_index(out)
    unfinished = [
        p for p in out.iterdir() if _is_build(p) and not (current and p.name == current.build)
    ]
    for path in unfinished:
        if (path / MARKER).read_text(encoding="utf-8") == marker:
            return path
    if unfinished:
        console.note(f"The unfinished run in {out} had other inputs or settings. Starting anew.")
    path = next(p for n in itertools.count(1) if not (p := out / f"build-{n}").exists())
    path.mkdir()
    (path / MARKER).write_text(marker, encoding="utf-8")
    return path


def _is_build(path: Path) -> bool:
    return bool(re.match(BUILD_PATTERN, path.name)) and (path / MARKER).is_file()
