"""All that an index learns from or is watched on, beside its documents."""

import dataclasses
from collections.abc import Collection, Container, Iterator, Mapping
from pathlib import Path
from typing import Self

from dsi_t5x import console
from dsi_t5x.app.arguments import TrainingArguments
from dsi_t5x.app.corpus import teacher
from dsi_t5x.app.corpus.generated import read_generated_for
from dsi_t5x.app.corpus.options import ReadOptions
from dsi_t5x.app.corpus.reader import Source
from dsi_t5x.app.corpus.sources import SplitSources
from dsi_t5x.app.corpus.splits import read_split
from dsi_t5x.errors import DsiError
from dsi_t5x.settings import Tasks
from dsi_t5x.store.splits import Split, plain
from dsi_t5x.store.training_queries import GeneratedQueries, TeacherScores, made_queries


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingData:
    train: Split = dataclasses.field(default_factory=Split)
    dev: Split = dataclasses.field(default_factory=Split)
    test: Split = dataclasses.field(default_factory=Split)
    """Kept for `t5x.eval`. Training never reads it."""
    generated: GeneratedQueries = dataclasses.field(default_factory=dict)
    teacher_scores: TeacherScores = dataclasses.field(default_factory=dict)

    @property
    def splits(self) -> dict[str, Split]:
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {name: split for name, split in named.items() if split.queries}

    def pairs(self, ids: Container[str], tasks: Tasks) -> list[tuple[str, str]]:
        """The queries that these settings let a model learn from, each with its document."""
        real = [(query.text, name) for query, name in self.train.pairs(ids)]
        made = [(text, name) for name, own in self.generated.items() if name in ids for text in own]
        return real * tasks.trains_on("retrieval") + made * tasks.trains_on("generated")

    def sizes(self, ids: Collection[str]) -> dict[str, int]:
        """How many records of each kind there are for these documents."""
        generated = sum(len(self.generated.get(name, ())) for name in ids)
        retrieval = sum(1 for _ in self.train.pairs(ids))
        return {"indexing": len(ids), "retrieval": retrieval, "generated": generated}

    def with_files(
        self,
        given: TrainingArguments,
        ids: Collection[str],
        reading: ReadOptions,
        brought: Mapping[str, SplitSources],
    ) -> Self:
        """With what the user gave, or else what the corpus's source `brought`.

        Training queries and generated ones join those that are here, which weights may have seen.
        Other things take their place.
        """
        queries, qrels, dev_qrels = given.get("queries"), given.get("qrels"), given.get("dev_qrels")
        train, dev = brought.get("train"), brought.get("dev")
        if queries is not None and qrels is None and dev_qrels is None and train is None:
            raise DsiError("queries are given without judgements; give qrels too")
        if isinstance(queries, Iterator):  # Both splits read them.
            queries = list(queries)
        elif queries is None and brought:
            queries = (train or next(iter(brought.values()))).queries
        elif queries is None:
            queries = list(dict.fromkeys([*self.train.queries, *self.dev.queries])) or None

        def read(texts: Source | None, judged: Source | None) -> Split | None:
            return None if judged is None else read_split(texts, judged, ids, reading)

        learned = read(queries, train and train.qrels if qrels is None else qrels)
        watched = read(queries, dev_qrels)
        # A held-out file that the user gives as `qrels` is held out no longer.
        if dev and dev_qrels is None and (own := read(*dev)) != learned:
            watched = own
        data = dataclasses.replace(
            self, train=_joined(self.train, learned), dev=watched or self.dev
        )
        if (path := given.get("generated_queries")) is not None:
            data = data.with_generated(read_generated_for(Path(path), ids, reading))
        if (path := given.get("teacher_scores")) is not None:
            scores = teacher.read_scores(Path(path), reading)
            data = dataclasses.replace(data, teacher_scores=scores)
        return data

    def with_generated(self, more: GeneratedQueries) -> Self:
        """New queries follow the old, which so keep the ids that a teacher knows them by."""
        if not self.generated:
            return dataclasses.replace(self, generated=more)
        generated = dict(self.generated)
        for name, texts in more.items():
            old = generated.get(name, [])
            generated[name] = old + [text for text in texts if text not in old]
        return dataclasses.replace(self, generated=generated)

    def without(
        self, removed: Container[str], changed: Container[str], texts: Container[str]
    ) -> Self:
        """Without all that speaks of `removed` documents, and without the queries of these `texts`.

        Queries that were generated from a `changed` document's old text go too.
        """

        def pruned(split: Split) -> Split:
            kept = {q: split.grades[q.id] for q in split.queries if q.text not in texts}
            kept = {
                q: {n: g for n, g in own.items() if n not in removed} for q, own in kept.items()
            }
            grades = {query.id: own for query, own in kept.items() if own}
            return Split([query for query in kept if query.id in grades], grades)

        train = pruned(self.train)
        generated = {n: q for n, q in self.generated.items() if not (n in removed or n in changed)}
        asked = {*train.grades, *(q.id for q in made_queries(generated.items()))}
        scores = {
            query: {name: score for name, score in own.items() if name not in removed}
            for query, own in self.teacher_scores.items()
            if query in asked
        }
        splits = {"train": train, "dev": pruned(self.dev), "test": pruned(self.test)}
        return type(self)(**splits, generated=generated, teacher_scores=scores)


def _joined(old: Split, new: Split | None) -> Split:
    if new is None or not old.queries:
        return new or old
    texts = dict(old.queries)
    if taken := [n for n, text in new.queries if plain(texts.get(n, text)) != plain(text)]:
        raise DsiError(
            f"the index has other training queries under the ids {console.first_few(taken)}; "
            "give the new ones ids of their own"
        )
    queries = [*old.queries, *(query for query in new.queries if query.id not in texts)]
    return Split(queries, {n: old.grades.get(n, {}) | new.grades.get(n, {}) for n, _ in queries})
