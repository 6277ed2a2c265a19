"""Users' files as text: perhaps gzipped, and within the limits."""

import contextlib
import functools
import gzip
import io
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from dsi_t5x import limits
from dsi_t5x.app.corpus.columns import ROLES, Layout
from dsi_t5x.app.corpus.fields import is_unicode
from dsi_t5x.errors import DsiError

_OPENING = 4_096
_DECODED_WHOLE = 4 * limits.DOCUMENT_CHARACTERS


def suffix(path: Path | str) -> str:
    """The file's ending in lower case, under any `.gz`."""
    stem, dot, ending = str(path).rpartition("/")[2].lower().removesuffix(".gz").rpartition(".")
    return dot + ending if stem and ending else ""


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise DsiError(f"{path} is a folder, a pipe or a device; give a file")
        is_packed = path.suffix.lower() == ".gz"
        with gzip.open(path) if is_packed else path.open("rb") as file:
            if is_packed:
                require_unpacked_size(path, _unpacked_size(path, status.st_size, status.st_mtime))
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DsiError(f"{path} is not a whole gzip file ({error}); get it again") from error
    except OSError as error:
        raise DsiError(
            f"{path}: {error.strerror or error}; check the path and its permissions"
        ) from error


@contextlib.contextmanager
def open_text(path: Path, layout: Layout) -> Iterator[TextIO]:
    """Bytes that are not of the encoding pass, for `checked` to refuse with their line."""
    with open_bytes(path) as file:
        start = file.read(_DECODED_WHOLE if layout.encoding else 4)
        encoding = encoding_of(start if len(start) < _DECODED_WHOLE else start[:4], layout.encoding)
        file.seek(0)
        try:
            yield io.TextIOWrapper(file, encoding, "surrogateescape")  # type: ignore[type-var]
        except UnicodeError as error:
            raise _not_text(str(path), layout) from error


def encoding_of(content: bytes, named: str | None) -> str:
    """That of a byte-order mark; or UTF-8, if the bytes are that; or else the one named."""
    if content.isascii():
        return named or "utf-8"
    from bs4 import UnicodeDammit

    # The spaces are there since it logs a warning for a file with no text.
    guess = UnicodeDammit(content + b"    ", user_encodings=["utf-8", "latin-1"])
    found = guess.detector.sniffed_encoding or guess.original_encoding or "latin-1"
    if found == "latin-1":
        return named or "utf-8"
    return "utf-8-sig" if found == "utf-8" else found[:6]  # These codecs pass over the mark.


def opening(path: Path, layout: Layout) -> str:
    """How the file begins, after any white space. Whoever reads on says why it cannot be read."""
    with contextlib.suppress(DsiError), open_text(path, layout) as file:
        return file.read(_OPENING).lstrip()
    return ""


def read_lines(path: Path, layout: Layout) -> Iterator[tuple[str, str]]:
    """Each line's place and text."""
    with open_text(path, layout) as file:
        lines = iter(functools.partial(file.readline, limits.RECORD_CHARACTERS + 1), "")
        for number, line in enumerate(lines, start=1):
            place = f"{path}:{number}"
            require_record_size(place, len(line))
            yield place, checked(place, line, layout)


def checked(place: str, text: str, layout: Layout) -> str:
    if "\0" in text or not is_unicode(text):
        raise _not_text(place, layout)
    return text


def _not_text(place: str, layout: Layout) -> DsiError:
    remedy = "save it as UTF-8"
    if layout.needed and layout.needed[0] in ROLES:
        remedy += f", or name its encoding, such as {layout.flag('encoding', 'cp1252')}"
    return DsiError(f"{place}: this is not {layout.encoding or 'UTF-8'} text; {remedy}")


def require_record_size(place: str, characters: int) -> None:
    if characters > limits.RECORD_CHARACTERS:
        raise DsiError(
            f"{place}: the record is over the limit of {limits.RECORD_CHARACTERS:,} characters; "
            "split it, or save the data as JSON Lines"
        )


def require_unpacked_size(path: Path, size: int) -> None:
    if size > (most := limits.unpacked_bytes(path.stat().st_size)):
        raise DsiError(
            f"{path} unpacks to over {most:,} bytes, the limit for a file of its size; "
            "if it is sound, save it uncompressed"
        )


@functools.lru_cache
def _unpacked_size(path: Path, size: int, modified: float) -> int:
    """Unpacks the file without keeping any of it, which is far quicker than parsing it."""
    with gzip.open(path) as file:
        return file.seek(limits.unpacked_bytes(size) + 1)
