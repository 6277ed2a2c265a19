"""What training adds to `pag`: python -m benchmarks.quality.ablation CORPUS --out DIR"""

import re
import shutil
from pathlib import Path
from typing import Annotated

import jax
from typer import Argument, Option

from benchmarks.quality.rivals import searched
from dsi_t5x import Index, recipes
from dsi_t5x.app.cli import options
from dsi_t5x.app.cli.comparisons import print_comparison
from dsi_t5x.app.evaluation.comparison import compare
from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store.build_folder import fixed_sample
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.app.training.fit import Fit
from dsi_t5x.command_line import new_app, run
from dsi_t5x.evaluation.trec import TrecRun
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.choice import create_model
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.pretrained import complete
from dsi_t5x.records import Query

_QUERIES = 2_000
VARIANTS = {
    "trained": [],
    "warm start": [],
    "trained, without the prefix loss": ["Ranking.prefix_weight = 0"],
}
"""Each variant's bindings. Those named "trained" are trained."""

app = new_app()


def answers(stored: StoredIndex, bindings: list[str], steps: int, asked: list[Query]) -> TrecRun:
    """Trained weights are used even if they are worse."""
    settings = complete(recipes.read(stored.manifest.recipe, None, bindings).bindings)
    model = create_model(settings, stored.tokenizer)
    params = jax.device_put(stored.read_weights())
    if steps:
        # Or this variant would resume from the last one's weights.
        shutil.rmtree(stored.files.checkpoints, ignore_errors=True)
        documents = stored.files.read_documents(stored.table)
        corpus = TokenizedCorpus.stored(documents, stored.table, stored.tokenizer)
        fit = Fit(TaskData(stored, model), corpus, params)
        params = fit.train(TrainingLength(steps, None)).params
    return searched(stored, Retriever(model, params, stored.trie), asked)


@app.command()
def ablation(
    corpus: Annotated[Path, Argument(help="A BEIR folder with train and dev splits.")],
    out: Annotated[Path, Option(metavar="DIR", help="A folder for the warm start.")],
    steps: Annotated[int, Option(min=1, help="For each trained variant.")] = 300,
    only: Annotated[str, Option(metavar="PATTERN", help="Of the variants' names.")] = "",
    gin: options.Gin = None,
) -> None:
    """Compare each variant with the trained recipe. All share a warm start and docids."""
    common = ["Training.checkpoint_minutes = 1e9", *(gin or ())]
    Index.build(corpus, out, recipe="pag", gin=gin or (), prepare_only=True)
    stored = StoredIndex.open(str(out))
    stored.require_split("dev")
    dev = stored.split("dev")
    asked = fixed_sample(dev.queries, _QUERIES)
    runs = [
        (name, answers(stored, [*common, *bindings], steps * name.startswith("trained"), asked))
        for name, bindings in VARIANTS.items()
        if re.search(only, name)
    ]
    print_comparison(compare(runs, {query.id: dev.grades[query.id] for query in asked}))


if __name__ == "__main__":
    run(app)
