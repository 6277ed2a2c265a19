"""What each part of `fast` adds on `dev`: python -m benchmarks.ablation CORPUS --out DIR"""

import dataclasses
import shutil
from pathlib import Path
from typing import Annotated

import jax
import numpy as np
from typer import Argument, Option

from dsi_t5x import Index, recipes
from dsi_t5x.building.fit import run_loop
from dsi_t5x.cli import options
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.evaluation.measures import DEPTH
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.store.start import params_for_run
from dsi_t5x.training.budget import Length
from dsi_t5x.training.checks import Judge

UNTRAINED = {
    "warm start, without the token memory": ["Fast.memory_weight = 0"],
    "warm start": [],
}
TRAINED = {
    "trained, without the warm start": ["Fast.warm_start = False", "Fast.frozen = ('encoder',)"],
    "trained, without decoder layers": ["T5Config.num_decoder_layers = 0"],
    "trained on indexing alone": ["Tasks.retrieval_rate = 0"],
    "trained on retrieval alone": ["Tasks.indexing_rate = 1e-9"],
    "trained": [],
}

app = new_app()


def score(prepared: Prepared, bindings: list[str], steps: int) -> tuple[float, ...]:
    """Hits@1 to Hits@10 on `dev`. Trained weights are scored even if they are worse."""
    settings = recipes.resolve("fast", None, bindings)
    manifest = dataclasses.replace(prepared.manifest, settings=settings)
    params = jax.device_put(params_for_run(settings, prepared, manifest.seed))
    variant = dataclasses.replace(prepared, manifest=manifest)
    if steps:
        # Or this variant would resume from the last one's weights.
        shutil.rmtree(prepared.files.checkpoints, ignore_errors=True)
        params, _ = run_loop(variant, params, Length(steps, None))
    return Judge(variant.retriever(params), variant)(params)


@app.command()
def ablation(
    corpus: Annotated[Path, Argument(help="A BEIR folder with train and dev splits.")],
    out: Annotated[Path, Option(metavar="DIR", help="A folder for the warm start.")],
    steps: Annotated[int, Option(min=1, help="For each trained variant.")] = 300,
    gin: options.Gin = None,
) -> None:
    """Print Hits@1, Hits@10 and MRR@10 for each variant. All share a warm start and docids."""
    common = ["Training.checkpoint_minutes = 1e9", *(gin or ())]
    Index.build(corpus, out, recipe="fast", gin=gin or (), prepare_only=True)
    prepared = Prepared.open(str(out))
    prepared.require_split("dev")
    for name, bindings in (UNTRAINED | TRAINED).items():
        hits = score(prepared, [*common, *bindings], steps * (name in TRAINED))
        mrr = np.sum(np.diff(hits, prepend=0) / np.arange(1, DEPTH + 1))
        cells = (f"{100 * share:.1f}" for share in (hits[0], hits[-1], mrr))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    run(app)
