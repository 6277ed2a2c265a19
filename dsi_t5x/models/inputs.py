"""What a model reads of a query or a document, under both runners and in search."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from dsi_t5x import console
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import END
from dsi_t5x.methods.word_sets.words import words
from dsi_t5x.models.base import QUERY_WORDS, Model
from dsi_t5x.nn.batching import Features, Tokens
from dsi_t5x.records import items_of

_T5_POSITIONS = 512
"""A T5 has no limit of its own, and was pretrained on this many."""


class Input(NamedTuple):
    tokens: list[int]
    """The prompt, the text and the end."""
    words: Sequence[int] = ()
    """The text's distinct words, if the model looks them up."""
    positions: Sequence[int] = ()
    """The token of the text at which each word first stands, if the model points at them."""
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


def query_tokens(model: Model, texts: Iterable[str]) -> Iterator[list[int]]:
    """The tokens of each text, or the docid tokens of those of a history's items that are known."""
    if not model.settings.tasks.reads_histories:
        return model.tokenizer.encode(texts)
    table = cast(DocidTable, model.table)
    rows = ([table.rows[n] for n in items_of(text) if n in table.rows] for text in texts)
    # A docid that is text ends in `</s>`, but a history has one only after its last item.
    ends = [END, table.vocabulary.index("</s>")] if model.settings.docids.as_text else [END]
    return (tokens[~np.isin(tokens, ends)].tolist() for tokens in (table.tokens[r] for r in rows))


def query_inputs(model: Model, texts: Sequence[str], training: bool = False) -> list[Input]:
    """A long text loses its end, and a long history its beginning."""
    limit, most_words = query_limit(model, training), QUERY_WORDS if training else None
    tasks, encoded = model.settings.tasks, list(query_tokens(model, texts))
    if tasks.reads_histories:
        first = model.settings.network.vocab_size
        latest = ([first + token for token in ids[-limit:]] for ids in encoded)
        framed = model.tokenizer.frame(tasks.query_prompt, latest, limit)
        return [
            Input(own, is_cut=len(ids) > limit) for own, ids in zip(framed, encoded, strict=True)
        ]
    framed, inputs = model.tokenizer.frame(tasks.query_prompt, encoded, limit), []
    for text, ids, tokens in zip(texts, encoded, framed, strict=True):
        starts = model.tokenizer.token_starts(text) if "positions" in model.features else []
        own, positions = _words(model, text, starts)
        is_cut = len(ids) > limit or len(own) > len(own[:most_words])
        inputs.append(Input(tokens, own[:most_words], positions[:most_words], is_cut))
    return inputs


def document_inputs(model: Model, texts: Iterable[Tokens]) -> list[Input]:
    tasks = model.settings.tasks
    framed = model.tokenizer.frame(tasks.document_prompt, texts, tasks.document_length)
    pairs = zip(framed, document_words(model, framed), strict=True)
    return [Input(tokens, *own) for tokens, own in pairs]


def document_words(model: Model, inputs: list[list[int]]) -> list[tuple[list[int], list[int]]]:
    """The words of each of the indexing task's inputs, and their positions."""
    if not model.reads_document_words:
        return [([], []) for _ in inputs]
    first, found = len(model.tokenizer.encode_prompt(model.settings.tasks.document_prompt)), []
    for tokens in inputs:
        # A chunk may begin within a word, so its text would be tokenised in another way.
        pieces = model.tokenizer.pieces(filter(None, tokens[first:]))
        starts = list(itertools.accumulate(map(len, pieces[:-1]), initial=0))
        own, positions = _words(model, "".join(pieces), starts)
        found.append((own[:QUERY_WORDS], positions[:QUERY_WORDS]))
    return found


def word_features(inputs: Sequence[Input], width: int) -> Features:
    rows = np.zeros((2, len(inputs), width), np.int32)
    for row, own in enumerate(inputs):
        rows[0, row, : len(own.words)] = own.words
        rows[1, row, : len(own.positions)] = own.positions
    return {"words": rows[0], "positions": rows[1]}


def cut_notice(model: Model, training: bool = False) -> str:
    """What becomes of a query that is too long."""
    limit = query_limit(model, training)
    if model.own_docids and not training:
        rest = "" if "positions" in model.features else ", though every word is looked up"
        return f"the encoder reads only the first {limit} tokens{rest}"
    part = "last" if model.settings.tasks.reads_histories else "first"
    return f"the model reads only the {part} {limit} tokens (Tasks.query_length)"


def count_cut(model: Model, texts: Sequence[str], training: bool = False) -> int:
    """How many of these queries are cut. It says so if any are."""
    if count := sum(own.is_cut for own in query_inputs(model, texts, training)):
        kind = "training queries" if training else "queries"
        console.note(f"{count:,} of {len(texts):,} {kind} are cut: {cut_notice(model, training)}.")
    return count


def _words(model: Model, text: str, starts: Sequence[int]) -> tuple[list[int], list[int]]:
    """`starts` has the character at which each token begins."""
    found: dict[int, int] = {}
    for chunk in re.finditer(r"\S+", text) if "words" in model.features else ():
        for word in words(chunk[0], model.settings.sets.language):
            found.setdefault(word, chunk.start())
    return list(found), [max(0, bisect.bisect(starts, at) - 1) for at in found.values()]
