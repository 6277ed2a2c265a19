"""An index's answers to judged queries."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any, NamedTuple, Self

from dsi_t5x.corpus.reader import PathLike, Source
from dsi_t5x.corpus.reading import USUAL, Reading
from dsi_t5x.corpus.records import Document
from dsi_t5x.corpus.splits import Split, read_dataset
from dsi_t5x.docids.trie import NONE
from dsi_t5x.evaluation import summary
from dsi_t5x.search.retriever import Retriever
from dsi_t5x.search.snapshot import Snapshot
from dsi_t5x.store.manifest import MANIFEST, is_manifest
from dsi_t5x.store.stored_index import StoredIndex


class EvaluationSet(NamedTuple):
    """Where the judged queries are, as `Index.evaluate` is told."""

    dataset: PathLike | None
    split: str
    queries: Source | None
    qrels: Source | None
    reading: Reading = USUAL

    def read(self, snapshot: Snapshot) -> Split:
        dataset, split, queries, qrels, reading = self
        if dataset is not None and is_manifest(Path(dataset, MANIFEST)):
            stored = StoredIndex.open(os.fspath(dataset))
            stored.require_split(split)
            own_queries, own_qrels = stored.files.split_files(split)
            dataset, queries, qrels = None, queries or own_queries, qrels or own_qrels
        ids = snapshot.stored.table.rows
        judged = read_dataset(dataset, split, queries, qrels, ids, reading)
        return judged.beside(lambda name: snapshot.document(name) if name in ids else None)


@dataclasses.dataclass(frozen=True, eq=False)
class Answers:
    stored: StoredIndex
    retriever: Retriever
    judged: Split
    rankings: summary.Rankings

    @classmethod
    def run(cls, snapshot: Snapshot, judged: Split) -> Self:
        stored, retriever = snapshot.stored, snapshot.retriever
        found = retriever.search(
            [query.text for query in judged.queries], summary.depth(judged), "Searching"
        )
        ids = stored.table.ids
        rankings = {
            query.id: [(None if row == NONE else ids[row], score) for row, score in hits]
            for query, hits in zip(judged.queries, found, strict=True)
        }
        return cls(stored, retriever, judged, summary.scored(rankings, judged))

    @functools.cached_property
    def documents(self) -> list[Document]:
        return self.stored.files.read_documents(self.stored.table)

    def scores(self, baselines: bool) -> dict[str, Any]:
        """What `dsi eval --json` prints."""
        manifest = self.stored.manifest
        training = self.stored.trained_on(manifest.settings.tasks)
        result = {"recipe": manifest.recipe} | summary.summary(
            self.rankings,
            self.judged,
            training,
            self.stored.generated_for(manifest.settings.tasks),
            constrained=manifest.settings.decoding.constrained,
        )
        if baselines:
            result["baselines"] = summary.baselines(self.documents, self.judged, training)
        return result
