"""A job's docids, and the weights that its training starts from."""

import functools
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Float

from dsi_t5x import console
from dsi_t5x.building.job import Job
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.model.embedder import Embedder
from dsi_t5x.model.t5 import Params
from dsi_t5x.model.tokenizer import Tokenizer
from dsi_t5x.settings import Settings
from dsi_t5x.store import start
from dsi_t5x.store.embeddings import EmbeddingShards
from dsi_t5x.warm_start.weights import WarmStart


def docids_and_weights(
    job: Job, tokenizer: Tokenizer, scratch: Path, *, prepare_only: bool
) -> tuple[DocidTable, Params | None]:
    """A folder that is only prepared needs no weights, except for a warm start."""
    settings, documents = job.settings, job.corpus.documents

    @functools.cache
    def embed() -> Float[np.ndarray, "documents dim"]:
        shards = _shards(settings, tokenizer, str(scratch))
        console.note(f"Embedding the documents with {shards.encoder}.")
        return shards.embed((document.content for document in documents), len(documents))

    table = job.docids.table(settings.clustering, embed)
    is_warm = start.needs_warm_start(settings)
    if prepare_only and not is_warm:
        return table, None
    params = start.starting_params(settings, table, tokenizer, job.seed)
    if is_warm:
        embeddings = embed()
        console.note("Memorising their words.")
        warm_start = WarmStart(documents, table, tokenizer, settings.fast, job.seed)
        params = warm_start.fill(params, embeddings)
    return table, jax.device_put(params)


def _shards(settings: Settings, tokenizer: Tokenizer, folder: str) -> EmbeddingShards:
    """The fast network embeds whole documents with its own encoder."""
    if not settings.fast.enabled:
        return EmbeddingShards.of_pretrained(folder, settings.clustering.encoder)

    @functools.cache
    def load() -> Embedder:
        return Embedder.of(settings, start.starting_encoder(settings, tokenizer), tokenizer)

    return EmbeddingShards(folder, str(settings.pretrained.weights), load, whole=True)
