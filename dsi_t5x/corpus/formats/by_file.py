"""Chooses the reader of a file, and the files of a folder."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.corpus import files
from dsi_t5x.corpus.columns import JUDGEMENTS, Layout
from dsi_t5x.corpus.formats import json_files, question_sets, text_files, trec
from dsi_t5x.corpus.formats.delimited import read_table
from dsi_t5x.corpus.formats.parquet import read_parquet
from dsi_t5x.corpus.records import Row
from dsi_t5x.errors import DsiError

_TABLES = (".csv", ".tsv")
_DATA = (*_TABLES, *json_files.LINES, ".json", ".parquet")
_ABOUT_A_FOLDER = re.compile(r"readme|licen[cs]e", re.IGNORECASE)
_NOT_DOCUMENTS = re.compile(r"quer(y|ies)|qrels|topics", re.IGNORECASE)


def read_file(path: Path, layout: Layout) -> Iterator[Row]:
    """The ending decides the format where it is a known one, and otherwise the first character."""
    suffix = files.suffix(path)
    if suffix == ".parquet":
        return read_parquet(path)
    opening = "" if suffix in _TABLES else files.opening(path)
    if suffix in json_files.LINES:
        return _unwrapped(json_files.read_json_lines(path), layout, keyed=False)
    if suffix == ".json" or opening.startswith(("{", "[")):
        return _unwrapped(json_files.read_json(path), layout, keyed=opening.startswith("{"))
    return trec.read_trec(path) if trec.is_trec(opening) else read_table(path, layout)


def is_text_file(path: Path) -> bool:
    return files.suffix(path) in text_files.SUFFIXES and not _is_trec(path)


def files_of(folder: Path) -> list[Path]:
    """A folder's text files or, with none but a README, its data files. Hidden ones are skipped."""
    names = sorted(path.relative_to(folder).as_posix() for path in _visible_files(folder))
    chosen = [name for name in names if is_text_file(folder / name)]
    kind = "a text file's ending"
    if all(_ABOUT_A_FOLDER.match(Path(name).name) for name in chosen) and (
        data := [n for n in names if files.suffix(Path(n)) in _DATA or _is_trec(folder / n)]
    ):
        chosen, kind = data, "a known format"
        if others := [name for name in data if _NOT_DOCUMENTS.search(name)]:
            raise DsiError(
                f"{folder} holds {console.first_few(others)}, which may not be documents; give "
                "the documents' file, and the others with --queries and --qrels"
            )
    if not chosen:
        raise DsiError(
            f"{folder} holds no corpus.jsonl, no text files ({', '.join(text_files.SUFFIXES)}) and "
            f"no data files ({', '.join(_DATA)}); give a folder that does"
        )
    if others := sorted(set(names).difference(chosen)):
        count = console.counted(len(others), "file")
        console.note(f"Left out {count} without {kind}: {console.first_few(others)}")
    return [folder / name for name in chosen]


def keyed_rows(place: str, items: Mapping[object, object], layout: Layout) -> Iterator[Row]:
    """Records from a mapping of ids to texts or to records, or of query ids to their grades."""
    for key, item in items.items():
        here = f"{place}[{key!r}]"
        if layout.kind != JUDGEMENTS.kind:
            yield here, {**item, "_id": key} if isinstance(item, Mapping) else (key, item)
        elif isinstance(item, Mapping):
            yield from ((here, (key, *pair)) for pair in item.items())
        else:
            raise DsiError(f"{here}: expected a dict from document id to grade")


def _unwrapped(rows: Iterator[Row], layout: Layout, keyed: bool) -> Iterator[Row]:
    """A file's one object may be a record, a wrapper of a list of them, or a mapping from ids."""
    first = list(itertools.islice(rows, 2))
    if len(first) == 1 and isinstance(value := first[0][1], dict):
        place = first[0][0].rpartition(":")[0]
        lists = [name for name, items in value.items() if isinstance(items, list) and items]
        lists = [name for name in lists if isinstance(value[name][0], dict)]
        is_record = all(layout.candidates(role, list(value)) for role in layout.needed)
        if not is_record and question_sets.unpack(place, value) is None:
            if len(lists) == 1:
                items = enumerate(value[lists[0]])
                return ((f"{place}, {lists[0]}[{i}]", item) for i, item in items)
            if keyed:
                return keyed_rows(place, value, layout)
    return itertools.chain(first, rows)


def _is_trec(path: Path) -> bool:
    return path.is_file() and files.opening(path).upper().startswith(("<DOC>", "<DOC "))


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise DsiError(f"{error.filename}: {error.strerror}; make it readable or move it away")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in names if not name.startswith("."))
