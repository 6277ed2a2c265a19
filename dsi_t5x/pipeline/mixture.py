"""The indexing and retrieval tasks, their mixture, and its batches."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import seqio
import tensorflow as tf

from dsi_t5x.model.tokenizer import EOS
from dsi_t5x.pipeline.examples import DOCUMENTS, QUERIES, ShuffledSource
from dsi_t5x.pipeline.preprocessors import ExampleMaker


def build_mixture(
    name: str, folder: Path, maker: ExampleMaker, *, vocab_size: int, documents: int, pairs: int
) -> seqio.Mixture:
    """The mixture over the examples in `folder`. With no query `pairs`, it is zero-shot."""
    feature = seqio.Feature(seqio.PassThroughVocabulary(vocab_size, EOS), add_eos=False)

    def task(kind: str, source: ShuffledSource, make: Callable[..., tf.data.Dataset]) -> seqio.Task:
        return seqio.Task(
            f"{name}_{kind}",
            source,
            output_features={"inputs": feature, "targets": feature},
            preprocessors=[seqio.CacheDatasetPlaceholder(), make],
            shuffle_buffer_size=None,
        )

    index = seqio.map_over_dataset(maker.indexing, num_seeds=2)
    indexing = task("indexing", ShuffledSource(folder / DOCUMENTS, documents), index)
    tasks = [(indexing, maker.tasks.indexing_rate)]
    if pairs:
        retrieve = seqio.map_over_dataset(maker.retrieval)
        retrieval = task("retrieval", ShuffledSource(folder / QUERIES, pairs), retrieve)
        tasks.append((retrieval, maker.tasks.retrieval_rate))
    return seqio.Mixture(name, tasks)


def batches(
    mixture: seqio.Mixture, lengths: Mapping[str, int], batch_size: int, seed: int, skip: int = 0
) -> Iterator[dict[str, np.ndarray]]:
    """Endless batches in the form that T5X trains on, after the first `skip` of them."""
    dataset = seqio.get_dataset(
        mixture,
        lengths,
        seqio.EncDecFeatureConverter(pack=False),
        shuffle=True,
        num_epochs=None,
        seed=seed,
        batch_size=batch_size,
        verbose=False,
    )
    return dataset.skip(skip).prefetch(2).as_numpy_iterator()
