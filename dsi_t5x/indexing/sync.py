"""`dsi sync`: makes an index match its source, but for what the user did by hand."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.arguments import SyncArguments
from dsi_t5x.corpus.formats import libraries
from dsi_t5x.corpus.options import ReadOptions
from dsi_t5x.corpus.reader import Source, is_path
from dsi_t5x.corpus.sources import Corpus, read_corpus
from dsi_t5x.errors import DsiError
from dsi_t5x.indexing import locating
from dsi_t5x.indexing.change import MoreTraining, change
from dsi_t5x.indexing.contents import Contents
from dsi_t5x.indexing.row_ids import with_known_ids
from dsi_t5x.records import Document, SyncChanges
from dsi_t5x.store.edits import Edits, content_mark
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import TrainingLength

_UNMOUNTED = "so nothing was changed; check that its drive is mounted, or give --force"


def sync(old: StoredIndex, source: Source | None, given: SyncArguments) -> SyncChanges:
    length, before = TrainingLength(given.get("steps"), given.get("minutes")), Contents.of(old)
    if source is None:
        source = locating.recorded_source(old)
        console.note(f"Syncing with {source}.")
    if is_path(source) and not libraries.is_named(source) and not Path(source).exists():
        raise DsiError(
            f"{source} is missing, so nothing was changed; mount it, or give its new place"
        )
    reading, edits = ReadOptions.among("documents", given), before.edits
    if given.get("reset"):
        edits = Edits(last_rows=edits.last_rows)
    elif before.source:
        reading = before.source.reading.joined(reading, is_path(source) and Path(source).is_dir())

    known = before.by_id
    corpus, edits = with_known_ids(read_corpus(source, reading, known=known), known, edits)
    documents, edits = _as_edited(corpus, known, edits)
    documents |= _unreadable(corpus, {n: d for n, d in known.items() if n not in documents})
    changes = compared(known, list(documents.values()))
    if not given.get("force"):
        _require_mounted(corpus, {n: d for n, d in known.items() if n not in edits.added}, changes)
    if not given.get("dry_run"):
        after = dataclasses.replace(
            before,
            documents=list(documents.values()),
            text_root=corpus.text_root or (before.text_root if edits.added else None),
            source=locating.source_record(source, reading, Path(old.location)),
            edits=edits,
        )
        change(old, before, after, MoreTraining(length=length))
    return changes


def compared(known: Mapping[str, Document], documents: Sequence[Document]) -> SyncChanges:
    ids = {document.id for document in documents}
    changes = SyncChanges([], [], [name for name in known if name not in ids], [])
    for document in documents:
        if (old := known.get(document.id)) is None:
            changes.added.append(document.id)
        elif old._replace(file=document.file) != document:
            changes.replaced.append(document.id)
        else:
            changes.unchanged.append(document.id)
    return changes


def without_removed(corpus: Corpus, edits: Edits) -> list[Document]:
    removed = edits.among_removed(corpus.documents, corpus.numbered)
    if names := sorted(removed - edits.added.keys()):
        count = console.counted(len(names), "document")
        console.note(
            f"Left out {count} that dsi remove took out: {console.first_few(names)}. "
            "To bring one back, name it to dsi add."
        )
    return [document for document in corpus.documents if document.id not in removed]


def _as_edited(
    corpus: Corpus, known: Mapping[str, Document], edits: Edits
) -> tuple[dict[str, Document], Edits]:
    """A document that was added by hand stays, until the source has a newer one under its id."""
    documents = {document.id: document for document in without_removed(corpus, edits)}
    added = {
        name: replaced
        for name, replaced in edits.added.items()
        if name not in documents or content_mark(documents[name]) == replaced
    }
    return documents | {name: known[name] for name in added}, dataclasses.replace(
        edits, added=added
    )


def _unreadable(corpus: Corpus, missing: Mapping[str, Document]) -> dict[str, Document]:
    """Those of the missing documents whose files may still be there."""
    files = set(corpus.unreadable)
    folders = tuple(name for name in files if name.endswith("/") or not name)
    kept = {
        name: document
        for name, document in missing.items()
        if name in files or name.startswith(folders) or (files and not document.file)
    }
    if kept:
        count = console.counted(len(kept), "document")
        console.note(f"Kept {count} that could not be read again: {console.first_few(list(kept))}")
    return kept


def _require_mounted(corpus: Corpus, own: Mapping[str, Document], changes: SyncChanges) -> None:
    """A drive that is not mounted leaves an empty folder, or one with other files."""
    texts = {document.text for document in own.values()}
    if (
        own
        and own.keys() <= set(changes.removed)
        and texts.isdisjoint(d.text for d in corpus.documents)
    ):
        raise DsiError(f"the source has none of the index's {len(own):,} documents, {_UNMOUNTED}")
    folders = {folder for name in changes.removed for folder in Path(name).parents[:-1]}
    for folder in sorted(folders) if corpus.text_root else ():
        if (path := Path(str(corpus.text_root), folder)).is_dir() and not any(path.iterdir()):
            raise DsiError(f"{path} has become empty, {_UNMOUNTED}")
