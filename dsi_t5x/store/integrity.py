"""Whether a build's files are as they were written, and all inside its folder."""

import contextlib
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import pydantic

from dsi_t5x.errors import DsiError

REMEDY = "restore it, or index again with --overwrite"
_BLOCK = 1 << 22
_LARGEST_READ = 1 << 30
"""A larger file is known by its size alone, so that opening an index stays quick."""


class Checksum(NamedTuple):
    size: int
    crc32: int


def checksum(path: Path) -> Checksum:
    size = crc = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            size, crc = size + len(block), zlib.crc32(block, crc)
    return Checksum(size, crc)


def require_intact(folder: Path, expected: Mapping[str, Checksum], checked_at: float = 0) -> None:
    """A file that has not changed since the time `checked_at` is not read again."""
    for name, written in expected.items():
        if not (path := folder / name).is_file():
            raise DsiError(f"{path} is missing; {REMEDY}")
        status = path.stat()
        is_read = status.st_size <= _LARGEST_READ and status.st_ctime >= checked_at
        if status.st_size != written.size or (is_read and checksum(path) != written):
            raise DsiError(f"{path} is damaged or is another index's; {REMEDY}")


@contextlib.contextmanager
def parsing(file: object, remedy: str = REMEDY) -> Iterator[None]:
    """Whatever goes wrong while one of our own files is parsed, that file is damaged."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, pydantic.ValidationError) else error
        raise DsiError(f"{file} is damaged ({cause}); {remedy}") from error


def require_plain(paths: Iterable[Path]) -> None:
    """Refuses links, pipes and devices, here and below, by which a folder could reach outside."""
    for path in paths:
        if path.is_symlink() or (path.exists() and not (path.is_file() or path.is_dir())):
            raise DsiError(
                f"{path} is a link or a device, and an index holds plain files alone; "
                "if you trust the folder, copy it with cp -RL"
            )
        if path.is_dir():
            require_plain(path.iterdir())
