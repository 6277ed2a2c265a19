"""Generates a corpus's queries into a folder, shard by shard, so that work can stop and resume."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Sequence

import jax

from dsi_t5x import console
from dsi_t5x.app.corpus.generated import SHARDS, as_json_lines
from dsi_t5x.app.generation.query_sampler import Sampler
from dsi_t5x.app.generation.shards import Shards
from dsi_t5x.records import Document
from dsi_t5x.settings import Generation

_DOCUMENTS_PER_SHARD = 128


def generate(
    documents: Sequence[Document],
    settings: Generation,
    seed: int,
    out: str,
    worker: int = 0,
    workers: int = 1,
) -> None:
    """Writes this worker's shards that `out` lacks. A shard is the same whoever writes it."""
    corpus = hashlib.sha256()
    for document in documents:
        corpus.update(json.dumps(document.core).encode())
    record = dataclasses.asdict(settings) | {"seed": seed, "documents": corpus.hexdigest()}

    def load() -> Callable[[int, Sequence[Document]], str]:
        sampler, key = Sampler.load(settings), jax.random.key(seed)
        return lambda n, own: "".join(
            as_json_lines(sampler.queries(own, jax.random.fold_in(key, n)))
        )

    count = console.counted(settings.per_document, "query", "queries")
    task = f"Generating {count} a document with {settings.model}"
    shards = Shards(out, SHARDS, "generation.json", record, worker, workers)
    shards.fill(documents, _DOCUMENTS_PER_SHARD, task, load)
