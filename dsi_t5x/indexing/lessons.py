"""What an index learns from beside its documents, and how."""

import dataclasses
from collections.abc import Container
from typing import Self

from dsi_t5x import recipes
from dsi_t5x.corpus.generated import GeneratedQueries
from dsi_t5x.corpus.splits import Split
from dsi_t5x.corpus.teacher import TeacherScores, made_queries
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Model
from dsi_t5x.models.corpus import Pairs, known_pairs
from dsi_t5x.settings import Bindings, Settings
from dsi_t5x.store.build_folder import BuildFolder
from dsi_t5x.store.stored_index import StoredIndex

_PACE = 0.3
"""Of the first run's learning rate, at which a short run would forget more than it learns."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lessons:
    settings: Settings
    train: Split
    dev: Split
    generated: GeneratedQueries
    teacher_scores: TeacherScores
    seed: int
    """Of the order of the examples, and of dropout."""
    pace: float
    """What the next run's learning rate is multiplied by."""

    @classmethod
    def of(cls, stored: StoredIndex) -> Self:
        manifest = stored.manifest
        return cls(
            settings=manifest.settings,
            train=stored.split("train"),
            dev=stored.split("dev"),
            generated=stored.files.read_generated(),
            teacher_scores=stored.files.read_teacher_scores(),
            seed=manifest.seed,
            pace=_PACE if manifest.training and manifest.training.steps else 1,
        )

    @property
    def splits(self) -> dict[str, Split]:
        return {name: s for name, s in (("train", self.train), ("dev", self.dev)) if s.queries}

    def pairs(self, ids: Container[str]) -> Pairs:
        return known_pairs(self.train, self.generated, ids, self.settings.tasks)

    def with_generated(self, more: GeneratedQueries, without: Container[str] = ()) -> Self:
        """New queries follow the old, which so keep the ids that a teacher knows them by."""
        generated = {name: own for name, own in self.generated.items() if name not in without}
        for name, texts in more.items():
            old = generated.get(name, [])
            generated[name] = old + [text for text in texts if text not in old]
        leaving = (name for name in self.generated if name in without)
        gone = {query.id for query in made_queries(self.generated, leaving)}
        scores = {query: own for query, own in self.teacher_scores.items() if query not in gone}
        return dataclasses.replace(self, generated=generated, teacher_scores=scores)

    def write(self, folder: BuildFolder) -> None:
        folder.write_gin(recipes.as_gin(self.settings))
        for name, split in self.splits.items():
            folder.write_split(name, split)
        folder.write_generated(self.generated)
        folder.write_teacher_scores(self.teacher_scores)


def with_teacher(bindings: Bindings) -> Bindings:
    """A teacher's scores turn on a T5's ranking loss, unless its weight is bound."""
    return {**bindings, "ranking": {"t5_weight": 1, **bindings["ranking"]}}


def require_teachable(model: Model) -> None:
    if "margins" not in model.features:
        raise DsiError(
            "this model learns from no teacher; use pag, ripor, or a T5 with Ranking.t5_weight "
            "above 0"
        )
