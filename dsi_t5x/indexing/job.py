"""Everything that an index is built from, read and checked before any slow work."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.corpus.generated import GeneratedQueries
from dsi_t5x.corpus.options import USUAL, ReadOptions
from dsi_t5x.corpus.reader import Source
from dsi_t5x.corpus.sources import Corpus, SplitSources
from dsi_t5x.corpus.splits import Split
from dsi_t5x.corpus.teacher import TeacherScores
from dsi_t5x.errors import DsiError
from dsi_t5x.indexing.docid_choice import DocidChoice
from dsi_t5x.models.choice import code_versions
from dsi_t5x.nn import hub
from dsi_t5x.records import Document
from dsi_t5x.settings import Settings
from dsi_t5x.store.manifest import FURTHER, TEACHER, Manifest, SourceRecord
from dsi_t5x.training.budget import TrainingLength

_EVALUATION = "evaluation queries"
_MODELS = "the files of a model's folder"
_FIELDS = "other columns"
_LENGTH = "steps or minutes"
FROM_T5X = "those of a T5X run"
"""Stands for the digest of the settings, in an index that was made from a checkpoint."""


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    corpus: Corpus
    source: SourceRecord
    train: Split
    dev: Split
    docids: DocidChoice
    recipe: str
    settings: Settings
    seed: int
    length: TrainingLength
    generated: GeneratedQueries | None
    """The user's own generated queries."""
    teacher_scores: TeacherScores

    def describe(self, own_docids: str | None) -> str:
        training = "no judged queries to train on (zero-shot)"
        if self.train.queries and self.settings.tasks.retrieval_rate:
            training = f"{console.counted(len(self.train.queries), 'query', 'queries')} to train on"
        watched = f"{len(self.dev.queries):,}" if self.dev.queries else "none"
        return (
            f"Read {console.counted(len(self.corpus.documents), 'document')}, {training} and "
            f"{watched} to watch. Recipe {self.recipe}, {own_docids or self.docids.kind} docids."
        )

    def read_test(self) -> Split:
        """The source's test split. No build depends on it, so a broken one is left out."""
        if test := self.corpus.splits.get("test"):
            try:
                return Split.read(*test, self.corpus.places, self.source.reading)
            except DsiError as error:
                console.note(f"The test split is left out: {error}")
        return Split()

    def digests(self, test: Split) -> dict[str, str]:
        """A digest of each thing that decides the result, under its name in messages."""
        generation = self.settings.generation
        sampled = generation.per_document and [dataclasses.asdict(generation), self.seed]
        models = (
            self.settings.pretrained.weights,
            self.settings.clustering.encoder,
            generation.model,
        )
        parts: dict[str, object] = {
            "training queries": list(self.train.pairs(self.corpus.places)),
            "generated queries": self.generated or sampled,
            _EVALUATION: [[s.queries, s.grades] for s in (self.dev, test)],
            "docids": self.docids.identity,
            "settings": [self.recipe, dataclasses.asdict(self.settings)],
            _MODELS: [hub.version(model) for model in models if model],
            "seed": self.seed,
            _LENGTH: [self.length.steps, self.length.minutes and float(self.length.minutes)],
        }
        parts |= {TEACHER: self.teacher_scores} if self.teacher_scores else {}
        parts |= {"your code": own} if (own := code_versions(self.settings)) else {}
        digests = {name: digest(part) for name, part in parts.items()}
        return document_digests(self.corpus.documents) | digests

    def is_done(
        self, old: Manifest, digests: dict[str, str], out: Path, prepare_only: bool
    ) -> bool:
        """Whether nothing is left to do. Refuses a folder that was made from something else."""
        ignored = {_LENGTH} if prepare_only or not old.training else set()
        ignored |= {_MODELS, _FIELDS} - old.inputs.keys()  # Format version 1 did not record them.
        if old.training:
            ignored.add(_EVALUATION)
        # A release that adds a setting changes their digest, and an old manifest gets its default.
        is_alike = (old.recipe, old.settings) == (self.recipe, self.settings)
        if is_alike and old.inputs.get("settings") != FROM_T5X:
            ignored.add("settings")
        names = [
            name for name in dict.fromkeys([*digests, TEACHER, FURTHER]) if name not in ignored
        ]
        if changed := [name for name in names if old.inputs.get(name) != digests.get(name)]:
            raise DsiError(
                f"{out} already holds an index, which differs in: {', '.join(changed)}; "
                "choose another folder, or replace it with --overwrite"
            )
        if old.training and old.training.failure:
            raise DsiError(f"{old.training.failure}, and give --overwrite")
        return prepare_only or old.training is not None


def read_splits(
    corpus: Corpus,
    queries: Source | None,
    qrels: Source | None,
    dev_qrels: Source | None,
    reading: ReadOptions = USUAL,
) -> tuple[Split, Split]:
    """The training and `dev` splits. The corpus's source brings what is not given, if it can."""
    if isinstance(queries, Iterator):  # Both splits read them.
        queries = list(queries)
    train, dev = corpus.splits.get("train"), corpus.splits.get("dev")
    if queries is not None and qrels is None and dev_qrels is None and train is None:
        raise DsiError("queries are given without judgements; give qrels too")
    if queries is None and corpus.splits:
        queries = (train or next(iter(corpus.splits.values()))).queries

    def read(qrels: Source | None, brought: SplitSources | None) -> Split:
        if qrels is not None:
            return Split.read(queries, qrels, corpus.places, reading)
        return Split.read(*brought, corpus.places, reading) if brought else Split()

    if train and queries is not None:
        train = train._replace(queries=queries)
    return read(qrels, train), read(dev_qrels, dev)


def document_digests(documents: Sequence[Document]) -> dict[str, str]:
    fields = [[d.id, own] for d in documents if (own := d.fields)]
    return {"documents": digest([d.core for d in documents]), _FIELDS: digest(fields)}


def digest(value: object) -> str:
    hasher = hashlib.sha256()
    for item in value if isinstance(value, list) else [value]:
        hasher.update(json.dumps(item).encode() + b"\n")
    return hasher.hexdigest()
