"""An index's answers to judged queries."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dsi_t5x.app.corpus.histories import split_of_histories
from dsi_t5x.app.corpus.options import ReadOptions
from dsi_t5x.app.corpus.reader import PathLike, Source
from dsi_t5x.app.corpus.splits import read_dataset
from dsi_t5x.app.corpus.writing import require_writable, write_table
from dsi_t5x.app.evaluation.baselines import baseline_runs, most_popular
from dsi_t5x.app.evaluation.run_files import write_run
from dsi_t5x.app.search.snapshot import Snapshot
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.docids.trie import NONE
from dsi_t5x.evaluation import summary
from dsi_t5x.evaluation.measures import MEASURES, Measures, by_query
from dsi_t5x.evaluation.trec import TrecRun
from dsi_t5x.methods.tiger import reads_histories
from dsi_t5x.records import Document
from dsi_t5x.store.manifest import MANIFEST, is_manifest
from dsi_t5x.store.splits import Split
from dsi_t5x.store.table_file import as_text


def read_judged(
    snapshot: Snapshot,
    dataset: PathLike | None,
    split: str,
    queries: Source | None = None,
    qrels: Source | None = None,
    **reading: Any,
) -> Split:
    """The queries to score an index on, from the arguments of `Index.evaluate`."""
    if dataset is not None and is_manifest(Path(dataset, MANIFEST)):
        stored = StoredIndex.open(os.fspath(dataset))
        stored.require_split(split)
        own_queries, own_qrels = stored.files.split_files(split)
        dataset, queries, qrels = None, queries or own_queries, qrels or own_qrels
    ids, options = snapshot.stored.table.rows, ReadOptions.of("queries", **reading)
    if dataset and qrels is None and reads_histories(snapshot.stored.manifest.settings):
        own, source = ReadOptions.of("histories", **reading), snapshot.stored.source
        if Path(dataset).resolve().name == Path(source.path or "").name:  # The flags were for it.
            own = snapshot.stored.reading.joined(own, False)
        queries, qrels = split_of_histories(dataset, split, own)
    judged = read_dataset(dataset, split, queries, qrels, ids, options)
    return judged.beside(lambda name: snapshot.document(name) if name in ids else None)


@dataclasses.dataclass(frozen=True, eq=False)
class Answers:
    snapshot: Snapshot
    judged: Split
    with_baselines: bool
    measures: Measures = dataclasses.field(default_factory=lambda: MEASURES)
    beam: int | None = None

    @functools.cached_property
    def rankings(self) -> summary.Rankings:
        snapshot, judged = self.snapshot, self.judged
        retriever, depth = snapshot.searching(summary.depth(judged, self.measures), self.beam)
        found = retriever.search([query.text for query in judged.queries], depth, "Searching")
        ids = snapshot.stored.table.ids
        rankings = {
            query.id: [(None if row == NONE else ids[row], score) for row, score in hits]
            for query, hits in zip(judged.queries, found, strict=True)
        }
        return summary.scored(rankings, judged, self.measures)

    @functools.cached_property
    def documents(self) -> list[Document]:
        return self.snapshot.stored.files.read_documents(self.snapshot.stored.table)

    @functools.cached_property
    def training(self) -> Split:
        return self.snapshot.stored.trained_on(self.snapshot.stored.manifest.settings.tasks)

    @functools.cached_property
    def baselines(self) -> dict[str, TrecRun]:
        """These go deeper than the measures read."""
        queries, depth = self.judged.queries, summary.depth(self.judged, self.measures)
        if not self.with_baselines:
            return {}
        if reads_histories((stored := self.snapshot.stored).manifest.settings):
            return {"most_popular": most_popular(stored.table.rows, queries, depth, self.training)}
        return baseline_runs(self.documents, queries, depth, self.training)

    @functools.cached_property
    def runs(self) -> dict[str, TrecRun]:
        runs = {"dsi": summary.as_run(self.rankings), **self.baselines}
        return {name: summary.scored(run, self.judged, self.measures) for name, run in runs.items()}

    def scores(self) -> dict[str, Any]:
        """What `dsi eval --json` prints."""
        stored, model = self.snapshot.stored, self.snapshot.retriever.model
        generated = stored.generated_for(model.settings.tasks)
        result = {"recipe": stored.manifest.recipe} | summary.summary(
            self.rankings, self.judged, self.training, generated, model, self.measures
        )
        if self.baselines:
            result["baselines"] = {
                name: summary.seen_and_unseen(
                    self.runs[name], self.judged, self.training, self.measures
                )
                for name in self.baselines
            }
        return result

    def by_query(self) -> Iterator[Sequence[object]]:
        """A header, and then a row for each system and query."""
        judged, seen = self.judged, summary.seen_queries(self.judged, self.training)
        yield "system", "query_id", "query", "seen", *self.measures
        for system, run in self.runs.items():
            columns = by_query(run, judged.grades, judged.lesser, self.measures).values()
            for (name, text), *values in zip(judged.queries, *columns, strict=True):
                yield system, as_text(name), as_text(text), int(name in seen), *values


@dataclasses.dataclass(frozen=True)
class Outputs:
    """The files that an evaluation writes. They are checked before it starts."""

    run: PathLike | None
    runs: PathLike | None
    per_query: PathLike | None

    def __post_init__(self) -> None:
        if self.runs is not None:
            Path(self.runs).mkdir(parents=True, exist_ok=True)
        for path in (self.run, self.runs and Path(self.runs, "dsi.run"), self.per_query):
            if path is not None:
                require_writable(Path(path))

    def write(self, answers: Answers) -> None:
        recipe = answers.snapshot.stored.manifest.recipe
        if self.run is not None:
            write_run(answers.runs["dsi"], Path(self.run), recipe)
        if self.runs is not None:
            for name, run in answers.runs.items():
                write_run(run, Path(self.runs, f"{name}.run"), recipe if name == "dsi" else name)
        if self.per_query is not None:
            write_table(Path(self.per_query), answers.by_query(), ",")
