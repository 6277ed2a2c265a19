"""Teaches a network new documents while it rehearses the old ones (Mehta et al. 2023)."""

from dsi_t5x.corpus.generated import read_generated
from dsi_t5x.errors import DsiError
from dsi_t5x.indexing.revision import Revision
from dsi_t5x.mixture.examples import write_examples
from dsi_t5x.mixture.query_shards import generate
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.base import Model
from dsi_t5x.models.corpus import Addition
from dsi_t5x.nn import hub
from dsi_t5x.training.budget import TrainingLength
from dsi_t5x.training.fit import Fit

_PACE = 0.3
"""Of the first run's learning rate, at which a short run would forget more than it rehearses."""


def train_with_replay(
    revision: Revision, model: Model, addition: Addition, length: TrainingLength
) -> None:
    """Repeats the new documents until they are half of the records, and generates their queries."""
    stored, generated, corpus = revision.stored, revision.generated, addition.corpus
    new, generation = addition.new.documents, model.settings.generation
    if generation.per_document and not any(document.id in generated for document in new):
        # The manifest may be a stranger's, and must not choose a folder for us to read.
        if not hub.is_hub_name(generation.model):
            raise DsiError(
                f"the index names the folder {generation.model!r} as its generator; "
                "run tools.generate_queries with it, and give --generated-queries"
            )
        generate(
            [d for d, n in zip(new, addition.new.numbers, strict=True) if not n],
            generation,
            addition.seed,
            str(stored.files.generating),
        )
        generated |= read_generated(stored.files.generating)

    rows, training = list(range(len(corpus.documents))), model.settings.training
    repeats = max(1, round(len(rows) / len(new)) - 1)
    records = corpus.take(rows + rows[-len(new) :] * (repeats - 1))
    sizes = write_examples(stored.files.examples, stored, records, generated, model)
    rate, epochs = _PACE * training.learning_rate, training.epochs / repeats
    data = TaskData(
        stored, model.changed("training", learning_rate=rate, epochs=epochs), written=sizes
    )
    revision.params, summary = Fit(data, corpus, revision.params).run(length)
    if summary.failure:
        raise DsiError(f"{summary.failure} and index again. Nothing was added")
