"""A new build of an index with other documents, which replaces the old one in a single rename."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsi_t5x.corpus.generated import GeneratedQueries
from dsi_t5x.corpus.records import Document
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.errors import DsiError
from dsi_t5x.indexing.job import document_digests
from dsi_t5x.models.choice import create_model
from dsi_t5x.nn.params import Params
from dsi_t5x.store import remote, writer
from dsi_t5x.store.build_folder import BENCHMARK, BULKY
from dsi_t5x.store.manifest import VERSION, SourceRecord, read_manifest
from dsi_t5x.store.stored_index import StoredIndex


def open_for_change(opened: StoredIndex) -> StoredIndex:
    if remote.is_remote(location := opened.location):
        raise DsiError(f"{location} is in a bucket; change a local copy, and copy that there")
    stored = StoredIndex.open(location, checked_at=opened.checked_at)
    if stored.manifest == opened.manifest:
        stored = opened  # It has read the trie and the tokenizer already.
    if stored.manifest.training is None:
        raise DsiError(
            f"{location} is prepared but not trained; change the corpus and prepare it again"
        )
    writer.tidy(Path(location))
    return stored


@dataclasses.dataclass
class Revision:
    """The new build, with the weights and generated queries that it will be given."""

    stored: StoredIndex
    params: Params
    generated: GeneratedQueries


@contextlib.contextmanager
def revising(
    old: StoredIndex,
    table: DocidTable,
    documents: Sequence[Document],
    params: Params,
    generated: GeneratedQueries,
    text_root: str | None,
    source: SourceRecord | None,
) -> Iterator[Revision]:
    """Writes `documents` under `table`, and commits them when the block ends."""
    out, contents = Path(old.location), document_digests(documents)
    with writer.new_build(out, contents | {"docid table": table.fingerprint}) as folder:
        if read_manifest(out) != old.manifest:
            raise DsiError(f"another process has just changed {out}; run the command again")
        unchanged = shutil.ignore_patterns(*BULKY, BENCHMARK, writer.MARKER)
        shutil.copytree(old.files.path, folder.path, ignore=unchanged, dirs_exist_ok=True)
        folder.write_corpus(documents, table)
        manifest = dataclasses.replace(
            old.manifest,
            build=folder.path.name,
            docid_fingerprint=table.fingerprint,
            documents=len(documents),
            passages=len(table.live),
            training_pairs=sum(1 for _ in old.split("train").pairs(table.rows)),
            text_root=text_root,
            source=source,
            version=VERSION,
            inputs=old.manifest.inputs | contents,
        )
        kept = {name: queries for name, queries in generated.items() if name in table.rows}
        revision = Revision(
            StoredIndex.unfinished(manifest, folder, table, old.tokenizer), params, kept
        )
        yield revision
        model = create_model(manifest.settings, old.tokenizer)
        folder.write_weights(model.forget(revision.params, table), table.fingerprint)
        folder.write_generated(revision.generated)
        shutil.rmtree(folder.examples, ignore_errors=True)
        pairs = sum(map(len, revision.generated.values()))
        writer.commit(folder, dataclasses.replace(manifest, generated_pairs=pairs))
