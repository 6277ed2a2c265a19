"""Putting a new build into an index folder, without harm to anything that is there.

A build is written to a folder of its own, and becomes the index when the manifest that names it
replaces the old one, in one rename. Until then the old index stays whole. Builds are made and
deleted under a scratch name, so that a kill never leaves one without its marker.
"""

import contextlib
import dataclasses
import errno
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import filelock

from dsi_t5x import console
from dsi_t5x.app.store.build_folder import RECORDS, BuildFolder
from dsi_t5x.errors import DsiError
from dsi_t5x.store import integrity
from dsi_t5x.store.build_files import CACHE
from dsi_t5x.store.manifest import (
    BUILD_PATTERN,
    DOCUMENTS,
    MANIFEST,
    Manifest,
    is_manifest,
    read_manifest,
)
from dsi_t5x.store.upgrades import FIELDS

MARKER = "dsi-inputs.json"
_LOCK = ".dsi-lock"
_SCRATCH = ".dsi-scratch"
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


def existing_index(out: Path, overwrite: bool = False) -> Manifest | None:
    """The manifest in `out`, if there is one. Refuses a folder that is someone else's.

    With `overwrite`, a manifest of ours that cannot be read counts as none.
    """
    if out.parts and out.parts[0].endswith(":"):
        raise DsiError(f"{out} is in a bucket; write to a local folder, and copy that there")
    if not out.is_dir():
        if out.exists():
            raise DsiError(f"{out} is a file; choose a new or empty folder")
        return None
    if is_manifest(out / MANIFEST) or ((out / MANIFEST).exists() and _builds(out)):
        try:
            return read_manifest(out)
        except DsiError:
            if not overwrite:
                raise
            return None
    ours = {_LOCK, _SCRATCH, *(path.name for path in _builds(out))}
    if others := sorted({path.name for path in out.iterdir()} - ours):
        raise DsiError(
            f"{out} is not an index folder and holds {console.first_few(others)}; "
            "choose a new or empty folder"
        )
    return None


@contextlib.contextmanager
def new_build(out: Path, inputs: Mapping[str, str]) -> Iterator[BuildFolder]:
    """Locks `out`, and yields the unfinished build of these `inputs`, or else a new one."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(out):
            yield BuildFolder(_folder_for(out, json.dumps(inputs, indent=2)))
    except Exception as error:
        # TensorFlow, Orbax and safetensors each have an error of their own, with the system's text.
        if cause := next((text for text in _NO_ROOM if text in str(error)), None):
            raise DsiError(
                f"{out}: {cause}; any index there is as it was, so make room and run the same "
                "command, which resumes"
            ) from error
        raise


def commit(build: BuildFolder, manifest: Manifest) -> None:
    """Makes `build` the index, then deletes the builds before it."""
    out, staged = build.path.parent, build.path / MANIFEST
    unchecked = (MANIFEST, MARKER, *RECORDS)
    files = sorted(p for p in build.path.iterdir() if p.is_file() and p.name not in unchecked)
    checksums = {path.name: integrity.checksum(path) for path in files if path.name[0] != "."}
    staged.write_text(dataclasses.replace(manifest, files=checksums).to_json(), encoding="utf-8")
    _flush([*files, staged, build.path])
    old = existing_index(out, overwrite=True)
    if old and old.inputs.get(DOCUMENTS) != manifest.inputs.get(DOCUMENTS):
        for task in (out / CACHE).glob("dsi_*"):  # Those hold the tokens of the old text.
            shutil.rmtree(task, ignore_errors=True)
    staged.replace(out / MANIFEST)
    _flush([out])
    for path in (*unfinished(out, manifest), *filter(Path.exists, build.work)):
        _delete(path, out)


def require_vacant(out: Path, overwrite: bool) -> None:
    if existing_index(out, overwrite) and not overwrite:
        raise DsiError(f"{out} already holds an index; choose another folder, or use --overwrite")


def unfinished(out: Path, manifest: Manifest) -> list[Path]:
    """The builds beside the index's own. A command is writing them, or was cut short."""
    return [path for path in (*_builds(out), *out.glob(_SCRATCH)) if path.name != manifest.build]


def tidy(out: Path) -> None:
    """Deletes what a killed command left, which may hold text that the index does not."""
    if _leftovers(out, read_manifest(out)):
        with _locked(out):
            for path in _leftovers(out, read_manifest(out)):
                _delete(path, out)
                console.note(f"Deleted {path}, which a command had left unfinished.")


def _leftovers(out: Path, now: Manifest) -> list[Path]:
    """A later run on the index's own documents is not among them, so that it can resume."""

    def resumes(path: Path) -> bool:
        is_later = path.name != _SCRATCH and _number(path) > _number(out / now.build)
        own = (now.inputs.get(name, "") for name in (DOCUMENTS, FIELDS))
        return is_later and all(digest.encode() in (path / MARKER).read_bytes() for digest in own)

    work = filter(Path.exists, BuildFolder(out / now.build).work)
    return [*itertools.filterfalse(resumes, unfinished(out, now)), *work]


@contextlib.contextmanager
def _locked(out: Path) -> Iterator[None]:
    integrity.require_plain([out / _LOCK, out / _SCRATCH])
    try:
        held = filelock.FileLock(out / _LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise DsiError(f"another process is writing to {out}; wait for it to finish") from error
    with held:
        shutil.rmtree(out / _SCRATCH, ignore_errors=True)
        yield


def _folder_for(out: Path, marker: str) -> Path:
    current = existing_index(out, overwrite=True)
    # Only a marked build is ever deleted, and the current one may hold text that is being removed.
    last = current and out / current.build
    if last and last.is_dir() and not (last.is_symlink() or os.path.lexists(last / MARKER)):
        (last / MARKER).write_text("{}", encoding="utf-8")
    others = [path for path in _builds(out) if not (current and path.name == current.build)]
    integrity.require_plain(others)
    for path in others:
        if (path / MARKER).read_bytes() == marker.encode():
            return path
    if others:
        console.note(f"The unfinished run in {out} had other inputs or settings. Starting anew.")
    numbers = itertools.count(max(map(_number, _builds(out)), default=0) + 1)
    path = next(p for n in numbers if not os.path.lexists(p := out / f"build-{n}"))
    for other in others:
        _delete(other, out)
    (scratch := out / _SCRATCH).mkdir()
    (scratch / MARKER).write_text(marker, encoding="utf-8")
    return scratch.rename(path)


def _delete(path: Path, out: Path) -> None:
    shutil.rmtree(path.rename(out / _SCRATCH))


def _builds(out: Path) -> list[Path]:
    named = (path for path in out.iterdir() if re.match(BUILD_PATTERN, path.name))
    return [path for path in named if not path.is_symlink() and (path / MARKER).is_file()]


def _number(build: Path) -> int:
    return int(build.name.removeprefix("build-"))


def _flush(paths: Iterable[Path]) -> None:
    """Waits until these files and folders would outlast a power cut."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
