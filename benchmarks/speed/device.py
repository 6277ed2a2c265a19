"""Real training on any JAX device: python -m benchmarks.speed.device --help

`train` starts from random weights, so it needs no download, and no TensorFlow.
"""

import dataclasses
import importlib.util
import itertools
import os
import signal
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import jax
import numpy as np
from typer import Argument, Option

from benchmarks.speed.common.timing import side_by_side
from benchmarks.speed.common.training import stepper, useful_flops
from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store.build_folder import SAMPLE_SIZE
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training import loop
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.app.training.checks import HitsCheck
from dsi_t5x.app.training.step import TrainStep, choose_batch_size
from dsi_t5x.command_line import new_app, run
from dsi_t5x.models.base import Batch
from dsi_t5x.models.choice import create_model
from dsi_t5x.nn.params import Params
from dsi_t5x.training.pace import peak_flops

_BASE = {"emb_dim": 768, "num_heads": 12, "mlp_dim": 2_048, "mlp_activations": ("gelu", "linear")}
_BASE |= {"num_encoder_layers": 12, "num_decoder_layers": 12, "logits_via_embedding": False}

Data = Annotated[str, Argument(help="A data folder of `paper`, with dev queries.")]
File = Annotated[Path, Argument(help="The mixture's examples, as .npz.")]
app = new_app()


@app.command()
def write(data: Data, file: File, examples: Annotated[int, Option(min=1)] = 200_000) -> None:
    """Write the mixture's first examples to a file. This needs TensorFlow."""
    from dsi_t5x.mixture.batches import batches
    from dsi_t5x.mixture.task_data import TaskData

    batch = next(batches(TaskData.of(StoredIndex.open(data)), examples, seed=0))
    np.savez_compressed(file, allow_pickle=False, **batch)


@app.command()
def train(
    data: Data,
    file: File,
    minutes: Annotated[float, Option(help="For each model.")] = 3,
    batch_size: Annotated[int | None, Option(min=1)] = None,
    dtype: str = "bfloat16",
    base: Annotated[bool, Option(help="Train Base too, after the folder's own model.")] = True,
) -> None:
    """Time the step, beside Transformers if it is here. Then train, stop halfway and resume."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peer needs memory too.
    stored, size = StoredIndex.open(data), choose_batch_size(batch_size)
    examples, device = dict(np.load(file)), jax.devices()[0].device_kind
    starts = range(0, len(examples["encoder_input_tokens"]) - size + 1, size)
    batches = [{name: rows[i : i + size] for name, rows in examples.items()} for i in starts]
    for sizes in ({}, _BASE) if base else ({},):
        settings = stored.manifest.settings.changed("network", dtype=dtype, **sizes)
        model = create_model(settings, stored.tokenizer)
        start = Retriever(model, model.random_params(stored.trie, seed=0), stored.trie)
        step = TrainStep(model, start.params, stored.trie, seed=0)
        print(f"T5 of width {settings.network.emb_dim} in {dtype}, on {device}", flush=True)
        _time(step, start, batches[:20])
        _stop_and_resume(step, start, HitsCheck.dev(stored, model, SAMPLE_SIZE), batches, minutes)


def _time(step: TrainStep, start: Retriever, batches: Sequence[Batch]) -> None:
    sides, network = {"ours": stepper(step)}, start.model.settings.network
    if importlib.util.find_spec("torch") and importlib.util.find_spec("transformers"):
        from benchmarks.speed.common.peer_training import random_t5, training_step

        sides["Transformers"] = training_step(random_t5(network), network.dtype)
    size, useful = len(batches[0]["encoder_input_tokens"]), useful_flops(start.params, batches[0])
    peak = peak_flops()
    for name, seconds in side_by_side(sides, batches).items():
        share = f", whose useful work is {useful / seconds / peak:.1%} of the peak" if peak else ""
        print(f"{name}: {size / seconds:,.1f} examples a second{share}", flush=True)


def _stop_and_resume(
    step: TrainStep,
    start: Retriever,
    dev: HitsCheck | None,
    batches: Sequence[Batch],
    minutes: float,
) -> None:
    """The loop prints the loss, Hits and pace."""
    stops: list[int] = []

    def check(params: Params) -> dict[str, float]:
        hits = dev(dataclasses.replace(start, params=params)) if dev else ()
        return {f"hits@{k}": hits[k - 1] for k in (1, 10) if hits}

    def batches_from(first: int) -> Iterator[Batch]:
        halfway = time.monotonic() + 30 * minutes
        for number in itertools.count(first):
            if not (first or stops) and time.monotonic() > halfway:
                stops.append(number)
                signal.raise_signal(signal.SIGINT)
            yield batches[number % len(batches)]

    check(start.params)  # Or compiling the search would come out of the minutes.
    with tempfile.TemporaryDirectory() as scratch:
        piece = lambda: loop.train(
            step,
            batches_from=batches_from,
            check=check,
            training=start.model.settings.training,
            budget=TrainingLength(minutes=minutes).budget(0),
            checkpoint_dir=Path(scratch, "checkpoints"),
            summary_dir=Path(scratch, "summaries"),
        )
        try:
            piece()
        except KeyboardInterrupt:
            if not stops:  # It is the user's.
                raise
            piece()


if __name__ == "__main__":
    run(app)
