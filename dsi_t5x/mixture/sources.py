"""A data folder's texts and their docids, for the sources of SeqIO's tasks."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from dsi_t5x.mixture import order
from dsi_t5x.mixture.blocks import Block, as_block
from dsi_t5x.mixture.libraries import seqio, tf
from dsi_t5x.mixture.task_data import TaskData, current
from dsi_t5x.models.base import MARGIN_UNIT
from dsi_t5x.nn.rows import Lists
from dsi_t5x.records import Document, Query
from dsi_t5x.store import training_queries
from dsi_t5x.store.build_files import CORPUS, GENERATED, TEACHER_SCORES
from dsi_t5x.store.documents import read_documents
from dsi_t5x.store.training_queries import TrainingQuery

Record = Mapping[str, Any]
INFER = "infer"
"""The split of the queries that `t5x.infer` is given."""
ONE_HOST = seqio.ShardInfo(0, 1)


def documents_with_docids(data: TaskData | None = None) -> Iterator[tuple[Document, str]]:
    """Returns the run's documents or passages, once for each docid."""
    table = (data := data or current()).stored.table
    return ((document, table.docid(row)) for document, row in _documents_with_rows(data))


def _documents_with_rows(data: TaskData) -> Iterator[tuple[Document, int]]:
    """Whole documents are read one at a time."""
    table = data.stored.table
    if data.corpus or data.stored.trie.spans is not None:
        return zip(data.passages.documents, data.passages.rows_in(table), strict=True)
    documents = read_documents(data.stored.files_with(CORPUS).path / CORPUS)
    return ((document, row) for document in documents for row in table.rows_of(document.id))


def _passages(data: TaskData, split: str) -> Iterator[Record]:
    return (
        {"text": document.content, "docid": data.stored.table.target(row).tolist()}
        for document, row in _documents_with_rows(data)
    )


def _judged_pairs(data: TaskData, split: str) -> Iterator[Record]:
    judged = data.stored.split(split)
    return _pairs(data, training_queries.real_queries(judged, data.stored.table.rows))


def _generated_pairs(data: TaskData, split: str) -> Iterator[Record]:
    generated = data.stored.files_with(GENERATED).generated()
    return _pairs(data, training_queries.made_queries(generated))


def _pairs(data: TaskData, queries: Iterable[TrainingQuery]) -> Iterator[Record]:
    """Returns a record for each query and each copy of its documents, with a teacher's margins."""
    table, copies = data.stored.table, _copies(data)
    scores = data.stored.files_with(TEACHER_SCORES).read_teacher_scores()
    is_passages = data.stored.trie.owners is not None
    target = functools.lru_cache(1)(lambda row: table.target(row).tolist())

    def row(query: TrainingQuery, name: str) -> int:
        if not is_passages:
            return table.rows[name]
        [place] = data.passages.places([(query.text, name)], data.stored.tokenizer)
        return table.rows[name] + data.passages.numbers[place]

    for query in queries:
        for name in filter(copies.get, query.relevant):
            margins = training_queries.margins(scores, query, name, copies)
            record = {
                "text": query.text,
                "docid": target(row(query, name)),
                "negatives": [t for n in margins for t in table.tokens[row(query, n)].tolist()],
                "margins": [round(MARGIN_UNIT * margin) for margin in margins.values()],
            }
            yield from itertools.repeat(record, copies[name])


def _copies(data: TaskData) -> Mapping[str, int]:
    """Returns how often each document is among those that are trained on."""
    if not data.corpus:
        return dict.fromkeys(data.stored.table.rows, 1)
    passages = zip(data.corpus.documents, data.corpus.numbers, strict=True)
    return collections.Counter(document.id for document, number in passages if not number)


def queries_of(data: TaskData, split: str) -> list[Query]:
    return data.asked.get(split) or data.stored.split(split).queries


def _queries(data: TaskData, split: str) -> Iterator[Record]:
    return ({"id": name, "split": split, "text": text} for name, text in queries_of(data, split))


def _sample(data: TaskData, split: str) -> Iterator[Record]:
    documents = data.stored.files.read_sample()
    return ({"id": document.id, "split": split, "text": document.content} for document in documents)


@dataclasses.dataclass(frozen=True)
class Records:
    """One kind of record. `blank` shows its features, and `splits` those that it may have."""

    name: str
    read: Callable[[TaskData, str], Iterator[Record]]
    blank: Record
    splits: Callable[[TaskData], Iterable[str]] = lambda _: ["train"]

    def count(self, data: TaskData, split: str = "train", most: int | None = None) -> int:
        """Counts the records, and reads no more than `most` of them to do so."""
        known = data.stored.manifest.sizes if split == "train" and not data.corpus else {}
        if self.name in known:
            return known[self.name]
        return sum(1 for _ in itertools.islice(self.read(data, split), most))

    def block(self, data: TaskData, split: str, shard: seqio.ShardInfo) -> tuple[Block, int]:
        """Returns one shard's records, and how many they are."""
        share = order.host_share(self.count(data, split), shard.index, shard.num_shards)
        records = itertools.islice(self.read(data, split), share.start, share.stop)
        return as_block(list(records), self.blank), len(share)


def _judged_splits(data: TaskData) -> Iterable[str]:
    return dict.fromkeys(["train", *data.stored.manifest.splits])


_PAIR = {"text": "", "docid": (), "negatives": (), "margins": ()}
_TO_DECODE = {"id": "", "split": "", "text": ""}
DOCUMENTS = Records("indexing", _passages, {"text": "", "docid": ()})
JUDGED_PAIRS = Records("retrieval", _judged_pairs, _PAIR, _judged_splits)
GENERATED_PAIRS = Records("generated", _generated_pairs, _PAIR)
QUERIES = Records(
    "queries", _queries, _TO_DECODE, lambda data: [*_judged_splits(data), *data.asked]
)
DOCUMENT_SAMPLE = Records("documents", _sample, _TO_DECODE, lambda _: ["train", "dev", "test"])


def sizes(data: TaskData) -> dict[str, int]:
    """Returns how many records of each kind there are to train on."""
    return {
        records.name: records.count(data) for records in (DOCUMENTS, JUDGED_PAIRS, GENERATED_PAIRS)
    }


class FolderSource(seqio.DataSource):
    """The records of the current data folder, which may have to be that of one `benchmark`."""

    def __init__(self, records: Records, benchmark: str) -> None:
        super().__init__(splits=(), performs_internal_shuffling=True)
        self.records, self.benchmark = records, benchmark

    @property
    def splits(self) -> Sequence[str]:
        return tuple(self.records.splits(current()))

    @property
    def supports_arbitrary_sharding(self) -> bool:
        return True

    def num_input_examples(self, split: str) -> int:
        return self.records.count(current(), split)

    def list_shards(self, split: str) -> Sequence[str]:
        return [split]

    def get_dataset(
        self,
        split: str = "train",
        shuffle: bool = False,
        seed: int | None = None,
        shard_info: seqio.ShardInfo | None = None,
        **unused: Any,
    ) -> tf.data.Dataset:
        """With `shuffle`, each epoch has a new order over all the records."""
        if split not in self.splits:
            raise ValueError(f"Unknown split {split!r}. Should be one of {list(self.splits)}.")
        block, count = self.records.block(current(), split, shard_info or ONE_HOST)
        columns = {
            name: tf.RaggedTensor.from_row_lengths(column.values, column.lengths)
            if isinstance(column, Lists)
            else tf.constant(column, tf.string)
            for name, column in block.items()
        }
        dataset = tf.data.Dataset.from_tensor_slices(columns).map(lambda record: record)
        return dataset.shuffle(max(1, count), seed) if shuffle else dataset
