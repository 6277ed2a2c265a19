"""Text and Markdown: each file is a document, and its path is its id."""

import os
from pathlib import Path

from dsi_t5x import limits
from dsi_t5x.corpus import files
from dsi_t5x.corpus.records import Row

SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst")


def path_id(path: Path, root: Path) -> str:
    """The path from `root`, even from outside that folder."""
    return Path(os.path.relpath(path.parent.resolve() / path.name, root)).as_posix()


def read_text_file(path: Path, root: Path) -> Row:
    with files.open_text(path) as file:
        text = file.read(limits.DOCUMENT_CHARACTERS + 1)
    name = path_id(path, root).removesuffix(".gz")
    return str(path), {"id": name, "text": files.checked(str(path), text)}
