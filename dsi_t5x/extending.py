"""What a loss, a docid scheme or a model of your own is written with. See docs/extending.md."""

from dsi_t5x.decoding.beam_search import Scorer, hold_paths
from dsi_t5x.docids.schemes import Coded, SchemeInputs, told_apart
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.models.base import Batch
from dsi_t5x.models.growth import GrowingModel as Model
from dsi_t5x.nn.layers import Dense, Table, padded_rows
from dsi_t5x.nn.params import Params

__all__ = [
    "Batch",
    "Coded",
    "Dense",
    "DocidTable",
    "Model",
    "Params",
    "SchemeInputs",
    "Scorer",
    "Table",
    "Trie",
    "hold_paths",
    "padded_rows",
    "told_apart",
]
