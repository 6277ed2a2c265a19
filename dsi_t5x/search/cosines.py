"""A query's cosine with a passage, whose vector is read back from its docid's codes."""

import numpy as np

from dsi_t5x.docids.packing import unpack
from dsi_t5x.models.inputs import Input
from dsi_t5x.nn.text_encoder import embed
from dsi_t5x.search.retriever import Retriever


def has_vectors(retriever: Retriever) -> bool:
    return "codes" in retriever.trie.extras


def query_vector(retriever: Retriever, query: Input) -> np.ndarray:
    own = retriever.model.embedder(retriever.params, for_queries=True)
    program = lambda batch: embed(own.encoder, own.params, batch["encoder_input_tokens"])
    return next(retriever.run(program, [query], 1))[1]


def cosine(retriever: Retriever, query: np.ndarray, row: int) -> float:
    codes, params = retriever.model.settings.codes, retriever.params
    own = unpack(np.asarray(retriever.trie.extras["codes"])[row], codes.size, codes.positions)
    rows = np.asarray(params["code_rows"]["embedding"])[own + codes.size * np.arange(len(own))]
    return float(np.clip(query @ (np.asarray(params["centre"]) + rows.sum(axis=0)), -1, 1))
