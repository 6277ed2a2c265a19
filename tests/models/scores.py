"""A model's inputs and scores, as tests need them."""

import numpy as np

from dsi_t5x.decoding.beam_search import hold_paths
from dsi_t5x.models.reader import feature_lists


def query_batch(model, text):
    [own], widths = model.reader.queries([text]), model.reader.features
    columns = feature_lists([own.features], widths).items()
    features = {name: lists.rows(widths[name]) for name, lists in columns}
    return {"encoder_input_tokens": np.array([own.tokens]), **features}


def path_log_probs(scorer, paths, num_beams):
    return hold_paths(scorer, paths[:, None], num_beams=num_beams).log_probs[:, 0]


def scores_of(retriever, stored, text, ids):
    return retriever.score_documents(stored.table, [(text, name) for name in ids])
