"""`dsi sync`: makes an index match its source, but for what the user did by hand."""

from pathlib import Path

from dsi_t5x import console
from dsi_t5x.app.arguments import SyncArguments
from dsi_t5x.app.corpus.folders import by_globs
from dsi_t5x.app.corpus.formats import libraries
from dsi_t5x.app.corpus.options import ReadOptions
from dsi_t5x.app.corpus.reader import Source, is_path
from dsi_t5x.app.corpus.sources import Corpus, Known, read_corpus
from dsi_t5x.app.indexing import locating
from dsi_t5x.app.indexing.admitting import admitted
from dsi_t5x.app.indexing.change import MoreTraining, change
from dsi_t5x.app.indexing.contents import Contents
from dsi_t5x.app.store.edits import Edits, content_mark
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.tiger import reads_histories
from dsi_t5x.records import SyncChanges

_UNMOUNTED = "so nothing was changed; check that its drive is mounted, or give --force"


def sync(old: StoredIndex, source: Source | None, given: SyncArguments) -> SyncChanges:
    length, before = TrainingLength(given.get("steps"), given.get("minutes")), Contents.of(old)
    if reads_histories(before.settings):
        raise DsiError("histories cannot be synced; index them again, or add items with dsi add")
    if source is None:
        if (source := before.source) is None:
            raise DsiError(f"{old.location} records no source; give the source to sync with")
        console.note(f"Syncing with {source}.")
    if is_path(source) and not libraries.is_named(source) and not Path(source).exists():
        raise DsiError(f"{source} is missing, so nothing was changed; mount it, or give its place")
    reading = options = ReadOptions.of("documents", **given)
    known, edits = before.by_id, before.edits
    if given.get("reset"):
        edits = Edits(last_rows=edits.last_rows)
    else:
        reading = before.reading.joined(options, is_path(source) and Path(source).is_dir())

    corpus = read_corpus(source, reading, known=known)
    documents = admitted(corpus, known, edits)
    folder = corpus.text_root if corpus.text_root == locating.source_path(source) else None
    added = _still_added(edits, known, documents, folder, options)
    documents |= {name: known[name] for name in added}
    documents |= _unreadable(corpus, {n: d for n, d in known.items() if n not in documents})
    changes = before.compared(documents)
    if not given.get("force"):
        _require_mounted(corpus, {n: d for n, d in known.items() if n not in added}, changes)
    if not given.get("dry_run"):
        after = before.with_documents(
            documents,
            text_root=corpus.text_root or (before.text_root if added else None),
            source=locating.source_path(source),
            reading=reading,
            edits=edits._replace(added=added),
        )
        change(old, before, after, MoreTraining(length))
    return changes


def _still_added(
    edits: Edits, known: Known, found: Known, folder: str | None, options: ReadOptions
) -> dict[str, str]:
    """What was added by hand stays, until the source has a newer text or the user takes it out."""
    files = {name: known[name] for name in edits.added if known[name].file}
    is_wanted = by_globs(ReadOptions(exclude=options.exclude))
    taken_out = {*locating.gone_files(files, folder), *(n for n in files if not is_wanted(n))}

    def is_superseded(name: str) -> bool:
        if name not in found or found[name] == known[name]:
            return name in found
        was_removed = not known[name].file and edits.keeps_out(found[name], is_numbered=False)
        return not was_removed and content_mark(found[name]) != edits.added[name]

    return {n: old for n, old in edits.added.items() if not (n in taken_out or is_superseded(n))}


def _unreadable(corpus: Corpus, missing: Known) -> Known:
    """Those of the missing documents whose files may still be there. Any table may hold a row."""
    files, of_tables = set(corpus.unreadable), not corpus.documents[0].file
    folders = tuple(name for name in files if name.endswith("/") or not name)
    kept = [n for n in missing if n in files or n.startswith(folders) or (files and of_tables)]
    if kept:
        count = console.counted(len(kept), "document")
        console.note(f"Kept {count} that could not be read again: {console.first_few(kept)}")
    return {name: missing[name] for name in kept}


def _require_mounted(corpus: Corpus, own: Known, changes: SyncChanges) -> None:
    """A drive that is not mounted leaves an empty folder, or one with other files."""
    texts, are_all_gone = {d.text for d in own.values()}, own.keys() <= set(changes.removed)
    if own and are_all_gone and texts.isdisjoint(d.text for d in corpus.documents):
        raise DsiError(f"the source has none of the index's {len(own):,} documents, {_UNMOUNTED}")
    folders = {folder for name in changes.removed for folder in Path(name).parents[:-1]}
    for folder in sorted(folders) if corpus.text_root else ():
        if (path := Path(str(corpus.text_root), folder)).is_dir() and not any(path.iterdir()):
            raise DsiError(f"{path} has become empty, {_UNMOUNTED}")
