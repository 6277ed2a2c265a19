"""Everything that an index is built from, read and checked before any slow work."""

import dataclasses
import hashlib
import json
from collections.abc import Container, Iterator
from pathlib import Path

from dsi_t5x import console
from dsi_t5x.building.docid_choice import DocidChoice
from dsi_t5x.corpus.generated import Generated
from dsi_t5x.corpus.records import Query
from dsi_t5x.corpus.sources import Corpus, Source, is_beir
from dsi_t5x.corpus.splits import Split, beir_qrels, beir_queries
from dsi_t5x.errors import DsiError
from dsi_t5x.settings import Settings
from dsi_t5x.training.budget import Length

EVALUATION = "evaluation queries"
LENGTH = "steps or minutes"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    source: Source
    corpus: Corpus
    train: Split
    dev: Split
    docids: DocidChoice
    recipe: str
    settings: Settings
    seed: int
    length: Length
    generated: Generated | None
    """The user's own generated queries."""

    @property
    def pairs(self) -> list[tuple[Query, str]]:
        """The retrieval task: each training query with each relevant document's id."""
        return list(self.train.pairs(self.corpus.places))

    def read_test(self) -> Split:
        """A BEIR folder's test split. No build depends on it, so a broken one is left out."""
        if is_beir(self.source) and (qrels := _if_present(beir_qrels(self.source, "test"))):
            try:
                return Split.read(beir_queries(self.source), qrels, self.corpus.places)
            except DsiError as error:
                console.note(f"The test split is left out: {error}")
        return Split()

    def digests(self, test: Split) -> dict[str, str]:
        """A digest of each thing that decides the result, under its name in messages."""
        generation = self.settings.generation
        sampled = generation.per_document and [dataclasses.asdict(generation), self.seed]
        parts = {
            "documents": self.corpus.documents,
            "training queries": self.pairs,
            "generated queries": self.generated or sampled,
            EVALUATION: [[s.queries, s.grades] for s in (self.dev, test)],
            "docids": self.docids.identity,
            "settings": [self.recipe, dataclasses.asdict(self.settings)],
            "seed": self.seed,
            LENGTH: [self.length.steps, self.length.minutes and float(self.length.minutes)],
        }
        return {name: digest(part) for name, part in parts.items()}


def read_splits(
    source: Source,
    queries: Source | None,
    qrels: Source | None,
    dev_qrels: Source | None,
    document_ids: Container[str],
) -> tuple[Split, Split]:
    """The training and `dev` splits. A BEIR folder brings whichever of the files are not given."""
    if isinstance(queries, Iterator):  # Both splits read them.
        queries = list(queries)
    train_queries = dev_queries = queries
    watching_only = dev_qrels is not None
    if is_beir(source):
        if qrels is None:
            qrels = _if_present(beir_qrels(source, "train"))
        if queries is None:
            train_queries = beir_queries(source)
        if queries is None or dev_qrels is None:
            dev_queries = beir_queries(source)
        if dev_qrels is None:
            dev_qrels = _if_present(beir_qrels(source, "dev"))
    if queries is not None and qrels is None and not watching_only:
        raise DsiError("queries are given without judgements; give qrels too")

    def read(queries: Source | None, qrels: Source | None) -> Split:
        if qrels is None:
            return Split()
        if queries is None:
            raise DsiError("judgements are given without queries; give the queries too")
        return Split.read(queries, qrels, document_ids)

    return read(train_queries, qrels), read(dev_queries, dev_qrels)


def _if_present(path: Path) -> Path | None:
    return path if path.exists() else None


def digest(value: object) -> str:
    hasher = hashlib.sha256()
    for item in value if isinstance(value, list) else [value]:
        hasher.update(json.dumps(item).encode() + b"\n")
    return hasher.hexdigest()
