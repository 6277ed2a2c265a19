"""A job's docids, and the weights that its training starts from."""

import jax

from dsi_t5x import console
from dsi_t5x.building.job import Job
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.model.embedder import Embedder
from dsi_t5x.model.t5 import Params
from dsi_t5x.model.tokenizer import Tokenizer
from dsi_t5x.store import start
from dsi_t5x.warm_start.weights import WarmStart


def docids_and_weights(
    job: Job, tokenizer: Tokenizer, *, prepare_only: bool
) -> tuple[DocidTable, Params | None]:
    """A folder that is only prepared needs no weights, except for a warm start."""
    settings, documents = job.settings, job.corpus.documents
    embeddings = None
    if settings.fast.enabled:
        console.note(f"Embedding the documents with {settings.pretrained.weights}.")
        embedder = Embedder.of(settings, start.starting_encoder(settings, tokenizer), tokenizer)
        embeddings = embedder.embed([document.content for document in documents], whole=True)
    table = job.docids.table(settings.clustering, embeddings)

    is_warm = start.needs_warm_start(settings)
    if prepare_only and not is_warm:
        return table, None
    params = start.starting_params(settings, table, tokenizer, job.seed)
    if is_warm and embeddings is not None:
        console.note("Memorising their words.")
        params = WarmStart(documents, table, tokenizer, settings.fast, job.seed).fill(
            params, embeddings
        )
    return table, jax.device_put(params)
