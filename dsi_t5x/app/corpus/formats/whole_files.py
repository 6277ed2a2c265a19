"""Files that are each one document, whose id is the file's path."""

import functools
import hashlib
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path

from dsi_t5x import limits
from dsi_t5x.app.corpus import fields, files
from dsi_t5x.app.corpus.columns import Layout
from dsi_t5x.app.corpus.formats import by_file, converters, libraries
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, SourceFile

TEXT = (".txt", ".text", ".md", ".markdown", ".rst")
_OTHER_TEXT = (".adoc", ".asciidoc", ".mdx", ".qmd", ".rmd", ".org")
_NOT_SOURCE = (".xml", ".svg", ".lock", ".log", ".dat", ".data", ".map", ".sgml", ".run", ".tab")
_EMBEDDED = re.compile(r"(?<=;base64,)[\w+/=%-]{100,}(?:\n[\w+/=]{60,})*", re.ASCII)


class NoTextError(DsiError):
    """The file was read to its end, so nothing is lost by leaving it out."""


@functools.cache
def suffixes() -> frozenset[str]:
    """Text, what is converted to it, and source code as Pygments knows it."""
    from pygments.lexers import get_all_lexers

    patterns = (pattern for _, _, own, _ in get_all_lexers(plugins=False) for pattern in own)
    source = {p[1:].lower() for p in patterns if p.startswith("*.") and p[2:].isalnum()}
    return frozenset(
        {*TEXT, *_OTHER_TEXT, *converters.BY_SUFFIX, *source} - {*_NOT_SOURCE, *by_file.SUFFIXES}
    )


def holds_trec_documents(path: Path, layout: Layout) -> bool:
    return files.opening(path, layout)[:5].upper() in ("<DOC>", "<DOC ")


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
    convert = None if layout.format == "text" else converters.BY_SUFFIX.get(suffix)
    with files.open_bytes(path) if convert else files.open_text(path, layout) as stream:
        if len(content := stream.read(limits.FILE_BYTES + 1)) > limits.FILE_BYTES:
            raise DsiError(f"{path} is over the limit of {limits.FILE_BYTES:,} bytes; split it")
    if convert and isinstance(content, bytes):
        how = f"{layout.encoding} {layout.word_comments} {converters.VERSION}".encode()
        digest = hashlib.sha256(content + how).hexdigest()[:24]
        if (old := known.get(name)) and (old.file or SourceFile()).digest == digest:
            return old
        remedy = f"get the whole file, or save it as {suffix} from the program that made it"
        with (
            libraries.refusing(path, "documents", remedy),
            warnings.catch_warnings(action="ignore"),
        ):
            title, text = convert(path, content, layout)
        if not text.strip():
            raise NoTextError(f"{path} has no text to show")
        text = text.replace("\u00ad", "")  # A soft hyphen shows only at the end of a line.
        file = SourceFile("page" if suffix == ".pdf" else "", 0, digest)
    else:
        title, text, file = "", files.checked(place, str(content), layout), SourceFile("line")
    text = _EMBEDDED.sub(lambda data: "\n" * data[0].count("\n"), text)
    blank = text[: len(text) - len(text.lstrip())]
    file = file._replace(skipped=blank.count("\f" if file.unit == "page" else "\n"))
    return fields.to_document(place, name, text, title)._replace(file=file)
