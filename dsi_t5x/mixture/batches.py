"""The batches that both runners train on. Each follows from the seed and its step."""

import atexit
import collections
import contextlib
import math
import weakref
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dsi_t5x.mixture import order, rates, streams
from dsi_t5x.mixture.blocks import Block
from dsi_t5x.mixture.libraries import seqio
from dsi_t5x.mixture.sources import ONE_HOST
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.reader import feature_lists
from dsi_t5x.nn.batching import bucket_widths
from dsi_t5x.nn.rows import Rows
from dsi_t5x.store.run_record import Phase

Examples = dict[str, np.ndarray]
_BLOCK = 2_048
_BATCHES_A_BUCKET = 8
"""In a block. A batch that straddles two buckets is padded to the wider."""
_ENDLESS = 2**62
_OPEN = weakref.WeakSet[Generator[Examples, None, None]]()


def batches(
    data: TaskData,
    size: int,
    seed: int,
    step: int = 0,
    *,
    shard: seqio.ShardInfo = ONE_HOST,
    phases: Sequence[Phase] = (),
    split: str = "train",
) -> Generator[Examples, None, None]:
    """Yields one host's endless batches from `step` on. A thread makes them a block ahead.

    Beside the model's features, `task` has each example's place in `rates.trained(phases)`, and
    `share` its part of all the hosts' target tokens.
    """
    blocks = _blocks(data, size, seed, step, shard, phases or rates.phases(data), split)
    _OPEN.add(made := _ahead(blocks))
    return made


def _ahead(blocks: Generator[list[Examples], None, None]) -> Generator[Examples, None, None]:
    with contextlib.closing(blocks), ThreadPoolExecutor(1) as thread:
        ahead = thread.submit(next, blocks)
        while True:
            block, ahead = ahead.result(), thread.submit(next, blocks)
            yield from block


@atexit.register
def _close_all() -> None:
    """TensorFlow's threads would hang if they still called Python as it exits."""
    for made in list(_OPEN):
        made.close()


def _blocks(
    data: TaskData,
    size: int,
    seed: int,
    step: int,
    shard: seqio.ShardInfo,
    phases: Sequence[Phase],
    split: str,
) -> Generator[list[Examples], None, None]:
    """With `Tasks.length_buckets`, the examples of each block are batched by their length."""
    buckets, names = data.settings.tasks.length_buckets, rates.trained(phases)
    count = max(math.ceil(_BLOCK / size), _BATCHES_A_BUCKET * (buckets - 1))
    offset = shard.index / shard.num_shards  # Or a rare task would come on all hosts at once.
    tasks = {task.name: task for task in rates.tasks_of(data.settings.tasks)}
    before = np.zeros((len(names), 1), np.int64)  # Each task's examples in the earlier phases.
    ends = [*(phase.first_step for phase in phases[1:]), _ENDLESS // size]
    with contextlib.ExitStack() as stack:
        opened = {
            name: stack.enter_context(streams.stream(tasks[name], data, split, seed, shard))
            for name in rates.trained(
                [p for p, end in zip(phases, ends, strict=True) if end > step]
            )
        }
        for phase, end in zip(phases, ends, strict=True):
            shares, first = [phase.rates.get(name, 0) for name in names], phase.first_step
            resumed = first + max(0, step - first) // count * count
            for start in range(resumed, end, count) if end > step else ():
                bounds = (np.array([start, min(start + count, end)]) - first) * size
                spans = (before + order.turns_taken(shares, bounds, offset)).tolist()
                by_task = zip(names, spans, strict=True)
                parts = [_rows(opened[name](a, b), data) for name, (a, b) in by_task if a < b]
                turns = order.task_at(shares, np.arange(*bounds), offset)
                places = np.argsort(np.argsort(turns, kind="stable"))
                examples = {name: np.vstack([p[name] for p in parts])[places] for name in parts[0]}
                block = _batched(
                    examples | {"task": turns.astype(np.int32)},
                    data,
                    size,
                    [seed, start * size],
                    shard.num_shards,
                )
                yield block[max(0, step - start) :]
            before += order.turns_taken(shares, np.array([(end - first) * size]), offset)


def _rows(block: Block, data: TaskData) -> dict[str, Rows]:
    """A feature that a task lacks is the reader's for its inputs, or else zeros."""
    inputs, reader = block["inputs"].rows(data.lengths["inputs"]), data.model.reader
    if lacking := [name for name in reader.features if name not in block]:
        found = feature_lists(list(map(reader.token_features, inputs.tolist())), lacking)
        block = collections.ChainMap(found, block)  # type: ignore[arg-type]
    return {
        name: block[name].rows(width) if name in block else np.zeros((len(inputs), width), np.int32)
        for name, width in data.lengths.items()
    }


def _batched(
    examples: Examples, data: TaskData, size: int, key: Sequence[int], hosts: int
) -> list[Examples]:
    """Returns the batches that SeqIO's feature converter would make of these examples."""
    inputs, targets = examples.pop("inputs"), examples.pop("targets")
    places = np.arange(len(inputs)).reshape(-1, size)
    if (buckets := data.settings.tasks.length_buckets) > 1:
        widths = bucket_widths(np.count_nonzero(inputs, axis=1), inputs.shape[1], buckets)
        places = order.by_width(widths, size, key)
    examples |= {
        "encoder_input_tokens": inputs,
        "decoder_target_tokens": targets,
        "decoder_input_tokens": np.pad(targets[:, :-1], ((0, 0), (1, 0))),
        "decoder_loss_weights": (targets != 0).astype(np.int32),
    }
    stacked = {name: rows[places] for name, rows in examples.items()}
    tokens = stacked["decoder_loss_weights"].sum(axis=-1, dtype=np.float32)
    stacked["share"] = tokens / (tokens.sum(axis=1, keepdims=True) * hosts)
    return [dict(zip(stacked, batch, strict=True)) for batch in zip(*stacked.values(), strict=True)]
