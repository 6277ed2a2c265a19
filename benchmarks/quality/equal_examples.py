"""The recipes at equal examples: python -m benchmarks.quality.equal_examples scores | times"""

import functools
import itertools
import json
import shutil
import statistics
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from benchmarks.speed.common.timing import side_by_side
from benchmarks.speed.common.training import stepper
from dsi_t5x import Index
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.step import TrainStep
from dsi_t5x.command_line import new_app, run
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.training.widths import trimmed

app = new_app()
Out = Annotated[Path, Option(metavar="DIR", help="Keeps each score, and the first seed's indexes.")]

_RECIPES = "paper", "qg", "warm", "nci", "ddro", "dual_encoder"
_BATCH, _TIMED = 32, 8
_GIN = f"Training.batch_size={_BATCH}", f"Training.check_steps={2**30}"
_DDRO_SHARE = 0.2
"""DDRO takes this share of the steps, after qg has taken the others."""


def _trained(recipe: str, corpus: Path, out: Path, generated: Path, steps: int, seed: int) -> Index:
    if recipe == "ddro":
        second = round(_DDRO_SHARE * steps)
        first = _trained("qg", corpus, out, generated, steps - second, seed)
        return first.train(recipe=recipe, steps=second, gin=_GIN)
    given: Any = {"generated_queries": generated} if recipe in ("qg", "nci") else {}
    given |= {"steps": steps, "seed": seed, "gin": _GIN, "overwrite": True}
    return Index.build(corpus, out, recipe=recipe, **given)


@app.command()
def scores(
    corpus: Annotated[Path, Argument(help="A BEIR folder.")],
    generated_queries: Annotated[Path, Option(metavar="PATH", help="For qg, nci and ddro.")],
    out: Out,
    steps: int = 100,
    seeds: int = 3,
) -> None:
    """Train each recipe, and print the mean and standard deviation of its Hits on test."""
    for seed, recipe in itertools.product(range(seeds), _RECIPES):
        if not (file := out / f"{recipe}-{seed}.json").exists():
            index = _trained(recipe, corpus, file.with_suffix(""), generated_queries, steps, seed)
            file.write_text(json.dumps(index.evaluate(corpus)))
            if seed:
                shutil.rmtree(file.with_suffix(""))
    for recipe in _RECIPES:
        runs = [json.loads((out / f"{recipe}-{seed}.json").read_text()) for seed in range(seeds)]
        parts = [[r[k] for r in runs] for k in ("hits@1", "hits@10")]
        parts += [[r[part]["hits@1"] for r in runs] for part in ("seen", "unseen")]
        cells = (
            f"{100 * statistics.fmean(p):.1f} ± {100 * statistics.stdev(p):.1f}" for p in parts
        )
        print(f"| `{recipe}` | {' | '.join(cells)} |")


@app.command()
def times(out: Out) -> None:
    """Time a step and a query of each index that `scores` kept, taking turns."""
    steps, searches = {}, {}
    for recipe in _RECIPES:
        stored = StoredIndex.open(folder := str(out / f"{recipe}-0"))
        data = TaskData.of(stored)
        stream = trimmed(batches(data, _BATCH, seed=0), data.settings.tasks.length_buckets)
        some = list(itertools.islice(stream, _TIMED))
        step = stepper(TrainStep(data.model, stored.read_weights(), stored.trie, seed=0))
        # A round is all the batches, since they differ in width.
        steps[recipe] = functools.partial(lambda step, some, _: list(map(step, some)), step, some)
        searches[recipe] = Index.load(folder).search
    step_seconds = side_by_side(steps, range(1))
    query_seconds = side_by_side(searches, [query.text for query in stored.split("dev").queries])
    for name in _RECIPES:
        print(f"{name}: {step_seconds[name] / _TIMED:.2f} s, {1_000 * query_seconds[name]:.1f} ms")


if __name__ == "__main__":
    run(app)
