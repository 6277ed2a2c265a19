"""Tokenised documents and queries as TFRecord files.

The files hold whole texts and no prompts, so they serve every setting of `Tasks`.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import tensorflow as tf
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dsi_t5x.corpus.records import Document, Query
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.model.tokenizer import Tokenizer
from dsi_t5x.settings import Tasks

FILES = {"indexing": "documents.tfrecord", "retrieval": "queries.tfrecord"}
_FEATURES = {"indexing": ("text", "terms", "docid"), "retrieval": ("text", "docid")}
_WORD = re.compile(r"\w+(?:['\u2019.-]\w+)*")


def term_set(text: str) -> str:
    """A text without its stop words and repeats: "The cat saw the other Cat" is "cat saw"."""
    terms: dict[str, str] = {}
    for word in _WORD.findall(text):
        if word.lower() not in ENGLISH_STOP_WORDS:
            terms.setdefault(word.lower(), word)
    return " ".join(terms.values())


def indexing_inputs(
    documents: Iterable[Document], tokenizer: Tokenizer, tasks: Tasks
) -> list[list[int]]:
    """The input by which each document should find itself. For `inverted`, its first run."""
    texts = (term_set(d.content) if tasks.representation == "set" else d.content for d in documents)
    return tokenizer.encode_inputs(tasks.document_prompt, texts, tasks.document_length)


def write_examples(
    folder: Path,
    documents: Sequence[Document],
    pairs: Sequence[tuple[Query, str]],
    table: DocidTable,
    tokenizer: Tokenizer,
) -> None:
    """Writes one record for each document, and one for each query and relevant document."""
    folder.mkdir(exist_ok=True)
    rows = {name: row for row, name in enumerate(table.ids)}
    _write(
        folder,
        "indexing",
        tokenizer.encode(document.content for document in documents),
        tokenizer.encode(term_set(document.content) for document in documents),
        (table.target(rows[document.id]).tolist() for document in documents),
    )
    _write(
        folder,
        "retrieval",
        tokenizer.encode(query.text for query, _ in pairs),
        (table.target(rows[name]).tolist() for _, name in pairs),
    )


def _write(folder: Path, kind: str, *columns: Iterable[Sequence[int]]) -> None:
    with tf.io.TFRecordWriter(str(folder / FILES[kind])) as writer:
        for values in zip(*columns, strict=True):
            example = tf.train.Example()
            for name, ids in zip(_FEATURES[kind], values, strict=True):
                example.features.feature[name].int64_list.value.extend(ids)
            writer.write(example.SerializeToString())


def parse_record(record: tf.Tensor, kind: str) -> dict[str, tf.Tensor]:
    ids = tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)
    parsed = tf.io.parse_single_example(record, dict.fromkeys(_FEATURES[kind], ids))
    return {name: tf.cast(value, tf.int32) for name, value in parsed.items()}
