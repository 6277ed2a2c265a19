"""Tokenised documents and queries as TFRecord files, and the SeqIO sources that read them.

The files hold whole texts and no prompts, so they serve every setting of `Tasks`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import seqio
import tensorflow as tf
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dsi_t5x.corpus.records import Document, Query
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.model.tokenizer import Tokenizer

DOCUMENTS = "documents.tfrecord"
QUERIES = "queries.tfrecord"
_FEATURES = {DOCUMENTS: ("text", "terms", "docid"), QUERIES: ("text", "docid")}
_WORD = re.compile(r"\w+(?:['\u2019.-]\w+)*")


def term_set(text: str) -> str:
    """A text without its stop words and repeats: "The cat saw the other Cat" is "cat saw"."""
    terms: dict[str, str] = {}
    for word in _WORD.findall(text):
        if word.lower() not in ENGLISH_STOP_WORDS:
            terms.setdefault(word.lower(), word)
    return " ".join(terms.values())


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
        folder / DOCUMENTS,
        tokenizer.encode(document.content for document in documents),
        tokenizer.encode(term_set(document.content) for document in documents),
        (table.target(rows[document.id]).tolist() for document in documents),
    )
    _write(
        folder / QUERIES,
        tokenizer.encode(query.text for query, _ in pairs),
        (table.target(rows[name]).tolist() for _, name in pairs),
    )


def _write(path: Path, *columns: Iterable[Sequence[int]]) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for values in zip(*columns, strict=True):
            example = tf.train.Example()
            for name, ids in zip(_FEATURES[path.name], values, strict=True):
                example.features.feature[name].int64_list.value.extend(ids)
            writer.write(example.SerializeToString())


class ShuffledSource(seqio.DataSource):
    """The records of one file, in a new order over all of them each epoch.

    SeqIO's own shuffle is a window of 1,000 examples, and a DSI forgets what it has not seen
    lately. The source does not tell SeqIO its size, or a small one would be cached in its first
    order.
    """

    def __init__(self, path: Path, size: int) -> None:
        super().__init__(splits=["train"], performs_internal_shuffling=True)
        self._path, self._size = path, size

    @property
    def supports_arbitrary_sharding(self) -> bool:
        return True

    def list_shards(self, split: str) -> Sequence[str]:
        return [str(self._path)]

    def get_dataset(
        self,
        split: str = "train",
        shuffle: bool = True,
        seed: int | None = None,
        shard_info: seqio.ShardInfo | None = None,
        **unused: Any,
    ) -> tf.data.Dataset:
        records = tf.data.TFRecordDataset(self.list_shards(split))
        if shard_info:
            records = records.shard(shard_info.num_shards, shard_info.index)
        if shuffle:
            records = records.shuffle(self._size, seed=seed, reshuffle_each_iteration=True)
        return records.map(self._parse)

    def _parse(self, record: tf.Tensor) -> Mapping[str, tf.Tensor]:
        ids = tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True)
        parsed = tf.io.parse_single_example(record, dict.fromkeys(_FEATURES[self._path.name], ids))
        return {name: tf.cast(value, tf.int32) for name, value in parsed.items()}
