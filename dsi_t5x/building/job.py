"""Everything that an index is built from, read and checked before any slow work."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator

from dsi_t5x import console
from dsi_t5x.building.docid_choice import DocidChoice
from dsi_t5x.corpus.columns import Columns
from dsi_t5x.corpus.generated import Generated
from dsi_t5x.corpus.reader import Source
from dsi_t5x.corpus.records import Query
from dsi_t5x.corpus.sources import Corpus, Judged
from dsi_t5x.corpus.splits import Split
from dsi_t5x.errors import DsiError
from dsi_t5x.settings import Settings
from dsi_t5x.training.budget import Length

EVALUATION = "evaluation queries"
LENGTH = "steps or minutes"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Job:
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
        """The source's test split. No build depends on it, so a broken one is left out."""
        if test := self.corpus.splits.get("test"):
            try:
                return Split.read(*test, self.corpus.places)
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
    corpus: Corpus,
    queries: Source | None,
    qrels: Source | None,
    dev_qrels: Source | None,
    columns: Columns | None = None,
) -> tuple[Split, Split]:
    """The training and `dev` splits. The corpus's source brings what is not given, if it can."""
    if isinstance(queries, Iterator):  # Both splits read them.
        queries = list(queries)
    train, dev = corpus.splits.get("train"), corpus.splits.get("dev")
    if queries is not None and qrels is None and dev_qrels is None and train is None:
        raise DsiError("queries are given without judgements; give qrels too")
    if queries is None and corpus.splits:
        queries = (train or next(iter(corpus.splits.values()))).queries

    def read(qrels: Source | None, brought: Judged | None) -> Split:
        if qrels is not None:
            return Split.read(queries, qrels, corpus.places, columns)
        return Split.read(*brought, corpus.places, columns) if brought else Split()

    if train and queries is not None:
        train = train._replace(queries=queries)
    return read(qrels, train), read(dev_qrels, dev)


def digest(value: object) -> str:
    hasher = hashlib.sha256()
    for item in value if isinstance(value, list) else [value]:
        hasher.update(json.dumps(item).encode() + b"\n")
    return hasher.hexdigest()
