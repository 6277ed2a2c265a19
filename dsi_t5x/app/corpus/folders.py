"""Which of a folder's files are read. Those that are not are counted by their kind."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from dsi_t5x import console
from dsi_t5x.app.corpus import files, secrets
from dsi_t5x.app.corpus.columns import DOCUMENTS, Layout
from dsi_t5x.app.corpus.formats import by_file, whole_files
from dsi_t5x.app.corpus.options import ReadOptions
from dsi_t5x.errors import DsiError

Test = Callable[[str], object]
"""Of a path within the folder."""

SECRET = "Left out {}, which may hold a secret; to index it, give its file's name to --include."
_BEIR = ("corpus.jsonl", "corpus.jsonl.gz")
_PART_OF_BEIR = re.compile(r"(queries|corpus|qrels)\.|qrels/")
_ABOUT_THE_DATA = re.compile(r"(^|/)(readme|licen[cs]e|_success)[^/]*$", re.IGNORECASE)
_NOT_DOCUMENTS = re.compile(r"(^|[\W_])(quer(y|ies)|qrels|topics)[^/]*$", re.IGNORECASE)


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

    def sift(self, names: Sequence[str], reason: str, is_kept: Test) -> list[str]:
        kept = list(filter(is_kept, names))
        self.add(reason, *sorted(set(names).difference(kept)))
        return kept

    @contextlib.contextmanager
    def if_unreadable(self, path: Path, name: str) -> Iterator[None]:
        """A file that cannot be read is named, and stops no other."""
        try:
            yield
        except DsiError as error:
            if not isinstance(error, whole_files.NoTextError):
                self.unreadable.append(name.removesuffix(".gz"))
            if isinstance(error.__cause__, ImportError):
                self.add(f"since this kind{str(error).removeprefix(str(path))}", name)
            elif files.suffix(name):
                console.note(f"Left out {error}")
            else:
                self.add("that could not be read as text", name)

    def report(self) -> None:
        for reason, names in self._names.items():
            if names:
                kinds = collections.Counter(map(_kind, names)).most_common(8)
                counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds)
                count = console.counted(len(names), "file")
                console.note(f"Left out {count} ({counts}) {reason}: {console.first_few(names)}")


def list_folder(folder: Path, reading: ReadOptions, left_out: LeftOut) -> Listing:
    """A data set's files of records, or else the files that are each a document."""
    layout, real, is_ignored = reading.layout(DOCUMENTS), folder.resolve(), _by_gitignore(folder)

    def is_inside(name: str) -> bool:
        if not _is_link(path := folder / name):
            return True
        target = os.path.relpath(path.resolve(), real)
        return not ("/." in f"/{target}" or secrets.is_named_as_one(target) or is_ignored(target))

    def is_open(name: str) -> bool:
        start = files.opening(folder / name, layout) if files.suffix(name) == ".json" else ""
        if is_secret := secrets.is_named_as_one(name) or secrets.are_in(start):
            console.note(SECRET.format(folder / name))
        return not is_secret

    names = sorted(_walk(folder, reading, left_out, is_ignored))
    names = left_out.sift(names, "by --include or --exclude", by_globs(reading))
    reason = "linked to what is outside the folder or not read; give a whole name to --include"
    names = left_out.sift(names, reason, lambda n: is_inside(n) or is_asked_for(n, reading))
    names = [name for name in names if is_asked_for(name, reading) or is_open(name)]

    beir = [name for name in _BEIR if name in names][:1]
    if data := beir or _data_files(folder, names, layout, is_ignored):
        others = [n for n in sorted({*names} - {*data}) if not (beir and _PART_OF_BEIR.match(n))]
        reason = f"beside the data; to read them, leave it out, as with --exclude {data[0]}"
        left_out.sift(others, reason, _ABOUT_THE_DATA.search)
        return Listing(data, are_whole=False)

    names = left_out.sift(names, "by .gitignore", lambda name: not is_ignored(name))
    if not (reading.include or layout.format):
        reason = "of a kind that only --include reads"
        names = left_out.sift(names, reason, _is_document)
    return Listing(names, are_whole=True)


def is_asked_for(name: str, reading: ReadOptions) -> bool:
    """Whether --include spells out the file's name, with no wildcard."""
    spelt = (glob.lower().removeprefix("./").removeprefix("**/") for glob in reading.include)
    return any(f"/{name.lower()}".endswith(f"/{glob.lstrip('/')}") for glob in spelt)


def _walk(folder: Path, reading: ReadOptions, left_out: LeftOut, is_ignored: Test) -> Iterator[str]:
    """The files in and below a folder, but for hidden ones and those of an index."""

    def prefix_of(path: str) -> str:
        return f"{Path(path).relative_to(folder).as_posix()}/".removeprefix("./")

    def unreadable(error: OSError) -> None:
        if by_globs(dataclasses.replace(reading, include=()))(name := prefix_of(error.filename)):
            console.note(f"Left out {error.filename}: {error.strerror}")
            left_out.unreadable.append(name)

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        prefix, builds = prefix_of(parent), (n for n in folders if n.startswith("build-"))
        marks = (Path(parent, b, n) for b in builds for n in ("dsi-inputs.json", "docids.tsv"))
        if any(map(os.path.exists, marks)):
            if not prefix:
                raise DsiError(f"{folder} is an index; give the documents that it was made from")
            folders.clear()
            continue
        below = [f"{prefix}{name}/" for name in folders if not name.startswith(".")]
        below = left_out.sift(below, "by .gitignore", lambda name: not is_ignored(name))
        below = left_out.sift(
            below, "as links to folders", lambda name: not _is_link(folder / name)
        )
        folders[:] = [Path(name).name for name in below]
        yield from (prefix + name for name in names if not name.startswith("."))


def _data_files(folder: Path, names: Sequence[str], layout: Layout, is_ignored: Test) -> list[str]:
    """The files of records, if the user says that they are the documents or there are no others."""
    if layout.format:
        return [] if layout.format == "text" else list(names)
    data = []
    for name in names:
        is_table = files.suffix(name) in by_file.SUFFIXES
        if is_table or whole_files.holds_trec_documents(folder / name, layout):
            data.append(name)
        elif _is_document(name) and not (layout.named or is_ignored(name)):
            is_judged = files.suffix(name) in ("", ".txt") and _NOT_DOCUMENTS.search(name)
            if not (is_judged or _ABOUT_THE_DATA.search(name)):
                return []
    if others := list(filter(_NOT_DOCUMENTS.search, data)):
        raise DsiError(
            f"{folder} holds {console.first_few(others)}, which may not be documents; give "
            "the documents' file, and the others with --queries and --qrels"
        )
    return data


def by_globs(reading: ReadOptions) -> Callable[[str], bool]:
    """Globs are read as .gitignore's lines are, but in any letter case."""

    def spec(globs: Iterable[str]) -> GitIgnoreSpec:
        lines = [re.sub(r"^(?=[#!])", r"\\", glob.lower().removeprefix("./")) for glob in globs]
        for line in itertools.filterfalse(_is_pattern, lines):
            raise DsiError(f"{line!r} is no glob; write it like 'guides/*.md'")
        return GitIgnoreSpec.from_lines(lines)

    include, exclude = spec(reading.include or ["*"]), spec(reading.exclude)
    return lambda name: include.match_file(name.lower()) and not exclude.match_file(name.lower())


def _by_gitignore(folder: Path) -> Test:
    """By the .gitignore files from the repository's top down, unless those ignore `folder`."""
    folder = folder.resolve()
    top = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), folder)
    inside = f"{folder.relative_to(top).as_posix()}/".removeprefix("./")

    @functools.cache
    def spec_of(prefix: str) -> GitIgnoreSpec | None:
        if not os.path.isfile(path := top / prefix / ".gitignore") or not os.access(path, os.R_OK):
            return None
        lines = path.read_text("utf-8-sig", "replace").splitlines()
        spec = GitIgnoreSpec.from_lines(filter(_is_pattern, lines))  # As Git passes over others.
        is_above = len(prefix) < len(inside)
        return None if is_above and spec.match_file(inside.removeprefix(prefix)) else spec

    def is_ignored(name: str) -> bool:
        path = inside + name
        for start in reversed([0, *(match.end() for match in re.finditer("/", path[:-1]))]):
            spec = spec_of(path[:start])
            if spec and (verdict := spec.check_file(path[start:]).include) is not None:
                return verdict
        return False

    return is_ignored


def _is_link(path: Path) -> bool:
    """A broken one is not, so that it is named as unreadable."""
    return os.path.exists(path) and path.is_symlink()


def _is_pattern(line: str) -> bool:
    with contextlib.suppress(ValueError, re.error):
        return GitIgnoreSpec.from_lines([line]) is not None
    return False


def _is_document(name: str) -> bool:
    return files.suffix(name) in whole_files.suffixes() or not files.suffix(name)


def _kind(name: str) -> str:
    return "folder" if name.endswith("/") else files.suffix(name) or "with no suffix"
