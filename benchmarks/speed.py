"""Our training step and search, timed beside the peer's: python -m benchmarks.speed CORPUS

Both sides get the same pretrained weights, docids, batches, queries, precision, dropout and beam.
They take turns, so that a drift in the machine's speed falls on both.
"""

import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from typer import Argument, Option

from benchmarks.peer import Peer
from dsi_t5x import Index
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.corpus.sources import read_queries
from dsi_t5x.corpus.splits import beir_queries
from dsi_t5x.model.t5 import T5
from dsi_t5x.pipeline.mixture import batches
from dsi_t5x.pipeline.task_data import TaskData
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.training.step import TrainStep, choose_batch_size

OUT = Path(__file__).parent / "out"
_BEAMS = 10
_TURNS = 5

Item = TypeVar("Item")
app = new_app()


def side_by_side(
    sides: Mapping[str, Callable[[Item], object]], items: Sequence[Item]
) -> dict[str, float]:
    """Each side's median seconds for an item. Every turn opens with an untimed call."""
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for turn in range(_TURNS):
        for name, work in sides.items():
            work(items[turn])
            for item in items[turn::_TURNS]:
                started = time.perf_counter()
                work(item)
                seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(values) for name, values in seconds.items()}


def matmul_gflops(size: int = 2_048) -> float:
    """The machine's float32 speed, by which figures from different machines can be compared."""
    matrix, product = jnp.ones((size, size)), jax.jit(jnp.matmul)
    seconds = side_by_side({"jax": lambda m: product(m, m).block_until_ready()}, [matrix] * 20)
    return 2 * size**3 / seconds["jax"] / 1e9


def measure(corpus: Path, out: Path, steps: int, queries: int) -> dict[str, dict[str, float]]:
    # One step at a vanishing rate gives a real index folder that holds the pretrained weights.
    index = Index.build(corpus, out, recipe="paper", steps=1, gin="Training.learning_rate=1e-12")
    prepared = Prepared.open(str(out))
    settings, table = prepared.manifest.settings, prepared.table
    data = TaskData(prepared, settings)
    lengths = data.lengths
    peer = Peer(
        str(settings.pretrained.weights),
        table,
        settings.tasks.query_prompt,
        settings.network.dropout_rate,
    )

    texts = [query.text for query in read_queries(beir_queries(corpus))[:queries]]
    search = side_by_side(
        {
            "ours": lambda text: index.search(text, _BEAMS),
            "peer": lambda text: peer.search(text, _BEAMS, lengths["inputs"]),
        },
        texts,
    )

    batch_size = choose_batch_size(None)
    train_step = TrainStep(
        T5.create(settings, len(table.vocabulary)), prepared.read_weights(), prepared.trie, seed=0
    )
    state = train_step.initial_state()

    def our_step(batch: Mapping[str, np.ndarray]) -> None:
        nonlocal state
        state, _ = jax.block_until_ready(train_step(state, batch, 0, 1e-4))

    some_batches = list(itertools.islice(batches(data, batch_size, seed=0), steps))
    train = side_by_side({"ours": our_step, "peer": peer.train_step}, some_batches)
    return {
        "train_examples_per_second": {name: batch_size / s for name, s in train.items()},
        "search_one_ms": {name: 1_000 * s for name, s in search.items()},
    }


@app.command()
def speed(
    corpus: Annotated[Path, Argument(help="A BEIR folder.")],
    steps: Annotated[int, Option(min=_TURNS, help="Training steps to time.")] = 25,
    queries: Annotated[int, Option(min=_TURNS, help="Queries to time.")] = 100,
) -> None:
    """Print both sides' figures, and write how many times as fast ours is to out/ratios.json."""
    with tempfile.TemporaryDirectory() as scratch:
        figures = measure(corpus, Path(scratch), steps, queries)
    train, search = figures.values()
    ratios = {"train": train["ours"] / train["peer"], "search_one": search["peer"] / search["ours"]}
    print(json.dumps({"matmul_gflops": matmul_gflops(), **figures, "ratios": ratios}, indent=2))
    OUT.mkdir(exist_ok=True)
    (OUT / "ratios.json").write_text(json.dumps(ratios, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    run(app)
