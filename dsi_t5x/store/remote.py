"""Folders in buckets, such as `gs://`. They are worked on in a local copy, through TensorFlow.

`etils.epath` cannot take its place. It reads TensorFlow's other schemes, such as `file://` and
`ram://`, as local names, and it neither copies a folder nor writes a file whole or not at all.
"""

import contextlib
import functools
import glob as local_glob
import io
import os
import posixpath
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from dsi_t5x.errors import DsiError

PARTIAL = ".partial"
_REMEDY = "check the path and your access to it"
# The same calls as `tf.io.gfile` has, without the seconds that importing TensorFlow takes.
_LOCAL = SimpleNamespace(
    exists=os.path.exists,
    glob=functools.partial(local_glob.glob, include_hidden=True),
    GFile=open,
    makedirs=functools.partial(os.makedirs, exist_ok=True),
    rename=lambda old, new, overwrite: Path(old).replace(new),
    rmtree=lambda path: shutil.rmtree(path) if Path(path).is_dir() else Path(path).unlink(),
)
_KEPT: list[tempfile.TemporaryDirectory[str]] = []


def is_remote(location: str | os.PathLike[str]) -> bool:
    return "://" in os.fspath(location)


def absolute(location: str) -> str:
    return location if is_remote(location) else str(Path(location).resolve())


def join(location: str, *names: str) -> str:
    return posixpath.join(location, *names)


def exists(location: str) -> bool:
    with _files(location) as files:
        return files.exists(location)


def glob(pattern: str) -> list[str]:
    with _files(pattern) as files:
        return sorted(files.glob(pattern))


def read_text(location: str) -> str:
    return read_bytes(location).decode()


def read_bytes(location: str, start: int = 0, size: int = -1) -> bytes:
    with opened(location, "rb") as file:
        file.seek(start)
        return file.read(size)


def read_array(location: str) -> np.ndarray:
    return np.load(io.BytesIO(read_bytes(location)))


def write_array(location: str, array: np.ndarray) -> None:
    np.save(buffer := io.BytesIO(), array)
    write_bytes(location, buffer.getvalue())


def write_text(location: str, text: str) -> None:
    write_bytes(location, text.encode())


def write_bytes(location: str, content: bytes) -> None:
    with replacing(location) as partial, opened(partial, "wb") as file:
        file.write(content)


@contextlib.contextmanager
def opened(location: str, mode: str) -> Iterator[Any]:
    with _files(location) as files, files.GFile(location, mode) as file:
        yield file


@contextlib.contextmanager
def replacing(location: str) -> Iterator[str]:
    """Yields where to write a file, which then appears at `location` whole or not at all."""
    with _files(location) as files:
        files.makedirs(posixpath.dirname(location) or ".")
        yield (partial := f"{location}.{uuid.uuid4().hex}{PARTIAL}")
        files.rename(partial, location, overwrite=True)


def remove(location: str) -> None:
    with _files(location) as files:
        files.rmtree(location)


@functools.cache
def local_copy(location: str, skip: tuple[str, ...] = ()) -> Path:
    """Returns a local folder as it is, or a copy of a remote one that lasts as long as the process.

    The copy leaves out the files and folders whose names begin as one of `skip` does.
    """
    if not is_remote(location):
        return Path(location)
    folder = _scratch()
    _copy(location.rstrip("/"), str(folder), skip)
    return folder


def local_file(location: str) -> Path:
    """Returns a local file as it is, or a copy of a remote one."""
    if not is_remote(location):
        return Path(location)
    path = _scratch() / posixpath.basename(location)
    with _files(location) as files:
        files.copy(location, str(path))
    return path


@contextlib.contextmanager
def writing(location: str) -> Iterator[Path]:
    """Yields a local folder to fill. A remote `location`, which must be new, gets it afterwards."""
    if not is_remote(location):
        yield Path(location)
        return
    if exists(location):
        raise DsiError(f"{location} exists; choose a new folder, or delete that one")
    with tempfile.TemporaryDirectory(prefix="dsi-") as folder:
        yield Path(folder)
        _copy(folder, location, skip=(".dsi-lock",))
    local_copy.cache_clear()


def _scratch() -> Path:
    _KEPT.append(tempfile.TemporaryDirectory(prefix="dsi-"))
    return Path(_KEPT[-1].name)


def _copy(source: str, target: str, skip: tuple[str, ...]) -> None:
    """Copies folders before files, so that a manifest arrives after all that it names."""
    with _files(source if is_remote(source) else target) as files:
        files.makedirs(target)
        names = [name.rstrip("/") for name in files.listdir(source)]
        folders = {
            name: files.isdir(join(source, name)) for name in names if not name.startswith(skip)
        }
        for name in sorted(folders, key=lambda name: not folders[name]):
            if folders[name]:
                _copy(join(source, name), join(target, name), skip)
            else:
                files.copy(join(source, name), join(target, name), overwrite=True)


@contextlib.contextmanager
def _files(location: str) -> Iterator[Any]:
    if not is_remote(location):
        try:
            yield _LOCAL
        except OSError as error:
            raise DsiError(f"{location}: {error.strerror}; {_REMEDY}") from error
        return
    from dsi_t5x.store.quiet_tensorflow import tf

    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        cause = error.message.partition("\n")[0]
        raise DsiError(f"{location}: {cause}; {_REMEDY}") from error
