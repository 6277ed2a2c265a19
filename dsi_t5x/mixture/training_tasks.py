"""The training tasks, their mixture, and its batches."""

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
from dsi_t5x.mixture.record_files import Records
from dsi_t5x.mixture.task_data import RECORDS, FeatureConverter, GetData, TaskData, features
from dsi_t5x.store import remote

_RECORDS_PER_CACHING_WORKER = 100_000
_POSITIONS_AT_ONCE = 256
_ENDLESS = 2**62
_ONE_HOST = seqio.ShardInfo(0, 1)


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
        records, share = self.read(shard_info or _ONE_HOST, use_cached=False)
        return _computed(lambda positions: _strings(records, positions), tf.string, 0, share).map(
            lambda record: parse_record(record, self._kind)
        )

    def read(self, shard: seqio.ShardInfo, use_cached: bool) -> tuple[Records, int]:
        """One shard's records, and how many they are."""
        share = order.host_share(self.num_input_examples(), shard.index, shard.num_shards)
        return Records(self._files(use_cached), share), len(share)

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
        skip: int = 0,
        **unused: Any,
    ) -> tf.data.Dataset:
        """This host's examples, after the first `skip`."""
        shard, maker = shard_info or _ONE_HOST, self._data().maker
        records, count = self.source.read(shard, use_cached)
        seed = secrets.randbits(32) if seed is None else seed
        key = [seed, list(RECORDS).index(self._task), shard.index]
        shuffled, salt = order.Shuffle(count, key), np.random.default_rng(key).integers(2**31)
        make = {"indexing": maker.indexing, "chunks": maker.chunk}.get(self._task, maker.retrieval)

        def read(positions: order.Positions) -> np.ndarray:
            return _strings(records, [shuffled[p] if shuffle else p % count for p in positions])

        def to_example(position: tf.Tensor, record: tf.Tensor) -> Mapping[str, tf.Tensor]:
            return make(parse_record(record, RECORDS[self._task]), tf.stack([salt, position]))

        stop = _ENDLESS if num_epochs is None and count else count * (num_epochs or 0)
        examples = _computed(read, tf.string, skip, stop).enumerate(skip).map(to_example)
        return seqio.utils.trim_dataset(examples, sequence_length, self.output_features)


class Mixture(seqio.Mixture):
    """The tasks at the rates of `Tasks`. With no queries of either kind, it is zero-shot."""

    def __init__(self, name: str, data: GetData, skip: int = 0) -> None:
        shared = features(data)
        tasks = [(_Task(name, t, data, shared), lambda _, t=t: data().rates[t]) for t in RECORDS]
        super().__init__(name, tasks)
        self.skip = skip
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
        shard, tasks = shard_info or _ONE_HOST, [t for t in self.tasks if self.get_rate(t)]
        rates, start = [self.get_rate(task) for task in tasks], self.skip // shard.num_shards
        phase = shard.index / shard.num_shards  # Or a rare task would come on all hosts at once.
        options = {"seed": seed, "shard_info": shard, "num_epochs": num_epochs}
        datasets = [
            task.get_dataset(sequence_length, split, use_cached, shuffle, skip=skip, **options)
            for task, (skip,) in zip(
                tasks, order.turns_taken(rates, np.array([start]), phase), strict=True
            )
        ]
        turns = _computed(lambda at: order.task_at(rates, at, phase), tf.int64, start, _ENDLESS)
        mixed = tf.data.Dataset.choose_from_datasets(datasets, turns, stop_on_empty_dataset=True)
        mixed.turns = turns  # TensorFlow keeps no reference to it, and would drop its callback.
        return mixed


def batches(
    data: TaskData, batch_size: int, seed: int, skip: int = 0
) -> Iterator[dict[str, np.ndarray]]:
    """The endless batches that T5X would train on, after the first `skip` of them."""
    dataset = seqio.get_dataset(
        Mixture(cache.NAME, lambda: data, skip * batch_size),
        data.lengths,
        FeatureConverter(data.model, pack=False),
        use_cached=data.cache_dir is not None,
        shuffle=True,
        num_epochs=None,
        seed=seed,
        batch_size=batch_size,
        verbose=False,
    )
    return dataset.prefetch(2).as_numpy_iterator()


def _computed(
    compute: Callable[[order.Positions], np.ndarray], dtype: tf.DType, start: int, stop: int
) -> tf.data.Dataset:
    """A value for each position from `start` to `stop`."""

    def values(positions: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.numpy_function(compute, [positions], dtype, stateful=False), [-1])

    return tf.data.Dataset.range(start, stop).batch(_POSITIONS_AT_ONCE).map(values).unbatch()


def _strings(records: Records, indices: Sequence[int] | order.Positions) -> np.ndarray:
    return np.array([records[index] for index in indices], object)
