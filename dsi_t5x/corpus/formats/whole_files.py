"""Files that are each one document, whose id is the file's path."""

import functools
import hashlib
import os
import warnings
from collections.abc import Mapping
from pathlib import Path

from dsi_t5x import limits
from dsi_t5x.corpus import fields, files
from dsi_t5x.corpus.columns import Layout
from dsi_t5x.corpus.formats import by_file
from dsi_t5x.corpus.formats.converters import CONVERTERS
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, SourceFile

TEXT = (".txt", ".text", ".md", ".markdown", ".rst")
_OTHER_TEXT = (".adoc", ".asciidoc", ".mdx", ".qmd", ".rmd", ".org")
_NOT_SOURCE = (".xml", ".svg", ".lock", ".log", ".dat", ".data", ".map", ".sgml", ".run", ".tab")


class MissingLibraryError(DsiError):
    """The file is sound as far as we know, but its library is not installed."""


@functools.cache
def suffixes() -> frozenset[str]:
    """Text, what is converted to it, and source code as Pygments knows it."""
    from pygments.lexers import get_all_lexers

    patterns = (pattern for _, _, own, _ in get_all_lexers(plugins=False) for pattern in own)
    source = {p[1:].lower() for p in patterns if p.startswith("*.") and p[2:].isalnum()}
    return frozenset(
        {*TEXT, *_OTHER_TEXT, *CONVERTERS, *source} - {*_NOT_SOURCE, *by_file.SUFFIXES}
    )


def holds_trec_documents(path: Path, layout: Layout) -> bool:
    try:
        return files.opening(path, layout)[:5].upper() in ("<DOC>", "<DOC ")
    except DsiError:
        return False


def is_whole(path: Path, layout: Layout) -> bool:
    """Whether a file that is given alone is one document, and not a file of records."""
    if layout.format or layout.named:
        return layout.format == "text"
    return files.suffix(path) in suffixes() and not holds_trec_documents(path, layout)


def path_id(path: Path, root: Path) -> str:
    """The path from `root`, even from outside that folder."""
    return Path(os.path.relpath(path.parent.resolve() / path.name, root)).as_posix()


def read_whole(path: Path, name: str, layout: Layout, known: Mapping[str, Document]) -> Document:
    """`known` holds an index's documents, which may save converting the file again."""
    name, suffix, place = name.removesuffix(".gz"), files.suffix(path), str(path)
    if suffix in CONVERTERS and layout.format != "text":
        with files.open_bytes(path) as binary:
            content = binary.read(limits.FILE_BYTES + 1)
        if len(content) > limits.FILE_BYTES:
            raise DsiError(f"{path} is over the limit of {limits.FILE_BYTES:,} bytes; split it")
        digest = hashlib.sha256(content + (layout.encoding or "").encode()).hexdigest()[:24]
        if (old := known.get(name)) and (old.file or SourceFile()).digest == digest:
            return old
        title, text = _converted(path, content, layout.encoding)
        file = SourceFile("page" if suffix == ".pdf" else "", 0, digest)
    else:
        with files.open_text(path, layout) as stream:
            text = stream.read(limits.DOCUMENT_CHARACTERS + 1)
        title, text, file = "", files.checked(place, text, layout), SourceFile("line")
    blank = text[: len(text) - len(text.lstrip())]
    file = file._replace(skipped=blank.count("\f" if file.unit == "page" else "\n"))
    return fields.to_document(place, name, text, title)._replace(file=file)


def _converted(path: Path, content: bytes, encoding: str | None) -> tuple[str, str]:
    suffix = files.suffix(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            title, text = CONVERTERS[suffix](path, content, encoding)
    except ImportError as error:
        raise MissingLibraryError(
            f"{suffix} files need the documents extra; run: pip install '.[documents]'"
        ) from error
    except DsiError:
        raise
    except Exception as error:  # Each library has errors of its own, and lets its parser's through.
        cause = str(error).partition("\n")[0][:100]
        raise DsiError(f"{path} is no readable {suffix} file ({cause}); save it again") from error
    if not text.strip():
        raise DsiError(f"{path} has no text; if it is a scan, run OCR on it first")
    return title, text
