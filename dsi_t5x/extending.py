"""What a part of your own, such as a loss or a model, is written with. See docs/extending.md."""

from dsi_t5x.decoding.beam_search import Scorer, beam_search, hold_paths
from dsi_t5x.docids.schemes import Coded, SchemeInputs, told_apart
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.models.base import Batch
from dsi_t5x.models.growth import GrowingModel as Model
from dsi_t5x.models.losses import reference_log_probs, reference_of, summarise
from dsi_t5x.models.t5.model import T5Model
from dsi_t5x.models.t5.network import DocidT5
from dsi_t5x.nn.layers import Dense, Table, padded_rows
from dsi_t5x.nn.params import Params

__all__ = [
    "Batch",
    "Coded",
    "Dense",
    "DocidT5",
    "DocidTable",
    "Model",
    "Params",
    "SchemeInputs",
    "Scorer",
    "T5Model",
    "Table",
    "Trie",
    "beam_search",
    "hold_paths",
    "padded_rows",
    "reference_log_probs",
    "reference_of",
    "summarise",
    "told_apart",
]
