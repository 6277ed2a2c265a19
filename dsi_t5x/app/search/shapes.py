"""The shapes that search is compiled for. Each takes seconds, so they are kept few."""

import dataclasses
import itertools
import math

from dsi_t5x.docids.trie import Trie
from dsi_t5x.models.base import Model
from dsi_t5x.models.inputs import framed_query
from dsi_t5x.nn.layers import padded_rows

_SHORT_INPUTS = (16, 24, 36)
_LONG_QUESTION = 64
"""Where a model reads longer queries than it was trained on, they are batched up to this."""
_WIDENING = 4
_BEAM_STEP, _NODES_OF_ONE_STEP, _WIDEST_BEAM = 16, 10_000, 64
"""Memory sets the widest: under T5X, each beam of a whole batch holds its children's rows."""
_NARROWEST_CHEAP_BEAM, _WIDEST_CHEAP_BEAM, _NODES_A_CHEAP_BEAM = 256, 1_024, 256
"""Codes that were fitted to the corpus are scored by a look-up, and so can have a wide beam."""


def input_lengths(model: Model) -> tuple[int, ...]:
    """What to pad to. The last holds any input that training reads."""
    tasks = model.settings.tasks
    document = len(model.tokenizer.encode_prompt(tasks.document_prompt)) + tasks.document_length + 1
    longest = max(document, len(framed_query(model, [])) + tasks.query_length)
    longest = max(longest, _LONG_QUESTION) if model.own_docids else longest
    return *(length for length in _SHORT_INPUTS if length < longest), longest


def beam_width(model: Model, trie: Trie, k: int) -> int:
    """For a `k` above the usual width it is a power of 4."""
    decoding = model.settings.decoding
    usual = decoding.beam_size or _beam_for(model, len(trie.token))
    if k <= usual:
        return usual
    rounded = next(width for n in itertools.count() if (width := _WIDENING**n) >= k)
    return max(usual, min(rounded, len(trie.token))) if decoding.constrained else rounded


def beams_at_once(model: Model) -> int:
    """The beams of all the queries in a batch, at which a CPU searches fastest."""
    return 4_096 if model.starts_from_corpus else 320


def with_room(model: Model, trie: Trie) -> Trie:
    """The trie in shapes that a few more documents seldom change.

    Weights may have a row for each node. Where none do, sizes are rounded up by up to a quarter.
    """
    if not model.own_docids:
        return trie.padded(padded_rows)
    padded = trie.padded(lambda n: n + -n % max(padded_rows(1), 1 << max(0, n.bit_length() - 3)))
    size = model.settings.codes.size if trie.depth > 1 else len(padded.token)
    return dataclasses.replace(
        padded, root_width=size, width=size, tail_level=0, tail_width=0, num_tokens=size + 2
    )


def _beam_for(model: Model, nodes: int) -> int:
    """It grows with the trie in steps. `with_room` never takes the nodes past a power of 2."""
    if model.starts_from_corpus:
        width = (1 << (nodes - 1).bit_length()) // _NODES_A_CHEAP_BEAM
        return min(max(_NARROWEST_CHEAP_BEAM, width), _WIDEST_CHEAP_BEAM)
    return min(_BEAM_STEP * max(1, round(math.sqrt(nodes / _NODES_OF_ONE_STEP))), _WIDEST_BEAM)
