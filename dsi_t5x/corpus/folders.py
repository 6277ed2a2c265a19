"""Which of a folder's files are read. Those that are not are counted by their kind."""

import collections
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from dsi_t5x import console
from dsi_t5x.corpus import files
from dsi_t5x.corpus.columns import DOCUMENTS, Layout
from dsi_t5x.corpus.formats import by_file, whole_files
from dsi_t5x.corpus.options import ReadOptions
from dsi_t5x.errors import DsiError

_BEIR = ("corpus.jsonl", "corpus.jsonl.gz")
_PART_OF_BEIR = re.compile(r"queries\.jsonl|corpus\.jsonl|qrels/")
_ABOUT_THE_DATA = re.compile(r"readme|licen[cs]e|(qrels|topics|queries)\b.*\.txt$", re.IGNORECASE)
_NOT_DOCUMENTS = re.compile(r"quer(y|ies)|qrels|topics", re.IGNORECASE)
_FAR_MORE = 5


class Listing(NamedTuple):
    names: list[str]
    """Paths within the folder."""
    are_whole: bool
    """Whether each is one document, and not a file of records."""


class LeftOut:
    """Names of files, by why they are not read."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = collections.defaultdict(list)
        self.unreadable: list[str] = []
        """Those that were wanted and could not be read. A folder's name ends in a slash."""

    def add(self, reason: str, *names: str) -> None:
        self._names[reason] += names

    def report(self) -> None:
        for reason, names in self._names.items():
            if names:
                kinds = collections.Counter(_kind(name) for name in names).most_common(8)
                counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds)
                count = console.counted(len(names), "file")
                console.note(f"Left out {count} ({counts}) {reason}: {console.first_few(names)}")


def list_folder(folder: Path, reading: ReadOptions, left_out: LeftOut) -> Listing:
    """A BEIR folder's corpus; or else data files, if there are no text files; or else documents."""
    layout, is_wanted = reading.layout(DOCUMENTS), by_globs(reading)
    is_ignored = _by_gitignore(folder)
    if beir := [name for name in _BEIR if (folder / name).exists() and is_wanted(name)]:
        others = (n for n in walk(folder, left_out) if not _PART_OF_BEIR.match(n))
        reason = f"beside {beir[0]}; to read them, give --exclude {beir[0]}"
        left_out.add(reason, *(n for n in others if not _ABOUT_THE_DATA.match(n)))
        return Listing(beir[:1], are_whole=False)

    found = sorted(walk(folder, left_out, is_ignored))
    left_out.add("by --include or --exclude", *(name for name in found if not is_wanted(name)))
    names = list(filter(is_wanted, found))
    if data := _data_files(folder, names, layout):
        reason = "beside the data files; to read them, --exclude those"
        left_out.add(reason, *sorted(set(names).difference(data)))
        return Listing(data, are_whole=False)

    chosen, known = [], whole_files.suffixes() | {""}
    for name in names:
        if is_ignored(name):
            left_out.add("by .gitignore", name)
        elif reading.include or layout.format or _suffix(name) in known:
            chosen.append(name)
        else:
            left_out.add("of a kind that only --include reads", name)
    return Listing(chosen, are_whole=True)


def walk(
    folder: Path, left_out: LeftOut, is_ignored: Callable[[str], bool] = lambda _: False
) -> Iterator[str]:
    """The files in and below a folder, but for hidden ones and those of an index."""

    def unreadable(error: OSError) -> None:
        console.note(f"Left out {error.filename}: {error.strerror}")
        name = Path(error.filename).relative_to(folder).as_posix()
        left_out.unreadable.append(f"{name}/".removeprefix("./"))

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        prefix = f"{Path(parent).relative_to(folder).as_posix()}/".removeprefix("./")
        builds = (Path(parent, name) for name in folders if name.startswith("build-"))
        if any((b / "dsi-inputs.json").exists() or (b / "docids.tsv").exists() for b in builds):
            if not prefix:
                raise DsiError(f"{folder} is an index; give the documents that it was made from")
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        ignored = [name for name in folders if is_ignored(f"{prefix}{name}/")]
        left_out.add("by .gitignore", *(f"{prefix}{name}/" for name in ignored))
        folders[:] = [name for name in folders if name not in ignored]
        yield from (prefix + name for name in names if not name.startswith("."))


def _data_files(folder: Path, names: Sequence[str], layout: Layout) -> list[str]:
    """The files of records, if those are what the folder is for."""
    if layout.format:
        return [] if layout.format == "text" else list(names)
    is_trec = functools.cache(lambda name: whole_files.holds_trec_documents(folder / name, layout))
    texts = (name for name in names if _suffix(name) in whole_files.TEXT and not is_trec(name))
    if not all(_ABOUT_THE_DATA.match(name.rpartition("/")[2]) for name in texts):
        return []
    data = [name for name in names if _suffix(name) in by_file.SUFFIXES or is_trec(name)]
    documents = {name for name in names if _suffix(name) in whole_files.suffixes()}
    if len(documents.difference(data)) > _FAR_MORE * len(data) and not layout.named:
        return []
    if others := [name for name in data if _NOT_DOCUMENTS.search(name)]:
        raise DsiError(
            f"{folder} holds {console.first_few(others)}, which may not be documents; give "
            "the documents' file, and the others with --queries and --qrels"
        )
    return data


def by_globs(reading: ReadOptions) -> Callable[[str], bool]:
    """Globs are read as .gitignore's lines are, but in any letter case."""
    include, exclude = (
        _spec(
            (re.sub(r"^(?=[#!])", r"\\", glob.lower().removeprefix("./")) for glob in globs), True
        )
        for globs in (reading.include, reading.exclude)
    )
    if not (reading.include or reading.exclude):
        return lambda _: True
    return lambda name: (
        (not reading.include or include.match_file(name.lower()))
        and not exclude.match_file(name.lower())
    )


def _by_gitignore(folder: Path) -> Callable[[str], bool]:
    """By the .gitignore files from the repository's top down, unless those ignore `folder`."""
    folder = folder.resolve()
    top = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), folder)
    inside = f"{folder.relative_to(top).as_posix()}/".removeprefix("./")

    @functools.cache
    def spec_of(prefix: str) -> GitIgnoreSpec | None:
        if not os.path.isfile(path := top / prefix / ".gitignore") or not os.access(path, os.R_OK):
            return None
        spec = _spec(path.read_text("utf-8-sig", "replace").splitlines())
        is_above = len(prefix) < len(inside)
        return None if is_above and spec.match_file(inside.removeprefix(prefix)) else spec

    def is_ignored(name: str) -> bool:
        path = inside + name
        starts = [0, *(match.end() for match in re.finditer("/", path[:-1]))]
        for start in reversed(starts):
            spec = spec_of(path[:start])
            if spec and (verdict := spec.check_file(path[start:]).include) is not None:
                return verdict
        return False

    return is_ignored


def _spec(lines: Iterable[str], strict: bool = False) -> GitIgnoreSpec:
    """Git passes over a line that is no pattern."""
    spec = GitIgnoreSpec.from_lines([])
    for line in lines:
        try:
            spec += GitIgnoreSpec.from_lines([line])
        except (ValueError, re.error) as error:
            if strict:
                raise DsiError(f"{line!r} is no glob; write it like 'guides/*.md'") from error
    return spec


@functools.lru_cache(1 << 16)
def _suffix(name: str) -> str:
    return files.suffix(Path(name))


def _kind(name: str) -> str:
    return "folder" if name.endswith("/") else _suffix(name) or "with no suffix"
