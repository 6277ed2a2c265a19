"""An index folder: a data folder that also knows its source, its edits and its curves."""

import functools
import json
from collections.abc import Collection
from typing import Any, Self

import pydantic

from dsi_t5x.app import models  # noqa: F401  (a manifest may name any of them)
from dsi_t5x.app.corpus.options import ReadOptions
from dsi_t5x.app.corpus.training_data import TrainingData
from dsi_t5x.app.store import upgrades
from dsi_t5x.app.store.build_folder import BuildFolder
from dsi_t5x.app.store.edits import Edits
from dsi_t5x.docids.levels import levels
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.records import Document
from dsi_t5x.store.data_folder import DataFolder
from dsi_t5x.store.manifest import Manifest, SourceRecord


class StoredIndex(DataFolder):
    files: BuildFolder
    files_class = BuildFolder

    @classmethod
    def unfinished(
        cls, manifest: Manifest, files: BuildFolder, table: DocidTable, tokenizer: Tokenizer
    ) -> Self:
        """A build that is being written, with the parts that are still in memory."""
        stored = cls(str(files.path.parent), manifest, files)
        vars(stored).update(table=table, tokenizer=tokenizer)
        return stored

    @functools.cached_property
    def source(self) -> SourceRecord:
        root = self.manifest.text_root
        return self.manifest.source or SourceRecord(upgrades.source(self.table.rows, root), None)

    @functools.cached_property
    def reading(self) -> ReadOptions:
        """How the source was read."""
        return pydantic.TypeAdapter(ReadOptions).validate_python(self.source.reading)

    def edits(self, documents: Collection[Document]) -> Edits:
        if self.manifest.version >= 3:
            return self.files.read_edits()
        return upgrades.edits(documents, self.source.path, self.manifest.text_root)

    def training_data(self) -> TrainingData:
        """Before version 3, the queries of removed documents stayed in the folder."""
        data = TrainingData(
            **{name: self.split(name) for name in self.manifest.splits},
            generated=dict(self.files.generated()),
            teacher_scores=self.files.read_teacher_scores(),
        )
        if self.manifest.version >= 3 or not self.manifest.training:
            return data
        named = {*data.generated, *data.train.relevant_documents, *data.dev.relevant_documents}
        return data.without(named - self.table.rows.keys(), (), ())

    def facts(self) -> dict[str, Any]:
        """What `dsi info --json` prints."""
        manifest = json.loads(self.manifest.to_json())
        training = self.trained_on(self.manifest.settings.tasks)
        judged = (own for name in self.manifest.splits for own in self.split(name).grades.values())
        return {
            "recipe": manifest["recipe"],
            "documents": manifest["documents"],
            "passages": manifest["passages"],
            "training_queries": len(training.queries),
            "seen_documents": len(training.relevant_documents & self.table.rows.keys()),
            "docids": manifest["docids"],
            "longest_docid": self.trie.depth,
            "levels": [level._asdict() for level in levels(self.table, judged)],
            "docid_table": str(self.files.docids),
            "format_version": manifest["version"],
            **{name: manifest[name] for name in ("seed", "training", "settings")},
        }
