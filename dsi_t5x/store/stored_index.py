"""The data in an index folder, trained or not: all that a run needs besides its settings."""

import dataclasses
import functools
import json
import time
from collections.abc import Callable, Collection
from typing import Any, Self

from dsi_t5x.app.corpus.training_data import TrainingData
from dsi_t5x.app.store.edits import Edits
from dsi_t5x.docids.levels import levels
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.records import Document
from dsi_t5x.settings import Tasks
from dsi_t5x.store import integrity, remote, upgrades
from dsi_t5x.store.build_folder import BULKY, CACHE, GENERATED, WEIGHTS, BuildFolder
from dsi_t5x.store.manifest import MANIFEST, Manifest, SourceRecord, read_manifest
from dsi_t5x.store.splits import Split
from dsi_t5x.store.training_queries import GeneratedQueries


@dataclasses.dataclass(frozen=True, eq=False)
class StoredIndex:
    """Reads each part when it is first asked for."""

    location: str
    manifest: Manifest
    files: BuildFolder
    checked_at: float = 0
    """When its files were last known to be whole, as a `time.time`."""

    @classmethod
    def open(cls, location: str, *, whole: bool = False, checked_at: float = 0) -> Self:
        """Opens a folder. Unless `whole`, a remote one's documents and weights are not fetched."""
        if remote.is_remote(location) and not remote.exists(remote.join(location, MANIFEST)):
            raise DsiError(f"{location} holds no {MANIFEST}; prepare the data there first")
        folder = remote.local_copy(location, (CACHE,) if whole else (CACHE, *BULKY))
        manifest = read_manifest(folder)
        integrity.require_plain([build := folder / manifest.build])
        skipped = BULKY if remote.is_remote(location) and not whole else ()
        files = {name: written for name, written in manifest.files.items() if name not in skipped}
        now = time.time()
        integrity.require_intact(build, files, checked_at)
        return cls(location, manifest, BuildFolder(build), now)

    @classmethod
    def unfinished(
        cls, manifest: Manifest, files: BuildFolder, table: DocidTable, tokenizer: Tokenizer
    ) -> Self:
        """A build that is being written, with the parts that are still in memory."""
        stored = cls(str(files.path.parent), manifest, files)
        vars(stored).update(table=table, tokenizer=tokenizer)
        return stored

    @property
    def examples(self) -> str:
        """Where the TFRecord files are, which TensorFlow reads in place."""
        return remote.join(self.location, self.manifest.build, self.files.examples.name)

    @functools.cached_property
    def table(self) -> DocidTable:
        return self.files.read_docids(self.manifest.docid_fingerprint, self.trie)

    @functools.cached_property
    def trie(self) -> Trie:
        return self.files.read_trie(self.manifest.docid_fingerprint)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.files.tokenizer)

    def split(self, name: str) -> Split:
        """A stored split, or an empty one."""
        is_stored = name in self.manifest.splits
        return self.files.read_split(name, self.table.rows) if is_stored else Split()

    @functools.cached_property
    def source(self) -> SourceRecord:
        root = self.manifest.text_root
        return self.manifest.source or SourceRecord(upgrades.source(self.table.rows, root), None)

    def edits(self, documents: Collection[Document]) -> Edits:
        if self.manifest.version >= 3:
            return self.files.read_edits()
        return upgrades.edits(documents, self.source.path, self.manifest.text_root)

    def training_data(self) -> TrainingData:
        """Before version 3, the queries of removed documents stayed in the folder."""
        data = TrainingData(
            **{name: self.split(name) for name in self.manifest.splits},
            generated=self.files.read_generated(),
            teacher_scores=self.files.read_teacher_scores(),
        )
        if self.manifest.version >= 3 or not self.manifest.training:
            return data
        named = {*data.generated, *data.train.relevant_documents, *data.dev.relevant_documents}
        return data.without(named - self.table.rows.keys(), (), ())

    def trained_on(self, tasks: Tasks) -> Split:
        """The queries that a run with these settings trains on."""
        return self.split("train") if tasks.retrieval_rate else Split()

    def generated_for(self, tasks: Tasks) -> GeneratedQueries:
        """The generated queries that a run with these settings trains on."""
        if not (tasks.generated_rate and self.manifest.generated_pairs):
            return {}
        return self._files_with(GENERATED).read_generated()

    def map_weights(self) -> Callable[[], Params]:
        return self._files_with(WEIGHTS).map_weights(self.manifest.docid_fingerprint)

    def _files_with(self, name: str) -> BuildFolder:
        """A remote folder's file is fetched now, if it was left out."""
        if not remote.is_remote(self.location) or (self.files.path / name).exists():
            return self.files
        location = remote.join(self.location, self.manifest.build, name)
        return BuildFolder(remote.local_file(location).parent)

    def read_weights(self) -> Params:
        return self.map_weights()()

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

    def require_split(self, name: str) -> None:
        if name not in self.manifest.splits:
            raise DsiError(
                f"{self.location} has no split {name!r} (it has {list(self.manifest.splits)}); "
                f"prepare it from a BEIR folder with qrels/{name}.tsv"
            )
