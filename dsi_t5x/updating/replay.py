"""Teaches a network new documents while it rehearses the old ones (Mehta et al. 2023)."""

import dataclasses
from collections.abc import Sequence

from dsi_t5x.building.fit import fit
from dsi_t5x.corpus.generated import Generated, read_generated
from dsi_t5x.corpus.records import Document
from dsi_t5x.errors import DsiError
from dsi_t5x.generation import shards
from dsi_t5x.model import hub
from dsi_t5x.model.t5 import Params
from dsi_t5x.pipeline.examples import write_examples
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.training.budget import Length

_PACE = 0.3
"""Of the first run's learning rate, at which a short run would forget more than it rehearses."""


def train_with_replay(
    prepared: Prepared,
    params: Params,
    documents: Sequence[Document],
    new: Sequence[Document],
    generated: Generated,
    length: Length,
) -> Params:
    """Repeats `new` until it is half of the records. Queries made for it join `generated`."""
    manifest, files, settings = prepared.manifest, prepared.files, prepared.manifest.settings
    if settings.generation.per_document and not any(d.id in generated for d in new):
        # The manifest may be a stranger's, and must not choose a folder for us to read.
        if not hub.is_hub_name(settings.generation.model):
            raise DsiError(
                f"the index names the folder {settings.generation.model!r} as its generator; "
                "run tools.generate_queries with it, and give --generated-queries"
            )
        shards.generate(new, settings.generation, manifest.seed, str(files.generating))
        generated |= read_generated(files.generating)

    repeats = max(1, round(len(documents) / len(new)) - 1)
    records = [*documents, *list(new) * (repeats - 1)]
    train = prepared.split("train")
    write_examples(files.examples, records, train, generated, prepared.table, prepared.tokenizer)
    training = dataclasses.replace(
        settings.training,
        learning_rate=_PACE * settings.training.learning_rate,
        epochs=settings.training.epochs / repeats,
    )
    replaying = dataclasses.replace(
        manifest,
        settings=dataclasses.replace(settings, training=training),
        documents=len(records),
        generated_pairs=sum(len(generated.get(document.id, ())) for document in records),
    )
    params, summary = fit(dataclasses.replace(prepared, manifest=replaying), params, length)
    if summary.failure:
        raise DsiError(f"{summary.failure} and index again. Nothing was added")
    return params
