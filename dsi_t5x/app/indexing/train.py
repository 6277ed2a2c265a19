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
from dsi_t5x.app.indexing.training_run import is_worthwhile
from dsi_t5x.app.store import writer
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import create_model, unused_settings, with_own_code
from dsi_t5x.settings import FOR_THE_RUN, Settings
from dsi_t5x.store.stored_index import StoredIndex

_FREE = (*FOR_THE_RUN, "Pag.frozen", "Pag.look_ahead")
_FIXED = ("_method", "_prompt", ".queries")
_TOO_FEW = (
    "Did not train, since the queries are too few. They have joined the index and its docids. "
    "To train all the same, give --steps or --minutes."
)


def train(old: StoredIndex, folder: PathLike | None, given: TrainingArguments) -> None:
    length, before = TrainingLength(given.get("steps"), given.get("minutes")), Contents.of(old)
    if length.steps == 0:
        raise DsiError("steps is 0; give at least one to train for")
    out = destination(old, folder, given)
    read = recipes.read(None, None, strings("gin", given.get("gin")))
    after = with_training(before, read, given, ReadOptions.among("queries", given))

    trains = is_worthwhile(create_model(after.settings, old.tokenizer), after, length)
    seed = None if (seed := given.get("seed")) is None else checked_seed(seed)
    how = MoreTraining(length, trains, seed, "Training.learning_rate" in read.overrides)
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
    if given.get("qrels") is not None and not settings.tasks.retrieval_rate:
        raise DsiError("the index trains on no judged queries; raise Tasks.retrieval_rate")
    data = contents.data.with_files(given, contents.by_id, reading, {})
    return dataclasses.replace(contents, settings=settings, data=data)


def _overridden(before: Contents, read: recipes.GinValues, has_teacher: bool) -> Settings:
    """Refuses to change what the weights or the docids were made for."""
    old, then = dataclasses.asdict(before.settings), before.settings.by_name()
    if "Loss.function" in read.overrides:
        del old["loss"]  # Its arguments were for another function.
    bindings = read.for_teacher(has_teacher and not before.settings.ranking.t5_weight)
    settings = Settings.of(old, with_own_code(bindings))
    for name, value in settings.by_name().items():
        if value != then[name] and (name.endswith(_FIXED) or not name.startswith(_FREE)):
            raise DsiError(
                f"the index was made with {name} = {then[name]!r}, which training cannot change; "
                "index again"
            )
    unused = unused_settings(settings, before.docids)
    read.refuse(unused, f"does nothing with the recipe {before.recipe}; leave it out")
    return settings
