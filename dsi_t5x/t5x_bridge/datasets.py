"""What T5X trains on, and what it decodes."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import seqio
import tensorflow as tf
from clu.data import dataset_iterator
from t5x import utils

from dsi_t5x.errors import DsiError
from dsi_t5x.mixture import rates, sources
from dsi_t5x.mixture.batches import Examples, batches
from dsi_t5x.mixture.task_data import TaskData, current
from dsi_t5x.records import Query
from dsi_t5x.store import remote
from dsi_t5x.store.run_record import Phase
from dsi_t5x.t5x_bridge import run


def mixture() -> str:
    return current().settings.tasks.mixture


def training_lengths() -> dict[str, int]:
    return current().lengths


def decoding_lengths(split: str) -> dict[str, int]:
    """Returns the lengths of training, or more if a search would read more of these queries."""
    data, lengths = current(), dict(current().lengths)
    for query in data.model.reader.queries([q.text for q in sources.queries_of(data, split)]):
        for name, values in {"inputs": query.tokens, **query.features}.items():
            lengths[name] = max(lengths[name], len(values))
    return lengths


def scored_tasks(split: str) -> str:
    """Names the tasks to score: the split's queries if any, and the documents if indexed."""
    name = rates.benchmark_of(data := current())
    if split not in data.stored.manifest.splits:
        return f"{name}_documents"
    return (
        f"{name}_eval"
        if f"{name}_indexing" in rates.trained(rates.phases(data))
        else f"{name}_queries"
    )


def evaluated_split() -> str:
    current().stored.require_split(split := run.settings().split)
    return split


def inferred_task() -> str:
    return f"{rates.benchmark_of(current())}_queries"


def inferred_split(read_queries: Callable[[Path], list[Query]]) -> str:
    """Returns the file `QUERIES` as a split of its own, or else `SPLIT`."""
    data, file = current(), run.settings().queries
    if (split := sources.INFER if file else evaluated_split()) not in data.asked:
        data.asked[split] = (
            read_queries(remote.local_file(file)) if file else sources.queries_of(data, split)
        )
        data.model.reader.count_cut([query.text for query in data.asked[split]])
    return split


def training_batches(
    cfg: utils.DatasetConfig, shard_id: int, num_shards: int, converter: object
) -> dataset_iterator.DatasetIterator:
    """Replaces `utils.get_dataset` with the mixture's batches from the step that is restored."""
    given, data = run.settings(), current()
    name, use_cached = data.settings.tasks.mixture, data.cache_dir is not None
    usual = utils.DatasetConfig(
        name, cfg.task_feature_lengths, "train", given.batch_size, True, given.seed, use_cached
    )
    _require_usual(cfg, usual)
    shard, size = seqio.ShardInfo(shard_id, num_shards), cfg.batch_size // num_shards
    made = batches(
        _data_for(cfg), size, cfg.seed, run.first_step(), shard=shard, phases=run.phases()
    )
    return _Batches(made)


def loss_batches(
    cfg: utils.DatasetConfig, shard_id: int, num_shards: int, eval_steps: int, converter: object
) -> dict[str, tf.data.Dataset]:
    """Replaces `utils.get_training_eval_datasets` with batches of each task that has the split."""
    _require_usual(cfg, dataclasses.replace(cfg, pack=False))
    data, shard, found = _data_for(cfg), seqio.ShardInfo(shard_id, num_shards), {}
    for task in rates.tasks_of(data.settings.tasks):
        if cfg.split in task.splits and task.num_input_examples(cfg.split) != 0 and eval_steps:
            alone = {"shard": shard, "phases": [Phase(0, {task.name: 1})], "split": cfg.split}
            with contextlib.closing(
                batches(data, cfg.batch_size // num_shards, cfg.seed or 0, **alone)
            ) as made:
                taken = list(itertools.islice(made, eval_steps))
            stacked = {name: np.stack([batch[name] for batch in taken]) for name in taken[0]}
            found[task.name] = tf.data.Dataset.from_tensor_slices(stacked)
    return found


def _require_usual(cfg: utils.DatasetConfig, usual: utils.DatasetConfig) -> None:
    for name, value in vars(usual).items():
        if getattr(cfg, name) != value:
            raise DsiError(
                f"the gin binding of DatasetConfig.{name} cannot be applied, since the DSI's "
                f"batches have {value!r}; leave it out, or set a macro of gin/runs"
            )


def _data_for(cfg: utils.DatasetConfig) -> TaskData:
    data, lengths = current(), cfg.task_feature_lengths
    if lengths["targets"] < (needed := data.lengths["targets"]):
        raise DsiError(
            f"DatasetConfig.task_feature_lengths would cut the targets; give them {needed}"
        )
    model = data.model.changed("tasks", mixture=cfg.mixture_or_task_name)
    return dataclasses.replace(data, model=model, given_lengths=lengths)


class _Batches(dataset_iterator.DatasetIterator):
    """It has no state to save, since the step decides what comes next."""

    def __init__(self, batches: Iterator[Examples]) -> None:
        self._first = next(batches)
        self._batches = itertools.chain([self._first], batches)

    def __next__(self) -> Examples:
        return next(self._batches)

    def reset(self) -> None:
        raise NotImplementedError("T5X never starts its training data again")

    @property
    def element_spec(self) -> Mapping[str, Any]:
        return {
            n: dataset_iterator.ArraySpec(rows.dtype, rows.shape) for n, rows in self._first.items()
        }
