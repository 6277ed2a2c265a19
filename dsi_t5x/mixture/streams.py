"""A task's endless examples on one host, from any position on, so that a run resumes exactly."""

import contextlib
import itertools
import math
from collections.abc import Callable, Generator, Iterator, Mapping

import numpy as np

from dsi_t5x.errors import DsiError
from dsi_t5x.mixture import cache, order
from dsi_t5x.mixture.blocks import Block, OverBlocks, apply_steps, before_cache
from dsi_t5x.mixture.libraries import seqio
from dsi_t5x.mixture.record_files import RecordFiles
from dsi_t5x.mixture.sources import FolderSource
from dsi_t5x.mixture.task_data import TaskData, using
from dsi_t5x.mixture.vocabularies import FEATURES
from dsi_t5x.nn.rows import Lists

Stream = Callable[[int, int], Block]
"""The examples from one position up to another. Each call goes on where the last one stopped."""
_EXAMPLES = 512
_ROUND = 2**16
"""A user's task is read in rounds of whole epochs, each with a seed of its own, of at least so many
examples. A resumed run reads through one epoch and one round at most."""
_KEYS = ("indexing", "retrieval", "chunks", "generated")


@contextlib.contextmanager
def stream(
    task: seqio.Task, data: TaskData, split: str, seed: int, shard: seqio.ShardInfo
) -> Iterator[Stream]:
    steps = [
        step for step in task.preprocessors if not isinstance(step, seqio.CacheDatasetPlaceholder)
    ]
    is_ours = isinstance(task.source, FolderSource) and task.supports_caching
    if is_ours and all(isinstance(step, OverBlocks) for step in steps):
        yield _from_records(task, data, split, seed, shard)
        return
    with contextlib.ExitStack() as stack:
        yield _FromDataset(task, data, split, seed, shard, stack)


def _from_records(
    task: seqio.Task, data: TaskData, split: str, seed: int, shard: seqio.ShardInfo
) -> Stream:
    """Holds the host's tokenised records, and runs the task's later preprocessors on any of them.

    SeqIO's own reader shuffles within a window, and reaches a position only by reading up to it.
    """
    records, earlier = task.source.records, before_cache(task)
    later = task.preprocessors[len(earlier) + 1 :]
    if data.cache_dir and split == "train":
        cache.require_usable(data.cache_dir, data.stored.manifest)
        share = order.host_share(records.count(data), shard.index, shard.num_shards)
        count, take = (
            len(share),
            RecordFiles(cache.record_files(data.cache_dir, records.name), share).take,
        )
    else:
        texts, count = records.block(data, split, shard)
        whole = apply_steps(earlier, texts, data, order.draws([0], 0, count))
        lists = {name: column for name, column in whole.items() if isinstance(column, Lists)}
        take = lambda indices: {name: column.take(indices) for name, column in lists.items()}
    if not count:
        raise DsiError(
            f"the task {task.name} has a rate and no examples; leave it out of the mixture"
        )
    kind = task.name.rpartition("_")[2]
    key = [seed, _KEYS.index(kind) if kind in _KEYS else len(_KEYS), shard.index]
    shuffled = order.Shuffle(count, key)

    def examples(start: int, stop: int) -> Block:
        block = take(shuffled.records(start, stop))
        return apply_steps(later, block, data, order.draws(key, start, stop))

    return examples


class _FromDataset:
    """Reads any task through SeqIO, and checks its targets. `stack` stops its threads."""

    def __init__(
        self,
        task: seqio.Task,
        data: TaskData,
        split: str,
        seed: int,
        shard: seqio.ShardInfo,
        stack: contextlib.ExitStack,
    ) -> None:
        self._task, self._data, self._stack = task, data, stack
        self._split, self._seed, self._shard = split, seed, shard
        self._examples: Iterator[Mapping[str, np.ndarray]] | None = None

    def __call__(self, start: int, stop: int) -> Block:
        if self._examples is None:
            self._examples = self._stack.enter_context(contextlib.closing(self._from(start)))
        examples = list(itertools.islice(self._examples, stop - start))
        block = {
            name: Lists.unpadded(np.stack([e[name] for e in examples])) for name in examples[0]
        }
        self._require_docids(block["targets"])
        return block

    def _from(self, start: int) -> Generator[Mapping[str, np.ndarray], None, None]:
        epoch = 0
        for epoch, example in enumerate(self._round(0, 1), start=1):
            if epoch > start:
                yield example
        if not epoch:
            raise DsiError(
                f"the task {self._task.name} has no examples; leave it out of the mixture"
            )
        epochs = math.ceil(_ROUND / epoch)
        done, skip = divmod(max(0, start - epoch), epochs * epoch)
        for number in itertools.count(1 + done):
            yield from itertools.islice(self._round(number, epochs), skip, None)
            skip = 0

    def _round(self, number: int, epochs: int) -> Iterator[Mapping[str, np.ndarray]]:
        task, lengths = self._task, self._data.lengths
        seed = int(np.random.default_rng([self._seed, number]).integers(2**30))
        with using(self._data):
            use_cached = bool(self._data.cache_dir and task.supports_caching and task.cache_dir)
            options = {"seed": seed, "shard_info": self._shard, "num_epochs": epochs}
            dataset = task.get_dataset(lengths, self._split, use_cached, shuffle=True, **options)
        widths = {name: n for name, n in lengths.items() if name in dataset.element_spec}
        dataset = dataset.map(
            lambda example: {name: example[name][:n] for name, n in widths.items()}
        )
        shapes = {name: [width] for name, width in widths.items()}
        for rows in dataset.padded_batch(_EXAMPLES, shapes).as_numpy_iterator():
            yield from (
                dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)
            )

    def _require_docids(self, targets: Lists) -> None:
        """A model that writes text may be given text too."""
        data, vocabulary, rows = self._data, FEATURES["targets"].vocabulary, targets.rows()
        size = data.first_docid + data.stored.trie.num_tokens
        with using(data):
            for row in rows.tolist():
                known = all(0 <= token < size for token in row)
                docid = vocabulary.decode([token for token in row if token]) if known else ""
                if not (
                    (known and data.settings.tasks.writes_text) or data.stored.table.id_of(docid)
                ):
                    raise DsiError(
                        f"the task {self._task.name} has a target that is no docid of "
                        f"{data.stored.location}; write docids as its docids.tsv does, and "
                        "tokenise them with the output_features of dsi_indexing"
                    )
