"""From the arguments of `Index.build` to a `Job`, with every input read and checked."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dsi_t5x import console, recipes
from dsi_t5x.corpus.generated import read_generated_for
from dsi_t5x.corpus.options import USUAL, ReadOptions
from dsi_t5x.corpus.reader import PathLike, Source, is_path
from dsi_t5x.corpus.sources import Corpus, read_corpus, read_text_files_alone
from dsi_t5x.corpus.teacher import read_scores
from dsi_t5x.docids.schemes import QUANTISERS
from dsi_t5x.indexing.docid_choice import DocidChoice
from dsi_t5x.indexing.job import Job, digest, read_splits
from dsi_t5x.indexing.lessons import with_teacher
from dsi_t5x.indexing.locating import source_record
from dsi_t5x.models.choice import complete, model_class
from dsi_t5x.settings import SECTIONS
from dsi_t5x.store import writer
from dsi_t5x.store.manifest import Manifest
from dsi_t5x.training.budget import TrainingLength


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Request:
    source: Source
    out: Path
    queries: Source | None
    qrels: Source | None
    dev_qrels: Source | None
    generated_queries: PathLike | None
    teacher_scores: PathLike | None
    reading: ReadOptions
    recipe: str | None
    model: PathLike | None
    docids: PathLike | None
    embeddings: PathLike | np.ndarray | None
    length: TrainingLength
    seed: int
    gin: Sequence[str]
    prepare_only: bool
    overwrite: bool

    def job(self) -> Job:
        existing, reading = writer.existing_index(self.out, self.overwrite), self.reading
        corpus = self._corpus(None if self.overwrite else existing)
        train, dev = read_splits(corpus, self.queries, self.qrels, self.dev_qrels, reading)
        generated = None
        if self.generated_queries is not None:
            generated = read_generated_for(Path(self.generated_queries), corpus.places, reading)
        before = existing.recipe if existing else None
        docids = self.docids or recipes.default_docids(self.recipe, before, self.gin)
        choice = DocidChoice.read(corpus.places, docids, self.embeddings, self.seed)
        recipe = self.recipe or recipes.choose(
            self.model,
            choice.kind,
            self.gin,
            existing=before,
            needs_fast=self.prepare_only or self.embeddings is not None,
        )
        bindings = recipes.read(recipe, self.model, self.gin)
        settings = complete(with_teacher(bindings) if self.teacher_scores else bindings)
        usual, used = recipes.read(recipe, self.model, ()), ("codes",) * (choice.kind in QUANTISERS)
        for name in model_class(settings).unused_settings:
            if name not in used and bindings[name] != usual[name]:
                console.note(f"The recipe {recipe} has no use for {SECTIONS[name].__name__}.")
        return Job(
            corpus=corpus,
            source=source_record(self.source, reading, self.out),
            train=train,
            dev=dev,
            docids=choice,
            recipe=recipe,
            settings=settings,
            seed=self.seed,
            length=self.length,
            generated=generated,
            teacher_scores=read_scores(Path(self.teacher_scores), reading)
            if self.teacher_scores
            else {},
        )

    def _corpus(self, existing: Manifest | None) -> Corpus:
        """Files that format version 1 passed over do not make its indexes stale."""
        is_folder = is_path(self.source) and Path(self.source).is_dir()
        if (
            existing
            and not existing.source
            and existing.text_root
            and is_folder
            and self.reading == USUAL
        ):
            corpus = read_text_files_alone(str(self.source))
            if digest([d.core for d in corpus.documents]) == existing.inputs.get("documents"):
                console.note("The index holds text files alone. To add other kinds, run dsi sync.")
                return corpus
        return read_corpus(self.source, self.reading)


def read_only(source: Source, **given: Any) -> str:
    """Reads what a build would, and says how much that is."""
    names = "columns", "format", "encoding", "include", "exclude", "min_grade", "accept_mismatch"
    reading = ReadOptions.of("documents", **{name: given[name] for name in names if name in given})
    corpus = read_corpus(source, reading)
    queries, qrels, dev_qrels = map(given.get, ("queries", "qrels", "dev_qrels"))
    train, dev = read_splits(corpus, queries, qrels, dev_qrels, reading)
    return (
        f"Read {console.counted(len(corpus.documents), 'document')}, {len(train.queries):,} "
        f"queries to train on and {len(dev.queries):,} to watch. Nothing was written."
    )
