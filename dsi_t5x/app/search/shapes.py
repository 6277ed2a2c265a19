"""The shapes that search is compiled for. Each takes seconds, so they are kept few."""

import dataclasses

from dsi_t5x.docids.trie import Trie
from dsi_t5x.models.base import Model
from dsi_t5x.nn.layers import padded_rows

_SHORT_INPUTS = (16, 24, 36)
_LONG_QUESTION = 64
"""Where a model reads longer queries than it was trained on, they are batched up to this."""


def input_lengths(model: Model) -> tuple[int, ...]:
    """What to pad to. The last holds any input that training reads."""
    tasks = model.settings.tasks
    document = len(model.tokenizer.encode_prompt(tasks.document_prompt)) + tasks.document_length + 1
    longest = max(document, model.reader.framed_length(tasks.query_length))
    longest = max(longest, min(_LONG_QUESTION, model.reader.limit()))
    return *(length for length in _SHORT_INPUTS if length < longest), longest


def with_room(model: Model, trie: Trie) -> Trie:
    """The trie in shapes that a few more documents seldom change.

    Weights may have a row for each node. Docids that are computed from passages need none, so
    their sizes are rounded up by up to a quarter.
    """
    if trie.spans is None:
        return trie.padded(padded_rows)
    padded = trie.padded(lambda n: n + -n % max(padded_rows(1), 1 << max(0, n.bit_length() - 3)))
    size = model.settings.codes.size if trie.depth > 1 else len(padded.token)
    return dataclasses.replace(
        padded, root_width=size, width=size, tail_level=0, tail_width=0, num_tokens=size + 2
    )
