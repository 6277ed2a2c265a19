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
from dsi_t5x import recipes
from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store.build_folder import SAMPLE_SIZE
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training import loop
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.app.training.checks import HitsCheck
from dsi_t5x.app.training.step import TrainStep, choose_batch_size
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.mixture.run_settings import run_settings
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.base import Batch
from dsi_t5x.models.choice import model_for
from dsi_t5x.models.growth import GrowingModel
from dsi_t5x.nn.params import Params
from dsi_t5x.pretrained import weights_for_run
from dsi_t5x.training.pace import peak_flops

_TARGET_SHARE, _TARGET_RATIO = 0.35, 3

Data = Annotated[str, Argument(help="A data folder with dev queries, whose docids suit them all.")]
Folder = Annotated[Path, Argument(help="The folder of each recipe's examples, as RECIPE.npz.")]
Recipes = Annotated[list[str], Argument(metavar="RECIPE...", help="Such as: paper warm")]
app = new_app()


@app.command()
def write(
    data: Data, folder: Folder, names: Recipes, examples: Annotated[int, Option(min=1)] = 200_000
) -> None:
    """Write the first examples of each recipe's mixture. This needs TensorFlow."""
    from dsi_t5x.mixture.batches import batches

    stored = StoredIndex.open(data)
    folder.mkdir(parents=True, exist_ok=True)
    for recipe in names:
        batch = next(batches(TaskData(stored, _model(stored, recipe)), examples, seed=0))
        np.savez_compressed(folder / f"{recipe}.npz", allow_pickle=False, **batch)


@app.command()
def train(
    data: Data,
    folder: Folder,
    names: Recipes,
    minutes: Annotated[float, Option(help="Of training, for each recipe.")] = 2,
    batch_size: Annotated[int | None, Option(min=1)] = None,
    dtype: str = "bfloat16",
    model: Annotated[str, Option(metavar="NAME", help="A file in gin/models.")] = "base",
) -> None:
    """Time each step, beside Transformers if it is here. Then train, stop halfway and resume."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peer needs memory too.
    stored, size = StoredIndex.open(data), choose_batch_size(batch_size)
    stored.require_split("dev")
    runs = {name: (_model(stored, name, model, dtype), _read(folder, name, size)) for name in names}
    for recipe, (own, batches) in runs.items():
        print(f"{recipe}: {model} in {dtype}, on {jax.devices()[0].device_kind}", flush=True)
        start = Retriever(own, jax.device_put(weights_for_run(own, stored, seed=0)), stored.trie)
        step = TrainStep(own, start.params, stored.trie, seed=0)
        _time(step, start, batches[:20])
        dev = HitsCheck.dev(stored, own, SAMPLE_SIZE)
        trained = _stop_and_resume(step, start, dev, batches, minutes)
        if trained.failure:
            raise DsiError(f"in {recipe}, {trained.failure}")
        print(f"dev Hits@1 at step {trained.steps:,}: {trained.scores['hits@1']:.1%}", flush=True)


def _model(
    stored: StoredIndex, recipe: str, size: str = "base", dtype: str = "float32"
) -> GrowingModel:
    recipes.gin_file("models", size)  # Any other name would be taken for pretrained weights.
    given = "Pretrained.weights = None", f"T5Config.dtype = {dtype!r}"
    return model_for(run_settings(recipes.read(recipe, size, given).bindings, stored), stored)


def _read(folder: Path, recipe: str, size: int) -> list[Batch]:
    if not (file := folder / f"{recipe}.npz").exists():
        raise DsiError(f"{file} does not exist; run the command write with {recipe} first")
    examples = dict(np.load(file))
    if not (starts := range(0, len(examples["encoder_input_tokens"]) - size + 1, size)):
        raise DsiError(f"{file} holds less than a batch of {size}; write more --examples")
    return [{name: rows[i : i + size] for name, rows in examples.items()} for i in starts]


def _time(step: TrainStep, start: Retriever, batches: Sequence[Batch]) -> None:
    sides, network = {"ours": stepper(step)}, start.model.settings.network
    if importlib.util.find_spec("torch") and importlib.util.find_spec("transformers"):
        from benchmarks.speed.common.peer_training import random_t5, training_step

        sides["Transformers"] = training_step(random_t5(network), network.dtype)
    seconds = side_by_side(sides, batches)
    for name, own in seconds.items():
        print(f"{name}: {len(batches[0]['encoder_input_tokens']) / own:,.1f} examples a second")
    useful, peak = useful_flops(start.params, batches[0]) / seconds["ours"], peak_flops()
    share = f"{useful / peak:.1%}" if peak else "not known for this device"
    print(f"share of the peak: {share} (target {_TARGET_SHARE:.0%})")
    ratio = (
        f"{seconds['Transformers'] / seconds['ours']:.2f}" if len(sides) > 1 else "not installed"
    )
    print(f"ratio to Transformers: {ratio} (target {_TARGET_RATIO})", flush=True)


def _stop_and_resume(
    step: TrainStep,
    start: Retriever,
    dev: HitsCheck | None,
    batches: Sequence[Batch],
    minutes: float,
) -> loop.TrainingResult:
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
            return piece()
        except KeyboardInterrupt:
            if not stops:  # It is the user's.
                raise
            return piece()


if __name__ == "__main__":
    run(app)
