"""A folder of text files: each file is a document, and its path within the folder is its id."""

import os
from collections.abc import Iterator
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.corpus.lines import read_lines
from dsi_t5x.errors import DsiError

_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst")


def read_text_folder(folder: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Each text file's place and record, sorted by id. Hidden files and folders are passed over."""
    ids = sorted(path.relative_to(folder).as_posix() for path in _visible_files(folder))
    others = [name for name in ids if not name.lower().endswith(_SUFFIXES)]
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
        if name.lower().endswith(_SUFFIXES):
            text = "".join(line for _, line in read_lines(folder / name))
            yield str(folder / name), {"id": name, "text": text.strip()}


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise DsiError(f"{error.filename}: {error.strerror}; make it readable or move it away")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in files if not name.startswith("."))
