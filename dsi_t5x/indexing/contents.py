"""All that an index holds beside its docids and weights. Every command writes a build from one."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Self

from dsi_t5x import recipes
from dsi_t5x.corpus.training_data import TrainingData
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.indexing import locating
from dsi_t5x.models.choice import unused_settings
from dsi_t5x.models.passages import Pairs
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.records import Document
from dsi_t5x.settings import Settings
from dsi_t5x.store.build_folder import BuildFolder
from dsi_t5x.store.edits import Edits
from dsi_t5x.store.manifest import Manifest, SourceRecord
from dsi_t5x.store.stored_index import StoredIndex


@dataclasses.dataclass(frozen=True, kw_only=True)
class Contents:
    documents: Sequence[Document]
    data: TrainingData
    text_root: str | None
    """The folder that ids made from paths are relative to."""
    source: SourceRecord | None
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
            source=locating.record_now(stored, root),
            edits=stored.edits(documents),
            recipe=manifest.recipe,
            docids=manifest.docids,
            settings=manifest.settings,
            seed=manifest.seed,
        )

    @functools.cached_property
    def by_id(self) -> dict[str, Document]:
        return {document.id: document for document in self.documents}

    @property
    def pairs(self) -> Pairs:
        return self.data.pairs(self.by_id, self.settings.tasks)

    def write(
        self,
        folder: BuildFolder,
        table: DocidTable,
        tokenizer: Tokenizer,
        inputs: Mapping[str, str],
    ) -> StoredIndex:
        """Writes all but the weights and the examples, and returns that as a prepared index."""
        folder.write_corpus([self.by_id[name] for name in table.rows], table)
        folder.write_tokenizer(tokenizer)
        folder.write_gin(recipes.as_gin(self.settings, unused_settings(self.settings, self.docids)))
        for name, split in self.data.splits.items():
            folder.write_split(name, split.beside(self.by_id.get))
        folder.write_generated(self.data.generated)
        folder.write_teacher_scores(self.data.teacher_scores)
        folder.write_edits(self.edits)
        manifest = Manifest(
            build=folder.path.name,
            recipe=self.recipe,
            docids=self.docids,
            seed=self.seed,
            settings=self.settings,
            inputs=dict(inputs),
            docid_fingerprint=table.fingerprint,
            documents=len(table.rows),
            passages=len(table.live),
            training_pairs=sum(1 for _ in self.data.train.pairs(table.rows)),
            generated_pairs=sum(len(self.data.generated.get(name, ())) for name in table.rows),
            text_root=self.text_root,
            source=self.source,
            splits=tuple(self.data.splits),
            training=None,
        )
        return StoredIndex.unfinished(manifest, folder, table, tokenizer)
