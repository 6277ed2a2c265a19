"""What a model reads of a query or a document, under both runners and in search."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from dsi_t5x import console
from dsi_t5x.docids.words import words
from dsi_t5x.models.base import QUERY_WORDS, Model
from dsi_t5x.nn.batching import Tokens

_T5_POSITIONS = 512
"""A T5 has no limit of its own, and was pretrained on this many."""


class Input(NamedTuple):
    tokens: list[int]
    """The prompt, the text and the end."""
    words: Sequence[int] = ()
    """The text's distinct words, if the model looks them up."""
    is_cut: bool = False


def query_limit(model: Model, training: bool = False) -> int:
    """How many tokens of a query are read.

    A model that learns its docids can read no more than it was trained on. One that computes them
    with a pretrained encoder searches with all that the encoder takes.
    """
    tasks, bert = model.settings.tasks, model.settings.encoder.bert
    if training or not model.own_docids:
        return tasks.query_length
    positions = bert.max_position_embeddings if bert else _T5_POSITIONS
    return max(tasks.query_length, positions - len(framed_query(model, [])))


def framed_query(model: Model, ids: Tokens) -> list[int]:
    return model.tokenizer.frame(model.settings.tasks.query_prompt, [ids], len(ids))[0]


def query_inputs(model: Model, texts: Sequence[str], training: bool = False) -> list[Input]:
    limit, most_words = query_limit(model, training), QUERY_WORDS if training else None
    encoded, inputs = list(model.tokenizer.encode(texts)), []
    framed = model.tokenizer.frame(model.settings.tasks.query_prompt, encoded, limit)
    for text, ids, tokens in zip(texts, encoded, framed, strict=True):
        read = (own := _words(model, text))[:most_words]
        inputs.append(Input(tokens, read, len(ids) > limit or len(own) > len(read)))
    return inputs


def document_inputs(model: Model, texts: Iterable[Tokens]) -> list[Input]:
    tasks = model.settings.tasks
    framed = model.tokenizer.frame(tasks.document_prompt, texts, tasks.document_length)
    return [Input(tokens, document_words(model, tokens)) for tokens in framed]


def reads_document_words(model: Model) -> bool:
    """A set would find a document by its own words at once, and leave nothing to learn."""
    return "words" in model.features and not model.settings.sets.size


def document_words(model: Model, tokens: Iterable[int]) -> list[int]:
    if not reads_document_words(model):
        return []
    return _words(model, model.tokenizer.decode(tokens))[:QUERY_WORDS]


def word_rows(inputs: Sequence[Input], width: int) -> Int[np.ndarray, "inputs width"]:
    """The feature `words`."""
    rows = np.zeros((len(inputs), width), np.int32)
    for row, (_, own, _) in zip(rows, inputs, strict=True):
        row[: len(own)] = own
    return rows


def cut_notice(model: Model, training: bool = False) -> str:
    """What becomes of a query that is too long."""
    limit = query_limit(model, training)
    if model.own_docids and not training:
        return f"the encoder reads only the first {limit} tokens, though every word is looked up"
    return f"the model reads only the first {limit} tokens (Tasks.query_length)"


def count_cut(model: Model, texts: Sequence[str], training: bool = False) -> int:
    """How many of these queries are cut. It says so if any are."""
    if count := sum(own.is_cut for own in query_inputs(model, texts, training)):
        kind = "training queries" if training else "queries"
        console.note(f"{count:,} of {len(texts):,} {kind} are cut: {cut_notice(model, training)}.")
    return count


def _words(model: Model, text: str) -> list[int]:
    if "words" not in model.features:
        return []
    return list(dict.fromkeys(words(text, model.settings.sets.language)))
