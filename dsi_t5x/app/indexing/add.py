"""`dsi add` and `dsi remove`. Each records what it did, so that no sync undoes it."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

from dsi_t5x import console, recipes
from dsi_t5x.app.arguments import AddArguments
from dsi_t5x.app.corpus import files
from dsi_t5x.app.corpus.folders import by_globs
from dsi_t5x.app.corpus.formats.whole_files import path_id
from dsi_t5x.app.corpus.generated import read_generated_for
from dsi_t5x.app.corpus.options import USUAL, ReadOptions, strings
from dsi_t5x.app.corpus.reader import PathLike, Source, is_path
from dsi_t5x.app.corpus.sources import Corpus, Known, read_corpus
from dsi_t5x.app.indexing import locating
from dsi_t5x.app.indexing.admitting import admitted
from dsi_t5x.app.indexing.change import MoreTraining, change
from dsi_t5x.app.indexing.contents import Contents
from dsi_t5x.app.indexing.new_docids import read_wanted
from dsi_t5x.app.indexing.train import destination, with_training
from dsi_t5x.app.store import writer
from dsi_t5x.app.store.edits import NUMBERED, Edits, content_mark, mark, text_mark
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Changes


def add(old: StoredIndex, source: Source, to: PathLike | None, given: AddArguments) -> Changes:
    length, before = TrainingLength(given.get("steps"), given.get("minutes")), Contents.of(old)
    path, reading = locating.source_path(source), ReadOptions.of("documents", **given)
    out = destination(old, to, given)
    read = recipes.read(None, None, strings("gin", given.get("gin")))
    is_source = bool(path) and path == before.source and not reading.include
    if path and path == before.source:
        reading = before.reading.joined(reading, Path(path).is_dir())

    corpus, edits = _read(old, before, source, reading), before.edits
    if path and Path(path).is_dir():
        documents, edits = _of_folder(corpus, Path(path), before)
    elif is_source and not corpus.documents[0].file:
        documents = admitted(corpus, before.by_id, edits)
    else:  # To name a document undoes its removal.
        documents = admitted(corpus, before.by_id, edits._replace(removed=frozenset()))
    added, replaced, _, unchanged = before.compared(documents)
    queries = given.get("generated_queries")
    generated = {} if queries is None else read_generated_for(Path(queries), documents, reading)
    folder = before.source if path and before.source == corpus.text_root else None
    if gone := locating.gone_files(before.by_id, folder):
        count = console.counted(len(gone), "indexed file is", "indexed files are")
        console.note(f"{count} gone, which dsi sync would remove: {console.first_few(gone)}")

    after = before.with_documents(
        {**before.by_id, **documents},
        text_root=corpus.text_root,
        reading=reading if is_source else before.reading,
        edits=_recorded(edits, documents, before.by_id, is_source),
    )
    wanted = read_wanted(given.get("docids"), old, before, after)
    if given.get("dry_run"):
        return Changes(added, replaced, unchanged)
    after = dataclasses.replace(after, data=after.data.with_generated(generated))
    judged: Any = {name: given.get(name) for name in ("queries", "qrels")}
    after = with_training(after, read, judged, ReadOptions.of("documents", **given))
    how = MoreTraining(length, length.is_given, None, "Training.learning_rate" in read.given)
    change(old, before, after, how, out, wanted)
    return Changes(added, replaced, unchanged)


def remove(old: StoredIndex, names: Collection[str]) -> list[str]:
    """Removes documents by their ids, or by the paths of their files or folders."""
    writer.tidy(Path(old.location))  # One of them may be in an add that was cut short.
    before, marks = Contents.of(old), set()
    ids, root = before.by_id, before.text_root

    def named_by(name: str) -> list[str]:
        if name not in ids and root:
            name = path_id(Path(name).absolute(), Path(root)).removesuffix(".gz")
        if name not in ids:
            marks.add(mark(f"{name}/"))
            return [own for own in ids if root and own.startswith(f"{name}/")]
        marks.add(mark(name))
        return [name]

    found = {name: named_by(name) for name in names}
    if unknown := [name for name, own in found.items() if not own]:
        raise DsiError(
            f"{old.location} has no document {console.first_few(unknown)}, so nothing was removed; "
            "give ids as dsi search prints them, or the paths of indexed files"
        )
    if len(gone := dict.fromkeys(n for own in found.values() for n in own)) == len(ids):
        raise DsiError(f"that would leave {old.location} empty; delete the folder instead")
    marks.update(text_mark(ids[name]) for name in gone if NUMBERED.fullmatch(name))
    edits = before.edits._replace(removed=before.edits.removed | marks)
    kept = {name: document for name, document in ids.items() if name not in gone}
    change(old, before, before.with_documents(kept, edits=edits), MoreTraining(TrainingLength()))
    return list(gone)


def _read(old: StoredIndex, before: Contents, source: Source, reading: ReadOptions) -> Corpus:
    """Reads the source so that no id made from a path or a position is another source's."""
    last = before.edits.highest_rows(before.by_id).get(mark(""), 0)
    root, path = locating.text_root(old, near=source), Path(source) if is_path(source) else None
    is_bare_file = path and path.is_file() and not files.suffix(path)
    if path and is_bare_file and root and reading == USUAL and path.resolve().is_relative_to(root):
        reading = ReadOptions(formats={"documents": "text"})  # As it is when its folder is read.
    corpus = read_corpus(source, reading, root, max(len(old.table.ids), last + 1), before.by_id)
    if corpus.text_root != root and path:
        # The index's first text files. Their folder's name sets them apart from the other ids.
        return read_corpus(source, reading, str(Path(str(corpus.text_root)).parent))
    corpus.numbered = {name for name in corpus.numbered if "#" in name}  # Bare texts are new.
    return corpus


def _of_folder(corpus: Corpus, folder: Path, before: Contents) -> tuple[Known, Edits]:
    """Files that were excluded or removed stay out, unless the folder itself is what was."""
    name = f"{path_id(folder, Path(corpus.text_root or folder))}/"
    edits = before.edits._replace(removed=before.edits.removed - {mark(name)})
    documents = admitted(corpus, before.by_id, edits)
    is_wanted = by_globs(ReadOptions(exclude=before.reading.exclude))
    excluded = {n for n, document in documents.items() if document.file and not is_wanted(n)}
    if not excluded or (name != "./" and not is_wanted(name)):
        return documents, edits
    console.note(f"Left out, by an earlier --exclude: {console.first_few(sorted(excluded))}")
    return {n: document for n, document in documents.items() if n not in excluded}, edits


def _recorded(edits: Edits, documents: Known, known: Known, is_source: bool) -> Edits:
    """A file's id is its path, so whatever the source has under that id is never an older text."""
    added = dict(edits.added)
    for name, document in documents.items():
        if is_source:
            added.pop(name, None)
        elif content_mark(document) != (replaced := content_mark(known.get(name))):
            added[name] = "" if document.file else added.get(name, replaced)
    restored = (mark(name) for name, document in documents.items() if document.file)
    return Edits(added, edits.removed.difference(restored), edits.last_rows)
