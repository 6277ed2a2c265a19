"""The training tasks, their mixture, and its batches."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import seqio
import tensorflow as tf

from dsi_t5x.errors import DsiError
from dsi_t5x.pipeline import cache
from dsi_t5x.pipeline.examples import FILES, parse_record
from dsi_t5x.pipeline.task_data import RECORDS, GetData, TaskData, features
from dsi_t5x.store import remote

_RECORDS_PER_CACHING_WORKER = 100_000


class _Records(seqio.DataSource):
    """A task's records, cached or not, in a new order over all of them each epoch.

    SeqIO's own shuffle is a window of 1,000 examples, and a DSI forgets what it has not seen
    lately. Hosts take turns by record and not by file, so that their epochs are of one length.
    """

    def __init__(self, data: GetData, kind: str, cache_dir: str | None = None) -> None:
        super().__init__(splits=["train"], performs_internal_shuffling=True)
        self._data, self._kind, self._cache_dir = data, kind, cache_dir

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
        shuffle: bool = True,
        seed: int | None = None,
        shard_info: seqio.ShardInfo | None = None,
        **unused: Any,
    ) -> tf.data.Dataset:
        if self._cache_dir:
            files = remote.glob(seqio.get_cached_tfrecord_prefix(self._cache_dir, split) + "-*")
        else:
            files = [remote.join(self._data().prepared.examples, FILES[self._kind])]
            if not remote.exists(files[0]):
                raise DsiError(
                    f"{files[0]} is missing, as it is after dsi add and dsi remove; "
                    "run python -m tools.cache_tasks on a local copy of the folder"
                )
        records, size = tf.data.TFRecordDataset(files), self.num_input_examples()
        # A host with no records would end the mixture, so fewer records than hosts go to them all.
        if shard_info and shard_info.num_shards <= size:
            records = records.shard(shard_info.num_shards, shard_info.index)
        if shuffle:
            records = records.shuffle(max(1, size), seed=seed, reshuffle_each_iteration=True)
        return records.map(lambda record: parse_record(record, self._kind))


class _Task(seqio.Task):
    """A task whose cache is checked against its data, and shuffled as fully as its source."""

    def __init__(
        self, name: str, task: str, data: GetData, output_features: Mapping[str, seqio.Feature]
    ) -> None:
        def make_examples(dataset: tf.data.Dataset) -> tf.data.Dataset:
            maker = data().maker
            if task == "indexing":
                return seqio.map_over_dataset(maker.indexing, num_seeds=2)(dataset)
            if task == "chunks":
                return seqio.map_over_dataset(maker.chunk, num_seeds=1)(dataset)
            return seqio.map_over_dataset(maker.retrieval)(dataset)

        super().__init__(
            f"{name}_{task}",
            _Records(data, RECORDS[task]),
            output_features,
            preprocessors=[seqio.CacheDatasetPlaceholder(), make_examples],
            shuffle_buffer_size=None,
        )
        self._data, self._kind = data, RECORDS[task]

    @property
    def cache_dir(self) -> str | None:
        data = self._data()
        if data.cache_dir is None:
            return None
        cache.require_usable(data.cache_dir, data.prepared.manifest)
        return cache.task_dir(data.cache_dir, self._kind)

    def _get_cached_source(self, split: str, *unused: Any) -> seqio.DataSource:
        if (cache_dir := self.cache_dir) is None:
            raise DsiError(
                f"{self.name} was asked for its cache, and has none; set USE_CACHED_TASKS"
            )
        return _Records(self._data, self._kind, cache_dir)

    def get_dataset(self, *args: Any, **kwargs: Any) -> tf.data.Dataset:
        # SeqIO would keep a small task in memory, and repeat its first order for ever.
        return super().get_dataset(*args, **kwargs | {"try_in_mem_cache": False})


def training_mixture(name: str, data: GetData) -> seqio.Mixture:
    """The tasks at the rates of `Tasks`. With no queries of either kind, it is zero-shot."""
    shared = features(data)
    return seqio.Mixture(
        name,
        [(_Task(name, task, data, shared), lambda _, t=task: data().rates[t]) for task in RECORDS],
    )


def batches(
    data: TaskData, batch_size: int, seed: int, skip: int = 0
) -> Iterator[dict[str, np.ndarray]]:
    """The endless batches that T5X would train on, after the first `skip` of them."""
    dataset = seqio.get_dataset(
        training_mixture(cache.NAME, lambda: data),
        data.lengths,
        seqio.EncDecFeatureConverter(pack=False),
        use_cached=data.cache_dir is not None,
        shuffle=True,
        num_epochs=None,
        seed=seed,
        batch_size=batch_size,
        verbose=False,
    )
    return dataset.skip(skip).prefetch(2).as_numpy_iterator()
