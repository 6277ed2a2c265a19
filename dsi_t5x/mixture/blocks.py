"""Preprocessors that work on a block of examples at once, with NumPy.

Such a preprocessor is a function of a dataset, as SeqIO expects. `tf.data` spends far longer on
handing one example on than on changing it, so the runners call its function on blocks directly.
"""

import collections
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from dsi_t5x.mixture import order
from dsi_t5x.mixture.libraries import seqio, tf
from dsi_t5x.mixture.task_data import TaskData, current
from dsi_t5x.nn.rows import Lists, Random

Block = Mapping[str, Any]
"""Some examples by feature. A feature is `Lists` of integers, or a list of texts."""
Step = Callable[[Block, TaskData, Random], Mapping[str, Lists]]
"""Returns the features that it adds or replaces."""
_EXAMPLES = 1_024


class OverBlocks:
    """A decorator that makes a `Step` a SeqIO preprocessor."""

    def __init__(self, step: Step) -> None:
        self.step, self.__name__, self.__doc__ = step, step.__name__, step.__doc__

    def __call__(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        data, specs = current(), dataset.element_spec
        texts = [name for name, spec in specs.items() if spec.dtype == tf.string]
        blank = {name: [""] if name in texts else Lists.of([()]) for name in specs}
        made = list(self.step(blank, data, order.draws([0], 0, 1)))
        if not made:
            return dataset

        def compute(seed: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
            columns = iter(arrays)
            block = {
                name: [text.decode() for text in next(columns)]
                if name in texts
                else Lists.split(next(columns), next(columns))
                for name in specs
            }
            count = len(arrays[0]) if next(iter(specs)) in texts else len(arrays[1]) - 1
            lists = self.step(block, data, order.draws(abs(seed).tolist(), 0, count)).values()
            return [
                part
                for column in lists
                for part in (column.rows(), column.lengths.astype(np.int32))
            ]

        @seqio.map_over_dataset(num_seeds=1, num_parallel_calls=None)
        @tf.autograph.experimental.do_not_convert
        def apply(block: dict[str, Any], seed: tf.Tensor) -> dict[str, Any]:
            columns = tf.nest.flatten([block[name] for name in specs], expand_composites=True)
            arrays = iter(tf.numpy_function(compute, [seed, *columns], [tf.int32] * 2 * len(made)))
            ragged = lambda rows, lengths: tf.RaggedTensor.from_tensor(
                tf.ensure_shape(rows, [None, None]), tf.ensure_shape(lengths, [None])
            )
            return block | {name: ragged(next(arrays), next(arrays)) for name in made}

        # The last map turns the ragged rows into plain tensors.
        return apply(dataset.ragged_batch(_EXAMPLES)).unbatch().map(lambda example: example)


def before_cache(task: seqio.Task) -> list[OverBlocks]:
    """Returns the task's preprocessors up to its cache. They draw no random numbers."""
    return list(itertools.takewhile(lambda step: isinstance(step, OverBlocks), task.preprocessors))


def apply_steps(steps: Iterable[OverBlocks], block: Block, data: TaskData, random: Random) -> Block:
    for step in steps:
        block = collections.ChainMap(step.step(block, data, random), block)  # type: ignore[arg-type]
    return block


def as_block(records: Sequence[Mapping[str, Any]], blank: Mapping[str, Any]) -> Block:
    """`blank` is a record that shows which features are texts."""
    return from_columns(as_columns(records, blank), blank)


def as_columns(records: Sequence[Mapping[str, Any]], names: Iterable[str]) -> dict[str, list[Any]]:
    return {name: [record[name] for record in records] for name in names}


def from_columns(columns: Mapping[str, Sequence[Any]], blank: Mapping[str, Any]) -> Block:
    return {
        n: column if isinstance(blank[n], str) else Lists.of(column)
        for n, column in columns.items()
    }
