"""From records to inputs and targets: the paper's document representations and indexing methods.

The steps before the cache depend on no setting of the run, so one cache serves them all.
"""

from collections.abc import Mapping

import numpy as np

from dsi_t5x.docids.trie import END
from dsi_t5x.mixture.blocks import Block, OverBlocks
from dsi_t5x.mixture.span_corruption import corrupt_spans
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.base import NEGATIVES
from dsi_t5x.models.reader import Input, feature_lists
from dsi_t5x.models.representations import indexing_inputs, term_set
from dsi_t5x.nn.rows import Lists, Random, Rows, distinct, joined

Features = Mapping[str, Lists]


@OverBlocks
def tokenize_documents(block: Block, data: TaskData, random: Random) -> Features:
    """Tokenises the whole text, and the set of its terms."""
    terms = data.stored.tokenizer.encode(map(term_set, block["text"]))
    text = data.tokens_of(block["text"])
    return {"text": Lists.of(text), "terms": Lists.of(terms)}


@OverBlocks
def tokenize_queries(block: Block, data: TaskData, random: Random) -> Features:
    """Tokenises the whole query, and adds what else the model reads of it."""
    reader, texts = data.model.reader, block["text"]
    features = feature_lists(list(map(reader.query_features, texts)), reader.features)
    return {"text": Lists.of(reader.tokenize(texts)), **features}


@OverBlocks
def target_docid(block: Block, data: TaskData, random: Random) -> Features:
    """Makes the docid the target, with its tokens numbered after the text tokens."""
    docids = block["docid"]
    if data.settings.docids.as_text:  # Each has ended already, in `</s>`.
        docids = Lists.unpadded(docids.rows())
    is_held = np.arange(data.stored.trie.depth) < docids.lengths[:, None]
    rows = (docids.rows(data.stored.trie.depth) + data.first_docid) * is_held
    return {"targets": Lists.unpadded(rows)}


@OverBlocks
def represent_document(block: Block, data: TaskData, random: Random) -> Features:
    """Takes the first tokens (direct), the first terms (set), or a random run (inverted)."""
    tasks = data.settings.tasks
    if tasks.representation == "inverted":
        return take_random_run.step(block, data, random)
    tokens = _trained_on(block["terms" if tasks.representation == "set" else "text"], data)
    return {"inputs": Lists.unpadded(tokens.rows(tasks.document_length))}


@OverBlocks
def take_random_run(block: Block, data: TaskData, random: Random) -> Features:
    tokens, length = _trained_on(block["text"], data), data.settings.tasks.document_length
    starts = random(1)[:, 0] * (np.maximum(tokens.lengths - length, 0) + 1)
    return {"inputs": Lists.unpadded(tokens.rows(length, starts.astype(int)))}


@OverBlocks
def cut_query(block: Block, data: TaskData, random: Random) -> Features:
    rows = data.model.reader.cut(block["text"], data.settings.tasks.query_length)
    return {"inputs": Lists.unpadded(rows)}


@OverBlocks
def draw_negatives(block: Block, data: TaskData, random: Random) -> Features:
    """Keeps a few of a teacher's negatives, if the loss reads any."""
    if "margins" not in data.lengths:
        return {}
    margins, negatives, depth = block["margins"], block["negatives"], data.stored.trie.depth
    drawn = distinct(random(NEGATIVES), margins.lengths).T
    drawn = np.where(np.arange(NEGATIVES)[:, None] < margins.lengths, drawn, margins.lengths)
    return {
        "margins": Lists.unpadded(np.hstack([margins.rows(1, place) for place in drawn])),
        "negatives": Lists.unpadded(
            np.hstack([negatives.rows(depth, depth * place) for place in drawn])
        ),
    }


@OverBlocks
def add_query_prompt(block: Block, data: TaskData, random: Random) -> Features:
    return {"inputs": Lists.unpadded(_prompted("query", block["inputs"].rows(), data))}


@OverBlocks
def add_document_prompt(block: Block, data: TaskData, random: Random) -> Features:
    return _of_document(
        _prompted("document", block["inputs"].rows(), data), block["targets"].rows()
    )


@OverBlocks
def apply_indexing_method(block: Block, data: TaskData, random: Random) -> Features:
    """Turns a text and its docid into the chosen method's example, after that method's prompt."""
    method, tokenizer = data.settings.tasks.indexing_method, data.model.tokenizer
    text, docid = (
        block["inputs"].rows(data.settings.tasks.document_length),
        block["targets"].rows(data.stored.trie.depth),
    )
    if method == "span_corruption":
        kept, spans = corrupt_spans(joined(docid, text), tokenizer.size - 1, random)
        return _of_document(_prompted("document", kept, data), joined(spans, [tokenizer.end]))
    forward = _prompted("document", text, data), docid
    if method == "inputs2targets":
        return _of_document(*forward)
    backward = _prompted("docid", docid, data), joined(text, [tokenizer.end])
    is_forward = random(1) < 0.5 if method == "bidirectional" else False
    either = lambda one, other: joined(one * is_forward, other * np.logical_not(is_forward))
    return _of_document(*map(either, forward, backward))


@OverBlocks
def read_as_query(block: Block, data: TaskData, random: Random) -> Features:
    """Makes the inputs that a search makes of a query."""
    return _to_decode(data.model.reader.queries(block["text"]), data)


@OverBlocks
def read_as_document(block: Block, data: TaskData, random: Random) -> Features:
    """Makes the inputs by which each document should find itself."""
    return _to_decode(indexing_inputs(block["text"], data.model), data)


def _trained_on(tokens: Lists, data: TaskData) -> Lists:
    """Drops the held-out span, unless it is all that a document has."""
    kept = tokens.lengths - data.settings.tasks.held_out_length
    return tokens._replace(lengths=np.where(kept > 0, kept, tokens.lengths))


def _prompted(kind: str, tokens: Rows, data: TaskData) -> Rows:
    return joined(data.prompt(kind), tokens, [data.model.tokenizer.end])


def _of_document(inputs: Rows, targets: Rows) -> Features:
    rows = {
        "inputs": inputs,
        "targets": targets,
        "is_document": np.ones((len(inputs), 1), np.int32),
    }
    return {name: Lists.unpadded(row) for name, row in rows.items()}


def _to_decode(inputs: list[Input], data: TaskData) -> Features:
    """Metrics find the answers by id. The targets are there for SeqIO's feature converter."""
    return {
        "inputs": Lists.of(query.tokens for query in inputs),
        "targets": Lists.of([[data.first_docid + END]] * len(inputs)),
        **feature_lists([query.features for query in inputs], data.model.reader.features),
    }
