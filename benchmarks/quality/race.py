"""Hits@1 against examples and time: python -m benchmarks.quality.race run | peer | plot"""

import csv
import enum
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import numpy as np
from typer import Argument, Option

from dsi_t5x import Index, recipes
from dsi_t5x.app.store.build_folder import fixed_sample
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training import loop
from dsi_t5x.app.training.monitor import Monitor
from dsi_t5x.command_line import new_app, run

app = new_app()

Corpus = Annotated[Path, Argument(help="A BEIR folder with a dev split.")]
Docids = Annotated[Path, Option(metavar="FILE", help="The table that all systems share.")]
Out = Annotated[Path, Option(metavar="FILE.csv", help="Gets a row for each check.")]
Minutes = Annotated[float | None, Option(help="How long to train.  [default: the recipe's]")]

_DEV_QUERIES = 1_000
_PEERS_BATCH, _PEERS_RATE = 32, 1e-3
_SPACING = 1.4
"""Each check comes at this many times the time of the one before, to suit a logarithmic axis."""
_COLD = ["Architecture.name='t5'", "Optimizer.name='adafactor'", "Training.learning_rate=0.01"]


class System(enum.StrEnum):
    WARM = "warm"
    MEMORY = "memory"
    COLD = "cold"
    """The paper's T5 and optimizer, on warm's mixture."""


class Curve:
    """Writes a row for each check. Its time is the process's CPU time, less that of the checks."""

    def __init__(self, out: Path) -> None:
        self._out, self._in_checks, self._next = out, 0.0, 0.0
        out.write_text("examples,seconds,hits@1\n")

    @property
    def seconds(self) -> float:
        return time.process_time() - self._in_checks

    def is_due(self) -> bool:
        return self.seconds >= self._next

    def add(self, examples: int, check: Callable[[], Mapping[str, float]]) -> Mapping[str, float]:
        seconds, scores = self.seconds, check()
        self._in_checks = time.process_time() - seconds
        self._next = _SPACING * seconds
        with self._out.open("a") as file:
            csv.writer(file).writerow([examples, round(seconds), round(100 * scores["hits@1"], 1)])
        return scores


@app.command(name="run")
def ours(system: System, corpus: Corpus, docids: Docids, out: Out, minutes: Minutes = None) -> None:
    """Train one of ours, as dsi index does, and score it on dev as it learns."""
    recipe = "warm" if system == System.COLD else system.value
    curve, batch_size = (
        Curve(out),
        recipes.read(recipe, None, []).bindings["training"]["batch_size"],
    )

    class Recording(Monitor):
        def record(self, step: int, progress: float, params: Any, loss: Any, rate: float) -> None:
            super().record(step, progress, params, loss, rate)
            if curve.is_due() and progress < 1:
                self.check(step, progress, params)

        def check(self, step: int, progress: float, params: Any) -> Mapping[str, float]:
            return curve.add(step * batch_size, lambda: Monitor.check(self, step, progress, params))

    gin = [f"Training.dev_queries={_DEV_QUERIES}", f"Training.check_steps={2**30}"]
    gin += ["Pretrained.retrieves=False", *(_COLD if system == System.COLD else ())]
    with mock.patch.object(loop, "Monitor", Recording), tempfile.TemporaryDirectory() as folder:
        index = Index.build(corpus, folder, recipe=recipe, docids=docids, minutes=minutes, gin=gin)
        print(f"Hits@1 on test: {index.evaluate(corpus)['hits@1']:.1%}")


@app.command()
def peer(
    corpus: Corpus,
    docids: Docids,
    generated_queries: Annotated[Path, Option(metavar="PATH")],
    out: Out,
    minutes: Annotated[float, Option(help="How much CPU time to train for.")] = 20,
) -> None:
    """Train DSI-QG in Transformers, on the generated queries and the training queries."""
    import torch

    from benchmarks.speed.common.peer import Dsi

    curve, rng = Curve(out), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        given: Any = {"docids": docids, "generated_queries": generated_queries}
        Index.build(corpus, folder, recipe="qg", prepare_only=True, **given)
        stored = StoredIndex.open(folder)
        settings, table, data = stored.manifest.settings, stored.table, stored.training_data()
    pairs, dev = data.pairs(table.rows, settings.tasks), fixed_sample(data.dev.queries)
    model = Dsi(settings, table)
    optimizer = torch.optim.AdamW(model.t5.parameters(), fused=True)

    def check() -> Mapping[str, float]:
        blocks = (dev[start : start + _PEERS_BATCH] for start in range(0, len(dev), _PEERS_BATCH))
        rows = (row for b in blocks for row in model.search([q.text for q in b], 10)[::10])
        found = [table.ids[row] in data.dev.grades[q.id] for q, row in zip(dev, rows, strict=True)]
        return {"hits@1": statistics.fmean(found)}

    order = (place for _ in itertools.count() for place in rng.permutation(len(pairs)))
    for step in itertools.count(1):
        progress = curve.seconds / (60 * minutes)
        optimizer.param_groups[0]["lr"] = _PEERS_RATE * max(0, min(step / 50, 1 - progress))
        texts, ids = zip(*(pairs[n] for n in itertools.islice(order, _PEERS_BATCH)), strict=True)
        model.loss(texts, [table.rows[name] for name in ids]).backward()
        optimizer.step()
        optimizer.zero_grad()
        if progress >= 1 or (curve.is_due() and step >= 50):
            curve.add(step * _PEERS_BATCH, check)
        if progress >= 1:
            return


@app.command()
def plot(
    curves: Annotated[list[str], Argument(metavar="LABEL=FILE.csv...")],
    out: Annotated[Path, Option(metavar="FILE", help="Its suffix chooses the format.")],
    examples: Annotated[bool, Option("--examples", help="Against examples, not time.")] = False,
    bm25: Annotated[float | None, Option(metavar="PERCENT", help="Draw its line.")] = None,
) -> None:
    """Plot the curves together."""
    from matplotlib import rc_context, ticker
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.2, 3.2), layout="constrained")
    unit = "Training examples" if examples else "Minutes on one CPU core"
    axes = figure.add_subplot(xlabel=unit, ylabel="Hits@1 on dev, %", xscale="log", ylim=(0, 85))
    for label, _, file in (curve.rpartition("=") for curve in curves):
        seen, seconds, hits = np.loadtxt(file, delimiter=",", skiprows=1, ndmin=2).T
        axes.plot(seen if examples else seconds / 60, hits, marker=".", label=label)
    if bm25:
        axes.axhline(bm25, color="grey", linestyle="--", linewidth=1, label="BM25 with queries")
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(out)


if __name__ == "__main__":
    run(app)
