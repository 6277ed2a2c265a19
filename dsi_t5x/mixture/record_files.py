"""TFRecord files, of which any run of records can be read without those before it."""

import collections
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from jaxtyping import Int

from dsi_t5x.errors import DsiError
from dsi_t5x.mixture.libraries import tf
from dsi_t5x.nn.rows import Lists
from dsi_t5x.store import remote

# A record's bytes stand between its length with a checksum, and their own checksum.
_HEADER, _FOOTER = 12, 4


class RecordFiles:
    """The serialised records in `wanted`, which counts through all the files."""

    def __init__(self, files: Sequence[str], wanted: range) -> None:
        self._bytes, lengths, first = bytearray(), [np.zeros(1, np.int64)], 0
        for file in files:
            if first >= wanted.stop:
                break
            sizes = _record_sizes(file)
            start, stop = max(0, wanted.start - first), wanted.stop - first
            if size := int(sizes[start:stop].sum()):
                self._bytes += remote.read_bytes(file, int(sizes[:start].sum()), size)
                lengths.append(sizes[start:stop])
            first += len(sizes)
        self._offsets = np.cumsum(np.concatenate(lengths))

    def serialised(self, indices: Int[np.ndarray, " records"]) -> list[bytes]:
        starts, stops = self._offsets[indices] + _HEADER, self._offsets[indices + 1] - _FOOTER
        view, spans = memoryview(self._bytes), zip(starts.tolist(), stops.tolist(), strict=True)
        return [view[start:stop].tobytes() for start, stop in spans]

    def take(self, indices: Int[np.ndarray, " records"]) -> Mapping[str, Lists]:
        return _Parsed(self.serialised(indices))


class _Parsed(collections.UserDict[str, Lists]):
    """Records' features, each of which is parsed only when it is asked for."""

    def __init__(self, records: list[bytes]) -> None:
        super().__init__()
        self._records, self._first = tf.constant(records), tf.train.Example.FromString(records[0])

    def __contains__(self, name: object) -> bool:
        return name in self._first.features.feature

    def __missing__(self, name: str) -> Lists:
        found = tf.io.parse_example(self._records, {name: tf.io.RaggedFeature(tf.int64)})[name]
        return self.data.setdefault(
            name, Lists.split(found.values.numpy(), found.row_splits.numpy())
        )


def serialised(block: Mapping[str, Lists]) -> Iterator[bytes]:
    """Yields each record as a `tf.train.Example`. Filling one again is quicker than making one."""
    example = tf.train.Example()
    features = [example.features.feature[name].int64_list.value for name in block]
    for record in zip(*(column.tolist() for column in block.values()), strict=True):
        for feature, values in zip(features, record, strict=True):
            feature[:] = values
        yield example.SerializeToString(deterministic=True)


def write_records(file: str, records: Iterable[bytes]) -> None:
    """Writes a TFRecord file whole or not at all, and its records' sizes beside it."""
    sizes = []
    try:
        with remote.replacing(file) as partial, tf.io.TFRecordWriter(partial) as writer:
            for record in records:
                writer.write(record)
                sizes.append(_HEADER + len(record) + _FOOTER)
            remote.write_array(_sizes_file(file), np.array(sizes, np.int32))
    except tf.errors.OpError as error:
        raise DsiError(f"{error.message}; the same command resumes") from error


def _record_sizes(file: str) -> Int[np.ndarray, " records"]:
    """A file that has no sizes beside it is read whole to find them."""
    stored = _sizes_file(file)
    return remote.read_array(stored) if remote.exists(stored) else _measure(file)


def _measure(file: str) -> Int[np.ndarray, " records"]:
    lengths = tf.data.TFRecordDataset(file).batch(4_096).map(tf.strings.length)
    return np.concatenate([np.zeros(0, np.int32), *lengths.as_numpy_iterator()]) + _HEADER + _FOOTER


def _sizes_file(file: str) -> str:
    folder, name = posixpath.split(file)
    return remote.join(folder, f"sizes-{name}.npy")
