"""`dsi add` and `dsi remove`. Each records what it did, so that no sync undoes it."""

import contextlib
import dataclasses
import os
from collections.abc import Collection
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.arguments import AddArguments
from dsi_t5x.corpus import files
from dsi_t5x.corpus.folders import LeftOut, by_globs, list_folder
from dsi_t5x.corpus.formats import whole_files
from dsi_t5x.corpus.generated import read_generated_for
from dsi_t5x.corpus.options import USUAL, ReadOptions
from dsi_t5x.corpus.reader import Source, is_path
from dsi_t5x.corpus.sources import NONE_KNOWN, Corpus, Known, read_corpus
from dsi_t5x.errors import DsiError
from dsi_t5x.indexing import locating
from dsi_t5x.indexing.change import MoreTraining, change
from dsi_t5x.indexing.contents import Contents
from dsi_t5x.indexing.row_ids import with_known_ids
from dsi_t5x.indexing.sync import compared, without_removed
from dsi_t5x.records import Changes, Document
from dsi_t5x.store import writer
from dsi_t5x.store.edits import NUMBERED, Edits, content_mark, mark
from dsi_t5x.store.manifest import SourceRecord
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import TrainingLength


def add(old: StoredIndex, source: Source, given: AddArguments) -> Changes:
    length, before = TrainingLength(given.get("steps"), given.get("minutes")), Contents.of(old)
    reading, record, known = ReadOptions.among("documents", given), before.source, before.by_id
    path = Path(source).resolve() if is_path(source) else None
    if path and record and record.path == str(path):
        reading = record.reading.joined(reading, path.is_dir())
        record = dataclasses.replace(record, reading=reading)

    corpus = read_addition(old, source, reading, known)
    corpus.numbered = {name for name in corpus.numbered if "#" in name}  # Bare texts are new.
    corpus, edits = with_known_ids(corpus, known, before.edits)
    if path and path.is_dir():
        documents, edits = _of_folder(corpus, path, record, edits)
    else:
        documents = corpus.documents
        edits = edits.with_restored(m for d in documents for m in (mark(d.id), content_mark(d)))
    added, replaced, _, unchanged = compared(known, documents)
    edits = _with_added(edits, documents, known, corpus, record)

    data = before.data
    if (queries := given.get("generated_queries")) is not None:
        data = data.with_generated(read_generated_for(Path(queries), corpus.places, reading))
    if corpus.text_root and path:
        _note_gone(known, edits, Path(corpus.text_root))
    if not given.get("dry_run"):
        after = dataclasses.replace(
            before,
            documents=list((known | {d.id: d for d in documents}).values()),
            data=data,
            text_root=corpus.text_root,
            source=record.moved_to(Path(old.location)) if record and corpus.text_root else record,
            edits=edits,
        )
        change(old, before, after, MoreTraining(length=length, is_asked=length.is_given))
    return Changes(added, replaced, unchanged)


def remove(old: StoredIndex, names: Collection[str]) -> list[str]:
    """Removes documents by their ids, or by the paths of their files or folders."""
    writer.tidy(Path(old.location))  # One of them may be in an add that was cut short.
    before, marks = Contents.of(old), set()
    ids, root = before.by_id, before.text_root

    def named_by(name: str) -> list[str]:
        if name not in ids and root:
            name = whole_files.path_id(Path(name).absolute(), Path(root)).removesuffix(".gz")
        if name not in ids:
            marks.add(mark(f"{name}/"))
            return [own for own in ids if root and own.startswith(f"{name}/")]
        marks.update([mark(name), *[content_mark(ids[name])] * bool(NUMBERED.fullmatch(name))])
        return [name]

    found = {name: named_by(name) for name in names}
    if unknown := [name for name, own in found.items() if not own]:
        raise DsiError(
            f"{old.location} has no document {console.first_few(unknown)}, so nothing was removed; "
            "give ids as dsi search prints them, or the paths of indexed files"
        )
    if len(gone := dict.fromkeys(n for own in found.values() for n in own)) == len(ids):
        raise DsiError(f"that would leave {old.location} empty; delete the folder instead")
    kept, edits = [d for d in before.documents if d.id not in gone], before.edits
    after = dataclasses.replace(before, documents=kept, edits=edits.with_removed(marks, gone))
    change(old, before, after, MoreTraining())
    return list(gone)


def read_addition(
    old: StoredIndex, source: Source, reading: ReadOptions = USUAL, known: Known = NONE_KNOWN
) -> Corpus:
    """Reads the source so that no id made from a path or a position is another source's."""
    numbers = [int(name) for name in old.table.rows if name.isdecimal() and len(name) < 19]
    first_number = max(len(old.table.ids), max(numbers, default=0) + 1)
    root, path = locating.text_root(old, near=source), Path(source) if is_path(source) else None
    is_bare_file = path and path.is_file() and not files.suffix(path)
    if path and is_bare_file and root and reading == USUAL and path.resolve().is_relative_to(root):
        reading = ReadOptions(formats={"documents": "text"})  # As it is when its folder is read.
    corpus = read_corpus(source, reading, root, first_number, known)
    if corpus.text_root != root and path:
        # The index's first text files. Their folder's name sets them apart from the other ids.
        return read_corpus(source, reading, str(Path(str(corpus.text_root)).parent))
    return corpus


def _of_folder(
    corpus: Corpus, folder: Path, record: SourceRecord | None, edits: Edits
) -> tuple[list[Document], Edits]:
    """Files that were excluded or removed stay out, unless the folder itself is what was."""
    name = f"{whole_files.path_id(folder, Path(corpus.text_root or folder))}/"
    is_wanted = by_globs(ReadOptions(exclude=record.reading.exclude if record else ()))
    if name == "./" or is_wanted(name):
        if excluded := [d.id for d in corpus.documents if d.file and not is_wanted(d.id)]:
            console.note(f"Left out, by an earlier --exclude: {console.first_few(excluded)}")
        corpus.documents = [d for d in corpus.documents if not d.file or is_wanted(d.id)]
    edits = edits.with_restored([mark(name)])
    return without_removed(corpus, edits), edits


def _with_added(
    edits: Edits,
    documents: list[Document],
    known: Known,
    corpus: Corpus,
    record: SourceRecord | None,
) -> Edits:
    """Records the documents that a sync would not read, or would read otherwise."""
    read, added = _files_of(record), dict(edits.added)
    removed = edits.among_removed(documents, corpus.numbered)
    for document in documents:
        file = corpus.files[document.id]
        if file and file.parent.resolve() / file.name in read and document.id not in removed:
            added.pop(document.id, None)
        elif content_mark(document) != (old := content_mark(known.get(document.id))):
            added.setdefault(document.id, old)
    return dataclasses.replace(edits, added=added)


def _files_of(record: SourceRecord | None) -> set[Path]:
    if record is None or record.path is None:
        return set()
    if (path := Path(record.path)).is_dir():
        with contextlib.suppress(DsiError):  # The source is not what is being added.
            return {path / name for name in list_folder(path, record.reading, LeftOut()).names}
    return {path}


def _note_gone(known: Known, edits: Edits, root: Path) -> None:
    own = (name for name, document in known.items() if document.file and name not in edits.added)
    if gone := [n for n in own if not any(os.path.exists(f"{root}/{n}{e}") for e in ("", ".gz"))]:
        count = console.counted(len(gone), "indexed file is", "indexed files are")
        console.note(f"{count} gone, which dsi sync would remove: {console.first_few(gone)}")
