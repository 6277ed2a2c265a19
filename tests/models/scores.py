"""A model's inputs and scores, as tests need them."""

import numpy as np

from dsi_t5x.decoding.beam_search import hold_paths
from dsi_t5x.models.base import QUERY_WORDS
from dsi_t5x.models.inputs import query_inputs, word_features


def query_batch(model, text):
    inputs = query_inputs(model, [text])
    tokens = np.array([inputs[0].tokens])
    return {
        "encoder_input_tokens": tokens,
        **{n: a for n, a in word_features(inputs, QUERY_WORDS).items() if n in model.features},
    }


def path_log_probs(scorer, paths, num_beams):
    return hold_paths(scorer, paths[:, None], num_beams=num_beams).log_probs[:, 0]


def scores_of(retriever, stored, text, ids):
    return retriever.score_documents(stored.table, [(text, name) for name in ids])
