"""Tokenised documents and queries as TFRecord files.

The files hold whole texts and no prompts, so they serve every setting of `Tasks`.
"""

import collections
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from dsi_t5x.mixture.record_files import write_sizes
from dsi_t5x.models.base import MARGIN_UNIT
from dsi_t5x.models.choice import model_for
from dsi_t5x.models.inputs import query_inputs, query_tokens
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.models.representations import term_sets
from dsi_t5x.store import training_queries
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.store.training_queries import made_queries, real_queries

FILES = {
    "indexing": "documents.tfrecord",
    "retrieval": "queries.tfrecord",
    "generated": "generated.tfrecord",
}
_FEATURES = dict.fromkeys(
    FILES, ("text", "docid", "words", "positions", "negatives", "margins")
) | {"indexing": ("text", "terms", "docid")}


def write_examples(folder: Path, stored: StoredIndex, corpus: TokenizedCorpus) -> dict[str, int]:
    """Writes a record for each passage, and each query that asks for one. Returns the counts.

    A document that is in `corpus` several times has its queries written as often.
    """
    folder.mkdir(exist_ok=True)
    model = model_for(stored.manifest.settings, stored)
    table, tokenizer, scores = stored.table, model.tokenizer, stored.files.read_teacher_scores()
    rows, sizes = corpus.rows_in(table), {"indexing": len(corpus.documents)}
    _write(folder, "indexing", corpus.tokens, term_sets(corpus, tokenizer), map(table.target, rows))
    copies = collections.Counter(
        d.id for d, number in zip(corpus.documents, corpus.numbers, strict=True) if not number
    )
    for kind, queries in {
        "retrieval": real_queries(stored.split("train"), table.rows),
        "generated": made_queries(stored.files.read_generated(), copies),
    }.items():
        pairs = [(q, name) for q in queries for name in q.relevant for _ in range(copies[name])]
        texts, sizes[kind] = [query.text for query, _ in pairs], len(pairs)
        inputs = query_inputs(model, texts, training=True)
        margins = [training_queries.margins(scores, query, name, copies) for query, name in pairs]
        right = corpus.places([(query.text, name) for query, name in pairs], tokenizer)
        wrong = [(text, name) for text, own in zip(texts, margins, strict=True) for name in own]
        negatives = (table.tokens[rows[place]] for place in corpus.places(wrong, tokenizer))
        _write(
            folder,
            kind,
            query_tokens(model, texts),
            (table.target(rows[place]) for place in right),
            (own.words for own in inputs),
            (own.positions for own in inputs),
            (np.ravel([next(negatives) for _ in own]) for own in margins),
            ([round(MARGIN_UNIT * margin) for margin in own.values()] for own in margins),
        )
    return sizes


def restore_examples(stored: StoredIndex) -> None:
    """Writes the records of a local folder again. Adding and removing documents drops them."""
    files, table = stored.files, stored.table
    partial = files.examples.with_suffix(".partial")
    corpus = TokenizedCorpus.stored(files.read_documents(table), table, stored.tokenizer)
    write_examples(partial, stored, corpus)
    partial.rename(files.examples)


def _write(folder: Path, kind: str, *columns: Iterable[Sequence[int] | np.ndarray]) -> None:
    with tf.io.TFRecordWriter(str(folder / FILES[kind])) as writer:
        for values in zip(*columns, strict=True):
            example = tf.train.Example()
            for name, ids in zip(_FEATURES[kind], values, strict=True):
                example.features.feature[name].int64_list.value.extend(
                    np.asarray(ids, int).tolist()
                )
            writer.write(example.SerializeToString())
    write_sizes(str(folder / FILES[kind]))


def parse_record(record: tf.Tensor, kind: str) -> dict[str, tf.Tensor]:
    ids = tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)
    parsed = tf.io.parse_single_example(record, dict.fromkeys(_FEATURES[kind], ids))
    return {name: tf.cast(value, tf.int32) for name, value in parsed.items()}
