"""`dsi train`: from its arguments to a `Change` that trains on from an index's weights."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsi_t5x import console, recipes
from dsi_t5x.corpus import teacher
from dsi_t5x.corpus.generated import read_generated_for
from dsi_t5x.corpus.options import ReadOptions
from dsi_t5x.corpus.reader import PathLike, Source
from dsi_t5x.corpus.splits import Split, plain
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.summary import trained_on
from dsi_t5x.indexing import locating
from dsi_t5x.indexing.change import Change
from dsi_t5x.indexing.docid_choice import checked_seed
from dsi_t5x.indexing.lessons import Lessons, require_teachable, with_teacher
from dsi_t5x.models.choice import create_model, with_own_code
from dsi_t5x.settings import SECTIONS, Bindings, Settings
from dsi_t5x.store import writer
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import TrainingLength

_FREE_SECTIONS = ("tasks", "training", "ranking", "loss", "decoding")
_FREE = ("dropout_rate", "dtype", "frozen", "look_ahead")
_FIXED = ("indexing_method", "document_prompt", "docid_prompt", "query_prompt")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Further:
    out: PathLike | None
    queries: Source | None
    qrels: Source | None
    dev_qrels: Source | None
    generated_queries: PathLike | None
    teacher_scores: PathLike | None
    reading: ReadOptions
    seed: int | None
    gin: Sequence[str]
    overwrite: bool

    def train(self, old: StoredIndex, length: TrainingLength) -> None:
        out = Path(old.location if self.out is None else self.out)
        is_elsewhere = out.resolve() != Path(old.location).resolve()
        if is_elsewhere and writer.existing_index(out, self.overwrite) and not self.overwrite:
            raise DsiError(
                f"{out} already holds an index; choose another folder, or use --overwrite"
            )
        known = {document.id: document for document in old.files.read_documents(old.table)}
        lessons, root = self._lessons(old), locating.text_root(old)
        lessons = dataclasses.replace(lessons, dev=lessons.dev.beside(known.get))
        source = locating.record_now(old, root)
        if source and source.index:
            source = dataclasses.replace(source, index=str(out.resolve()))
        Change(old, known, [], (), root, source, lessons=lessons, trains=True, out=out).make(length)
        console.note(f"Trained {out}.")

    def _lessons(self, old: StoredIndex) -> Lessons:
        lessons, ids, bindings = Lessons.of(old), old.table.rows, recipes.read(None, None, self.gin)
        if self.teacher_scores and not lessons.settings.ranking.t5_weight:
            bindings = with_teacher(bindings)
        train, dev = self._splits(old, lessons)
        lessons = dataclasses.replace(
            lessons,
            settings=_overridden(lessons.settings, bindings),
            train=train,
            dev=dev,
            seed=lessons.seed if self.seed is None else checked_seed(self.seed),
            pace=1 if "learning_rate" in bindings["training"] else lessons.pace,
        )
        model = create_model(lessons.settings, old.tokenizer)
        model.require_fit()
        if self.generated_queries is not None:
            more = read_generated_for(Path(self.generated_queries), ids, self.reading)
            lessons = lessons.with_generated(more)
        if self.teacher_scores is not None:
            require_teachable(model)
            scores = teacher.read_scores(Path(self.teacher_scores), self.reading)
            teacher.require_usable(scores, train, lessons.generated, ids)
            lessons = dataclasses.replace(lessons, teacher_scores=scores)
        tasks = lessons.settings.tasks
        if self.qrels is not None and not tasks.retrieval_rate:
            raise DsiError("the index trains on no judged queries; raise Tasks.retrieval_rate")
        trained_on(dev.queries, train.queries, lessons.generated)
        return lessons

    def _splits(self, old: StoredIndex, lessons: Lessons) -> tuple[Split, Split]:
        """New training judgements join the old, which the weights have seen. `dev` is replaced."""
        queries, train, dev = self.queries, lessons.train, lessons.dev
        if queries is not None and self.qrels is None and self.dev_qrels is None:
            raise DsiError("queries are given without judgements; give qrels too")
        if isinstance(queries, Iterator):  # Both splits read them.
            queries = list(queries)
        elif queries is None:
            queries = list(dict.fromkeys([*train.queries, *dev.queries])) or None
        if self.qrels is not None:
            train = _joined(train, Split.read(queries, self.qrels, old.table.rows, self.reading))
        if self.dev_qrels is not None:
            dev = Split.read(queries, self.dev_qrels, old.table.rows, self.reading)
        return train, dev


def _joined(old: Split, new: Split) -> Split:
    texts = dict(old.queries)
    if taken := [n for n, text in new.queries if plain(texts.get(n, text)) != plain(text)]:
        raise DsiError(
            f"the index has other training queries under the ids {console.first_few(taken)}; "
            "give the new ones ids of their own"
        )
    queries = [*old.queries, *(query for query in new.queries if query.id not in texts)]
    return Split(queries, {n: old.grades.get(n, {}) | new.grades.get(n, {}) for n, _ in queries})


def _overridden(settings: Settings, bindings: Bindings) -> Settings:
    """Refuses to change what the weights or the docids were made for."""
    old = dataclasses.asdict(settings)
    if "function" in bindings["loss"]:
        del old["loss"]  # Its arguments were for another function.
    changed = Settings.of(old, with_own_code(bindings))
    for section, values in dataclasses.asdict(changed).items():
        for name, value in values.items():
            is_free = name in _FREE or (section in _FREE_SECTIONS and name not in _FIXED)
            if not is_free and value != old[section][name]:
                raise DsiError(
                    f"the index was made with {SECTIONS[section].__name__}.{name} = "
                    f"{old[section][name]!r}, which training cannot change; index again"
                )
    return changed
