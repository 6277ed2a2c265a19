"""Trains on from an index's weights, and rehearses old documents beside new (Mehta et al. 2023)."""

import dataclasses
from collections.abc import Sequence

from dsi_t5x.corpus.generated import GeneratedQueries, read_generated
from dsi_t5x.errors import DsiError
from dsi_t5x.indexing.revision import Revision
from dsi_t5x.mixture.examples import write_examples
from dsi_t5x.mixture.query_shards import generate
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.base import Model
from dsi_t5x.models.corpus import TokenizedCorpus
from dsi_t5x.nn import hub
from dsi_t5x.records import Document
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import TrainingLength
from dsi_t5x.training.fit import Fit


def train_on(
    revision: Revision, stored: StoredIndex, model: Model, added: int, length: TrainingLength
) -> None:
    """Repeats the last `added` passages until they are half of the records."""
    corpus = TokenizedCorpus.stored(revision.documents, stored.table, stored.tokenizer)
    rows, lessons = list(range(len(corpus.documents))), revision.lessons
    new, repeats = rows[len(rows) - added :], max(1, round(len(rows) / (added or len(rows))) - 1)
    ids = {corpus.documents[row].id for row in new}
    if ids and model.settings.generation.per_document and ids.isdisjoint(lessons.generated):
        documents = [document for document in revision.documents if document.id in ids]
        lessons = revision.lessons = lessons.with_generated(_generated(stored, documents))
        stored.files.write_generated(lessons.generated)

    records, training = corpus.take(rows + new * (repeats - 1)), model.settings.training
    sizes = write_examples(stored.files.examples, stored, records, lessons.generated, model)
    rate, epochs = lessons.pace * training.learning_rate, training.epochs / repeats
    data = TaskData(
        stored, model.changed("training", learning_rate=rate, epochs=epochs), written=sizes
    )
    done = stored.manifest.training.steps if stored.manifest.training else 0
    curves = stored.files.read_curves()
    # With the first run's seed, it would be shown that run's first examples again.
    fit = Fit(data, corpus, revision.params, seed=(lessons.seed + done) % 2**31)
    revision.params, summary = fit.run(length)
    if summary.failure:
        raise DsiError(f"{summary.failure}. The index is as it was")
    revision.training = dataclasses.replace(summary, steps=done + summary.steps)
    for name, points in stored.files.read_curves().items():
        curves.setdefault(name, []).extend((done + step, value) for step, value in points)
    stored.files.write_curves(curves)


def _generated(stored: StoredIndex, documents: Sequence[Document]) -> GeneratedQueries:
    generation = stored.manifest.settings.generation
    # The manifest may be a stranger's, and must not choose a folder for us to read.
    if not hub.is_hub_name(generation.model):
        raise DsiError(
            f"the index names the folder {generation.model!r} as its generator; "
            "run tools.generate_queries with it, and give --generated-queries"
        )
    generate(documents, generation, stored.manifest.seed, str(stored.files.generating))
    return read_generated(stored.files.generating)
