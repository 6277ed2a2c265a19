"""Adding, removing and syncing: each works out a `Change`, and makes it."""

import dataclasses
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.corpus import files
from dsi_t5x.corpus.formats import libraries, whole_files
from dsi_t5x.corpus.generated import read_generated_for
from dsi_t5x.corpus.options import USUAL, ReadOptions
from dsi_t5x.corpus.reader import PathLike, Source, is_path
from dsi_t5x.corpus.sources import NONE_KNOWN, Corpus, Known, read_corpus
from dsi_t5x.errors import DsiError
from dsi_t5x.indexing import locating
from dsi_t5x.indexing.change import Change
from dsi_t5x.records import Changes, Document, SyncChanges
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import TrainingLength

_NO_TRAINING = TrainingLength(None, None)


def add(
    old: StoredIndex,
    source: Source,
    reading: ReadOptions,
    generated_queries: PathLike | None,
    length: TrainingLength,
    dry_run: bool,
) -> Changes:
    known = _documents(old)
    given = read_addition(old, source, reading, known)
    generated = {}
    if generated_queries is not None:
        generated = read_generated_for(Path(generated_queries), given.places, reading)
    added, replaced, _, unchanged = _compared(known, given)
    if given.text_root and is_path(source):
        _note_gone(known, Path(given.text_root))
    if not dry_run:
        record = locating.record_now(old, given.text_root)
        change = Change(old, known, given.documents, (), given.text_root, record, generated)
        dataclasses.replace(change, trains=length.is_given).make(length)
    return Changes(added, replaced, unchanged)


def remove(old: StoredIndex, names: Collection[str]) -> list[str]:
    """Removes documents by their ids, or by the paths of their files or folders."""
    ids, root = old.table.rows, locating.text_root(old)

    def named_by(name: str) -> list[str]:
        if name in ids or root is None:
            return [name] * (name in ids)
        path = whole_files.path_id(Path(name).absolute(), Path(root)).removesuffix(".gz")
        return [path] if path in ids else [n for n in ids if n.startswith(f"{path}/")]

    found = {name: named_by(name) for name in names}
    if unknown := [name for name, own in found.items() if not own]:
        raise DsiError(
            f"{old.location} has no document {console.first_few(unknown)}, so nothing was removed; "
            "give ids as dsi search prints them, or the paths of indexed files"
        )
    if len(gone := dict.fromkeys(n for own in found.values() for n in own)) == len(ids):
        raise DsiError(f"that would leave {old.location} empty; delete the folder instead")
    Change(old, _documents(old), [], gone, root, locating.record_now(old, root)).make(_NO_TRAINING)
    return list(gone)


def sync(
    old: StoredIndex,
    source: Source | None,
    reading: ReadOptions,
    length: TrainingLength,
    dry_run: bool,
    force: bool,
) -> SyncChanges:
    """Options that are not given are those with which the source was last read."""
    known, record = _documents(old), old.manifest.source
    if source is None:
        source = locating.recorded_source(old)
        console.note(f"Syncing with {source}.")
    if is_path(source) and not libraries.is_named(source) and not Path(source).exists():
        raise DsiError(
            f"{source} is missing, so nothing was changed; mount it, or give its new place"
        )
    if record and not (is_path(source) and _is_other_kind(Path(source), record.reading)):
        given = {name: v for name, v in vars(reading).items() if v != getattr(USUAL, name)}
        reading = dataclasses.replace(record.reading, **given)
    corpus = read_corpus(source, reading, known=known)
    changes = _compared(known, corpus)
    is_all_new = not (changes.replaced or changes.unchanged)
    if (
        is_all_new
        and not force
        and {d.text for d in known.values()}.isdisjoint(d.text for d in corpus.documents)
    ):
        raise DsiError(
            f"the source has none of the index's {len(known):,} documents, so nothing was changed; "
            "check that its drive is mounted, or give --force"
        )
    if not dry_run:
        record = locating.source_record(source, reading, Path(old.location))
        change = Change(old, known, corpus.documents, changes.removed, corpus.text_root, record)
        change.make(length)
    return changes


def read_addition(
    old: StoredIndex, source: Source, reading: ReadOptions = USUAL, known: Known = NONE_KNOWN
) -> Corpus:
    """Reads the source so that no id made from a path or a position is another source's."""
    numbers = [int(name) for name in old.table.rows if name.isdecimal() and len(name) < 19]
    first_number = max(len(old.table.ids), max(numbers, default=0) + 1)
    root = locating.text_root(old, near=source)
    is_bare_file = is_path(source) and Path(source).is_file() and not files.suffix(Path(source))
    if (
        is_bare_file
        and root
        and reading == USUAL
        and Path(str(source)).resolve().is_relative_to(root)
    ):
        reading = ReadOptions(formats={"documents": "text"})  # As it is when its folder is read.
    corpus = read_corpus(source, reading, root, first_number, known)
    if corpus.text_root != root and is_path(source):
        # The index's first text files. Their folder's name sets them apart from the other ids.
        return read_corpus(source, reading, str(Path(str(corpus.text_root)).parent))
    return corpus


def _documents(old: StoredIndex) -> dict[str, Document]:
    return {document.id: document for document in old.files.read_documents(old.table)}


def _compared(known: Mapping[str, Document], given: Corpus) -> SyncChanges:
    changes = SyncChanges([], [], [name for name in known if name not in given.places], [])
    for document in given.documents:
        if (old := known.get(document.id)) is None:
            changes.added.append(document.id)
        elif old[:4] != document[:4]:
            changes.replaced.append(document.id)
        else:
            changes.unchanged.append(document.id)
    return changes


def _is_other_kind(source: Path, recorded: ReadOptions) -> bool:
    return source.is_file() and bool(recorded.include or recorded.exclude)


def _note_gone(known: Mapping[str, Document], root: Path) -> None:
    from_files = (n for n, d in known.items() if d.file or n.endswith(whole_files.TEXT))
    if gone := [
        n for n in from_files if not any(os.path.exists(f"{root}/{n}{e}") for e in ("", ".gz"))
    ]:
        count = console.counted(len(gone), "indexed file is", "indexed files are")
        console.note(f"{count} gone, which dsi sync would remove: {console.first_few(gone)}")
