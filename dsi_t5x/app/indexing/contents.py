"""All that an index holds beside its docids and weights. Every command writes a build from one."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

from dsi_t5x import recipes
from dsi_t5x.app.corpus import spool
from dsi_t5x.app.corpus.options import USUAL, ReadOptions
from dsi_t5x.app.corpus.sources import Known
from dsi_t5x.app.corpus.training_data import TrainingData
from dsi_t5x.app.indexing import erasing, locating
from dsi_t5x.app.store.build_folder import BuildFolder
from dsi_t5x.app.store.edits import Edits
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.methods.word_sets.words import Sets
from dsi_t5x.models.choice import applied
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.records import Document, SyncChanges
from dsi_t5x.settings import Settings
from dsi_t5x.store.manifest import Manifest, SourceRecord


@dataclasses.dataclass(frozen=True)
class Contents:
    documents: Sequence[Document]
    text_root: str | None
    """The folder that ids made from paths are relative to."""
    source: str | None
    reading: ReadOptions = USUAL
    data: TrainingData = dataclasses.field(default_factory=TrainingData)
    edits: Edits = dataclasses.field(default_factory=Edits)
    recipe: str = ""
    docids: str = ""
    """Their kind."""
    settings: Settings = dataclasses.field(default_factory=Settings)
    seed: int = 0

    @classmethod
    def of(cls, stored: StoredIndex) -> Self:
        """With the paths of its files as they are now."""
        manifest, root = stored.manifest, locating.text_root(stored)
        documents = stored.files.read_documents(stored.table)
        return cls(
            documents=documents,
            data=stored.training_data(),
            text_root=root,
            source=locating.recorded_source(stored, root),
            reading=stored.reading,
            edits=stored.edits(documents),
            recipe=manifest.recipe,
            docids=manifest.docids,
            settings=manifest.settings,
            seed=manifest.seed,
        )

    @functools.cached_property
    def by_id(self) -> Known:
        return spool.by_id(self.documents)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return self.data.pairs(self.by_id, self.settings.tasks)

    def compared(self, documents: Known) -> SyncChanges:
        """What would change, if it held these."""
        changes = SyncChanges([], [], [name for name in self.by_id if name not in documents], [])
        for name, new in documents.items():
            if (old := self.by_id.get(name)) is None:
                changes.added.append(name)
            else:
                is_same = old._replace(file=new.file) == new
                (changes.unchanged if is_same else changes.replaced).append(name)
        return changes

    def missing_from(self, documents: Known) -> list[Document]:
        """Its documents that are not among these, or have another text there."""
        cores = {document.core for document in documents.values()}
        return [document for document in self.documents if document.core not in cores]

    def with_documents(self, documents: Known, edits: Edits, **others: Any) -> Self:
        """With these documents, and with no query that was made from a text that has gone."""
        data, language = self.data, self.settings[Sets].language
        if gone := self.missing_from(documents):
            data = erasing.without_queries_of(gone, data, documents, language)
        added = {name: old for name, old in edits.added.items() if name in documents}
        last_rows = edits.highest_rows(self.by_id.keys() - documents.keys())
        edits, listed = Edits(added, edits.removed, last_rows), list(documents.values())
        return dataclasses.replace(self, documents=listed, data=data, edits=edits, **others)

    def write(
        self, folder: BuildFolder, table: DocidTable, tokenizer: Tokenizer, inputs: dict[str, str]
    ) -> StoredIndex:
        """Writes all but the weights, and returns that as a prepared index."""
        folder.write_corpus(spool.Listed(self.by_id, table.rows), table, tokenizer)
        folder.write_gin(recipes.as_gin(self.settings, applied(self.settings, self.docids)))
        folder.write_data(self.data, self.by_id, self.edits)
        index = str(folder.path.parent.resolve()) if self.source or self.text_root else None
        manifest = Manifest(
            build=folder.path.name,
            recipe=self.recipe,
            docids=self.docids,
            seed=self.seed,
            settings=self.settings,
            inputs=inputs,
            docid_fingerprint=table.fingerprint,
            documents=len(table.rows),
            passages=len(table.live),
            training_pairs=(sizes := self.data.sizes(self.by_id))["retrieval"],
            generated_pairs=sizes["generated"],
            text_root=self.text_root,
            source=SourceRecord(self.source, index, dataclasses.asdict(self.reading)),
            splits=tuple(self.data.splits),
            training=None,
        )
        return StoredIndex.unfinished(manifest, folder, table, tokenizer)
