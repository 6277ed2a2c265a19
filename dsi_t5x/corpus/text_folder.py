"""A folder of text files: each file is a document, and its path is its id."""

import os
from collections.abc import Iterator
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.corpus.lines import read_lines
from dsi_t5x.errors import DsiError

_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst")


def is_text_file(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES)


def read_text_file(path: Path, root: Path) -> tuple[str, dict[str, str]]:
    """A file's place and record. Its id is the path from `root`, even from outside that folder."""
    name = Path(os.path.relpath(path.parent.resolve() / path.name, root)).as_posix()
    return str(path), {"id": name, "text": "".join(line for _, line in read_lines(path)).strip()}


def read_text_folder(folder: Path, root: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Each text file's place and record, sorted by id. Hidden files and folders are passed over."""
    ids = sorted(path.relative_to(folder).as_posix() for path in _visible_files(folder))
    others = [name for name in ids if not is_text_file(folder / name)]
    if len(others) == len(ids):
        raise DsiError(
            f"{folder} holds no corpus.jsonl and no text files ({', '.join(_SUFFIXES)}); "
            "give a folder that does, or a JSON Lines file"
        )
    if others:
        console.note(
            f"Left out {console.counted(len(others), 'file')} without a text file's ending: "
            f"{console.first_few(others)}"
        )
    for name in ids:
        if is_text_file(folder / name):
            yield read_text_file(folder / name, root)


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise DsiError(f"{error.filename}: {error.strerror}; make it readable or move it away")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in files if not name.startswith("."))
