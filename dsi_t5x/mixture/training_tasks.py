"""The training tasks, their mixture, and its batches.

Examples are made a block at a time, with NumPy. SeqIO's `get_dataset` hands them out one by one,
and both runners take the same ones as whole batches.
"""

import math
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import seqio
import tensorflow as tf

from dsi_t5x.errors import DsiError
from dsi_t5x.mixture import cache, order
from dsi_t5x.mixture.examples import FILES, parse_record
from dsi_t5x.mixture.preprocessors import Examples
from dsi_t5x.mixture.record_files import RecordFiles
from dsi_t5x.mixture.task_data import RECORDS, GetData, TaskData, features
from dsi_t5x.nn.batching import bucket_widths
from dsi_t5x.store import remote

_RECORDS_PER_CACHING_WORKER = 100_000
_BLOCK = 2_048
_BATCHES_A_BUCKET = 8
"""In a block. A batch that straddles two buckets is padded to the wider."""
_ENDLESS = 2**62
_ONE_HOST = seqio.ShardInfo(0, 1)

Stream = Callable[[int, int], Examples]
"""The examples from one position up to another."""


class _Source(seqio.DataSource):
    """A task's records in the order of their file, which is how the caching job reads them."""

    def __init__(self, data: GetData, kind: str) -> None:
        super().__init__(splits=["train"])
        self._data, self._kind = data, kind

    @property
    def supports_arbitrary_sharding(self) -> bool:
        return True

    def num_input_examples(self, split: str = "train") -> int:
        return self._data().sizes[self._kind]

    def list_shards(self, split: str) -> Sequence[str]:
        count = math.ceil(self.num_input_examples() / _RECORDS_PER_CACHING_WORKER)
        return [f"part {i}" for i in range(max(1, count))]

    def get_dataset(
        self,
        split: str = "train",
        shuffle: bool = False,
        seed: int | None = None,
        shard_info: seqio.ShardInfo | None = None,
        **unused: Any,
    ) -> tf.data.Dataset:
        files, count = self.read(shard_info or _ONE_HOST, use_cached=False)
        records = tf.data.Dataset.from_tensor_slices(
            tf.constant(files.serialised(np.arange(count)), tf.string)
        )
        return records.map(lambda record: parse_record(record, self._kind))

    def read(self, shard: seqio.ShardInfo, use_cached: bool) -> tuple[RecordFiles, int]:
        """One shard's records, and how many they are."""
        share = order.host_share(self.num_input_examples(), shard.index, shard.num_shards)
        return RecordFiles(self._files(use_cached), share), len(share)

    def _files(self, use_cached: bool) -> list[str]:
        data = self._data()
        if use_cached:
            if data.cache_dir is None:
                raise DsiError("a task was asked for its cache, and has none; set USE_CACHED_TASKS")
            cache.require_usable(data.cache_dir, data.stored.manifest)
            return cache.record_files(data.cache_dir, self._kind)
        if not remote.exists(file := remote.join(data.stored.examples, FILES[self._kind])):
            raise DsiError(
                f"{file} is missing, as it is once an index has been changed; "
                "run python -m tools.cache_tasks on a local copy of the folder"
            )
        return [file]


class _Task(seqio.Task):
    """A task whose example at any position follows from the seed."""

    def __init__(
        self, name: str, task: str, data: GetData, output_features: Mapping[str, seqio.Feature]
    ) -> None:
        source, cached = _Source(data, RECORDS[task]), [seqio.CacheDatasetPlaceholder()]
        super().__init__(f"{name}_{task}", source, output_features, cached)
        self._data, self._task = data, task

    @property
    def cache_dir(self) -> str | None:
        cache_dir = self._data().cache_dir
        return cache_dir and cache.task_dir(cache_dir, RECORDS[self._task])

    def get_dataset(
        self,
        sequence_length: Mapping[str, int] | None = None,
        split: str = "train",
        use_cached: bool = False,
        shuffle: bool = True,
        *,
        seed: int | None = None,
        shard_info: seqio.ShardInfo | None = None,
        num_epochs: int | None = 1,
        **unused: Any,
    ) -> tf.data.Dataset:
        stream, count = self.stream(shard_info or _ONE_HOST, use_cached, shuffle, seed)
        stop = _ENDLESS if num_epochs is None and count else count * (num_epochs or 0)
        examples = _one_by_one(stream, self._data().lengths, 0, stop)
        return seqio.utils.trim_dataset(examples, sequence_length, self.output_features)

    def stream(
        self, shard: seqio.ShardInfo, use_cached: bool, shuffle: bool, seed: int | None
    ) -> tuple[Stream, int]:
        """This host's examples, and how many of them are an epoch."""
        (files, count), maker = self.source.read(shard, use_cached), self._data().maker
        seed = secrets.randbits(32) if seed is None else seed
        key = [seed, list(RECORDS).index(self._task), shard.index]
        shuffled = order.Shuffle(count, key)
        make = {"indexing": maker.indexing, "chunks": maker.chunk}.get(self._task, maker.retrieval)

        def examples(start: int, stop: int) -> Examples:
            rows = shuffled.records(start, stop) if shuffle else np.arange(start, stop) % count
            return make(files.reader(rows), order.draws(key, start, stop))

        return examples, count


class Mixture(seqio.Mixture):
    """The tasks at the rates of `Tasks`. With no queries of either kind, it is zero-shot."""

    def __init__(self, name: str, data: GetData, skip: int = 0) -> None:
        shared = features(data)
        tasks = [(_Task(name, t, data, shared), lambda _, t=t: data().rates[t]) for t in RECORDS]
        super().__init__(name, tasks)
        self._data, self.skip = data, skip
        """How many examples all the hosts together have read already."""

    def get_dataset(
        self,
        sequence_length: Mapping[str, int] | None = None,
        split: str = "train",
        use_cached: bool = False,
        shuffle: bool = True,
        seed: int | None = None,
        shard_info: seqio.ShardInfo | None = None,
        num_epochs: int | None = None,
        **unused: Any,
    ) -> tf.data.Dataset:
        shard = shard_info or _ONE_HOST
        stream, epoch = self._stream(shard, use_cached, shuffle, seed)
        stop = _ENDLESS if num_epochs is None else num_epochs * epoch
        examples = _one_by_one(stream, self._data().lengths, self.skip // shard.num_shards, stop)
        return seqio.utils.trim_dataset(examples, sequence_length, self.output_features)

    def batches(self, size: int, seed: int, shard: seqio.ShardInfo = _ONE_HOST) -> tf.data.Dataset:
        """One host's endless batches of `size`, as SeqIO's feature converter would make them.

        With `Tasks.length_buckets`, the examples of each block are batched by their inputs' length.
        """
        data, buckets = self._data(), self._data().settings.tasks.length_buckets
        count = max(math.ceil(_BLOCK / size), _BATCHES_A_BUCKET * (buckets - 1))
        stream, _ = self._stream(shard, data.cache_dir is not None, True, seed)

        def block(start: int, stop: int) -> Examples:
            examples, places = stream(start, stop), np.arange(stop - start).reshape(count, size)
            if buckets > 1:
                lengths = np.count_nonzero(examples["inputs"], axis=1)
                widths = bucket_widths(lengths, data.lengths["inputs"], buckets)
                places = order.by_width(widths, size, [seed, start])
            examples = _model_features(examples, data.model.features)
            return {name: rows[places] for name, rows in examples.items()}

        blank = {name: np.zeros((size, width), np.int32) for name, width in data.lengths.items()}
        shapes = {n: rows.shape for n, rows in _model_features(blank, data.model.features).items()}
        blocks, done = divmod(self.skip // shard.num_shards // size, count)
        starts = range(blocks * count * size, _ENDLESS, count * size)
        return _computed(block, shapes, starts).skip(done).prefetch(count)

    def _stream(
        self, shard: seqio.ShardInfo, use_cached: bool, shuffle: bool, seed: int | None
    ) -> tuple[Stream, int]:
        """This host's examples. An epoch ends when the first task's does."""
        tasks = [task for task in self.tasks if self.get_rate(task)]
        rates = [self.get_rate(task) for task in tasks]
        streams, counts = zip(
            *(t.stream(shard, use_cached, shuffle, seed) for t in tasks), strict=True
        )
        phase = shard.index / shard.num_shards  # Or a rare task would come on all hosts at once.

        def examples(start: int, stop: int) -> Examples:
            spans = order.turns_taken(rates, np.array([start, stop]), phase).tolist()
            parts = [own(a, b) for own, (a, b) in zip(streams, spans, strict=True) if a < b]
            turns = order.task_at(rates, np.arange(start, stop), phase)
            places = np.argsort(np.argsort(turns, kind="stable"))
            return {name: np.vstack([part[name] for part in parts])[places] for name in parts[0]}

        return examples, round(min(np.divide(counts, rates)) * sum(rates))


def batches(
    data: TaskData, batch_size: int, seed: int, skip: int = 0
) -> Iterator[dict[str, np.ndarray]]:
    """The endless batches that T5X would train on, after the first `skip` of them."""
    mixture = Mixture(cache.NAME, lambda: data, skip * batch_size)
    return mixture.batches(batch_size, seed).as_numpy_iterator()


def _model_features(examples: Examples, others: Sequence[str]) -> Examples:
    targets = examples["targets"]
    return {
        "encoder_input_tokens": examples["inputs"],
        "decoder_target_tokens": targets,
        "decoder_input_tokens": np.pad(targets[:, :-1], ((0, 0), (1, 0))),
        "decoder_loss_weights": (targets != 0).astype(np.int32),
    } | {name: examples[name] for name in others}


def _one_by_one(
    stream: Stream, lengths: Mapping[str, int], start: int, stop: int
) -> tf.data.Dataset:
    """SeqIO's examples, whose inputs and targets have no padding."""
    shapes = {name: (width,) for name, width in lengths.items()}
    examples = _computed(stream, shapes, range(start, stop, _BLOCK))
    unpadded = lambda own: {n: tf.boolean_mask(own[n], own[n] != 0) for n in ("inputs", "targets")}
    return examples.map(lambda example: example | unpadded(example))


def _computed(
    stream: Stream, shapes: Mapping[str, tuple[int, ...]], starts: range
) -> tf.data.Dataset:
    """The items of a block for each of `starts`."""

    def block(start: np.int64) -> list[np.ndarray]:
        examples = stream(int(start), min(int(start) + starts.step, starts.stop))
        return [examples[name] for name in shapes]

    @tf.autograph.experimental.do_not_convert
    def tensors(start: tf.Tensor) -> dict[str, tf.Tensor]:
        arrays = tf.numpy_function(block, [start], [tf.int32] * len(shapes), stateful=False)
        return {
            n: tf.ensure_shape(a, (None, *shapes[n])) for n, a in zip(shapes, arrays, strict=True)
        }

    return tf.data.Dataset.range(starts.start, starts.stop, starts.step).map(tensors).unbatch()
