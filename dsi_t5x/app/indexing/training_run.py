"""The steps of a build or a change that need the mixture. Each imports TensorFlow when it runs."""

import dataclasses
from collections.abc import Container, Iterable, Sequence

from dsi_t5x.app.corpus.generated import read_generated
from dsi_t5x.app.indexing import inspection
from dsi_t5x.app.indexing.contents import Contents
from dsi_t5x.app.store.build_folder import BuildFolder
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.budget import TrainingLength, usual_steps
from dsi_t5x.bindings import require_applied
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Model
from dsi_t5x.models.choice import model_for
from dsi_t5x.models.growth import GrowingModel
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn import hub
from dsi_t5x.nn.params import Params
from dsi_t5x.records import Document
from dsi_t5x.sections import Scope
from dsi_t5x.settings import Settings, Tasks
from dsi_t5x.store.manifest import TrainingSummary


def _needs_queries(contents: Contents, documents: Sequence[Document]) -> bool:
    """Whether the recipe generates queries, and the user has brought none for these documents."""
    are_brought = (document.id in contents.data.generated for document in documents)
    return bool(documents and contents.settings.generation.per_document and not any(are_brought))


def require_safe_generator(contents: Contents, new: Sequence[Document]) -> None:
    """The manifest may be a stranger's, and must not choose a folder for us to read."""
    generator = contents.settings.generation.model
    if _needs_queries(contents, new) and not hub.is_hub_name(generator):
        raise DsiError(
            f"the index names the folder {generator!r} as its generator; "
            "run tools.generate_queries with it, and give --generated-queries"
        )


def with_queries(
    contents: Contents, documents: Sequence[Document], model: Model, folder: BuildFolder
) -> Contents:
    """Generates any queries that these documents need, and checks all that there are."""
    if _needs_queries(contents, documents):
        from dsi_t5x.app.generation.query_shards import generate

        generate(documents, contents.settings.generation, contents.seed, str(folder.generating))
        data = contents.data.with_generated(read_generated(folder.generating))
        contents = dataclasses.replace(contents, data=data)
    inspection.inspect_queries(contents, model)
    return contents


def require_mixture(settings: Settings, given: Iterable[str]) -> None:
    """Refuses a mixture that is unknown, and rates that a mixture of the user's would not read."""
    if settings.tasks.mixture != Tasks.mixture:
        from dsi_t5x.mixture.rates import unread_rates

        unread, subject = unread_rates(settings.tasks), f"the mixture {settings.tasks.mixture}"
        require_applied(unread.intersection(given), {}, Scope.RUN, subject)


def is_worthwhile(model: Model, contents: Contents, length: TrainingLength) -> bool:
    """A warm start trains only if it is told to, or has enough to learn from."""
    settings, data = model.settings, contents.data
    if length.steps == 0:
        return False
    is_told = length.is_given or data.teacher_scores or settings.loss.function
    if is_told or not settings.pretrained.retrieves:
        return True
    return usual_steps(settings, data.sizes(contents.by_id), settings.training.batch_size or 1) > 0


def train(
    stored: StoredIndex,
    model: GrowingModel,
    passages: TokenizedCorpus,
    params: Params,
    length: TrainingLength,
    new: Container[str] = (),
    seed: int | None = None,
) -> tuple[Params, TrainingSummary]:
    """Repeats `new` documents until the old are `Training.replay` of all (Mehta et al. 2023)."""
    from dsi_t5x.app.training.fit import Fit
    from dsi_t5x.mixture.task_data import TaskData

    added = [row for row, document in enumerate(passages.documents) if document.id in new]
    rows, repeats = list(range(len(passages.documents))), 1
    if added and not (replay := model.settings.training.replay):
        rows = added
    elif added:
        repeats = max(1, round((len(rows) - len(added)) / len(added) * (1 - replay) / replay))
    records = passages.take(rows + added * (repeats - 1))
    model = model_for(model.settings, stored)
    model = model.changed("training", epochs=model.settings.training.epochs / repeats)
    fit = Fit(TaskData(stored, model, corpus=records), passages, params, seed)
    trained, summary = fit.run(length)
    if summary.kept_warm_start:
        return trained, summary
    return model.after_training(lambda: params, trained), summary
