"""`dsi train`: a change that trains on from an index's weights."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dsi_t5x import console, recipes
from dsi_t5x.app.arguments import TrainingArguments
from dsi_t5x.app.corpus.options import ReadOptions, strings
from dsi_t5x.app.corpus.reader import PathLike
from dsi_t5x.app.indexing.change import MoreTraining, change
from dsi_t5x.app.indexing.contents import Contents
from dsi_t5x.app.indexing.docid_choice import checked_seed
from dsi_t5x.app.indexing.training_run import is_worthwhile, require_mixture
from dsi_t5x.app.store import writer
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.bindings import require_applied
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import applied, create_model
from dsi_t5x.pretrained import with_teacher
from dsi_t5x.sections import ON_ONE_MACHINE, Scope
from dsi_t5x.settings import Settings

_TOO_FEW = (
    "Did not train, since the queries are too few. They have joined the index and its docids. "
    "To train all the same, give --steps or --minutes."
)


def train(
    old: StoredIndex, folder: PathLike | None, given: TrainingArguments, recipe: str | None = None
) -> None:
    length, before = TrainingLength(given.get("steps"), given.get("minutes")), Contents.of(old)
    if length.steps == 0:
        raise DsiError("steps is 0; give at least one to train for")
    out = destination(old, folder, given)
    read = recipes.read(recipe, None, strings("gin", given.get("gin")))
    after = with_training(before, read, given, ReadOptions.of("queries", **given))
    after = dataclasses.replace(after, recipe=recipe or after.recipe)

    trains = is_worthwhile(create_model(after.settings, old.tokenizer), after, length)
    seed = None if (seed := given.get("seed")) is None else checked_seed(seed)
    how = MoreTraining(length, trains, seed, "learning_rate" in read.bindings["training"])
    change(old, before, after, how, out)
    console.note(f"Trained {out or old.location}." if trains else _TOO_FEW)


def destination(old: StoredIndex, folder: PathLike | None, given: Mapping[str, Any]) -> Path | None:
    """The folder of `--out`, unless that is the index's own."""
    if folder is None or Path(folder).resolve() == Path(old.location).resolve():
        return None
    writer.require_vacant(out := Path(folder), bool(given.get("overwrite")))
    return out


def with_training(
    contents: Contents, read: recipes.GinValues, given: TrainingArguments, reading: ReadOptions
) -> Contents:
    """With the user's bindings, queries and teacher."""
    settings = _overridden(contents, read, given.get("teacher_scores") is not None)
    if given.get("qrels") is not None and not settings.tasks.trains_on("retrieval"):
        raise DsiError("the index trains on no judged queries; raise Tasks.retrieval_rate")
    data = contents.data.with_files(given, contents.by_id, reading, {})
    return dataclasses.replace(contents, settings=settings, data=data)


def _overridden(before: Contents, read: recipes.GinValues, has_teacher: bool) -> Settings:
    """Refuses to change what the weights or the docids were made for."""
    old = {name: dict(values) for name, values in before.settings.values().items()}
    for section, name in (("loss", "function"), ("optimizer", "name"), ("decoding", "function")):
        if name in read.bindings[section]:
            del old[section]["arguments"]  # They were for another function.
    is_new = has_teacher and not before.settings.ranking.t5_weight
    settings = Settings.of(old, with_teacher(read.bindings) if is_new else read.bindings)
    scopes = applied(before.settings, before.docids)
    fixed = [n for n, scope in scopes.items() if scope == Scope.DATA or Scope.PER_MODEL in scope]
    for name in settings.differences(before.settings, fixed):
        raise DsiError(
            f"the index was made with {name} = {before.settings.by_name()[name]!r}, which training "
            "cannot change; index again"
        )
    scopes, subject = applied(settings, before.docids), f"the recipe {before.recipe}"
    require_applied(read.given, scopes, Scope.DATA | ON_ONE_MACHINE, subject)
    require_mixture(settings, read.given)
    return settings
