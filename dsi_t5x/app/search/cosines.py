"""A query's cosine with a passage, for a model whose docids encode a vector."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float

from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.docids.trie import Trie
from dsi_t5x.models.reader import Input
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.text_encoder import embed

Vector = Float[np.ndarray, " dim"]


@runtime_checkable
class HasVectors(Protocol):
    def passage_vector(self, params: Params, trie: Trie, row: int) -> Vector: ...


def query_vector(retriever: Retriever, query: Input) -> Vector:
    own = retriever.model.embedder(retriever.params, for_queries=True)
    program = lambda batch: embed(own.encoder, own.params, batch["encoder_input_tokens"])
    return next(retriever.run(program, [query], 1))[1]


def cosine(retriever: Retriever, query: Callable[[], Vector], row: int) -> float | None:
    if not isinstance(model := retriever.model, HasVectors):
        return None
    passage = model.passage_vector(retriever.params, retriever.trie, row)
    return float(np.clip(query() @ passage, -1, 1))
