"""What each part of a recipe adds on `dev`: python -m benchmarks.ablation CORPUS --out DIR"""

import re
import shutil
from pathlib import Path
from typing import Annotated

import jax
from typer import Argument, BadParameter, Option

from benchmarks.rivals import searched
from dsi_t5x import Index, recipes
from dsi_t5x.cli import options
from dsi_t5x.cli.comparisons import print_comparison
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.evaluation.comparison import compare
from dsi_t5x.evaluation.trec import TrecRun
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.choice import complete, create_model
from dsi_t5x.models.corpus import TokenizedCorpus
from dsi_t5x.records import Query
from dsi_t5x.search.retriever import Retriever
from dsi_t5x.store.build_folder import fixed_sample
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import TrainingLength
from dsi_t5x.training.fit import Fit

_QUERIES = 2_000
_TEACHER = "Ranking.teacher_weight = 0.05"
_ON_CODES = {
    "warm start": [],
    "trained, without the prefix loss": ["Ranking.prefix_weight = 0"],
    "trained, with a decoder": ["T5Config.num_decoder_layers = 1"],
    "trained, with the teacher": [_TEACHER],
}
VARIANTS: dict[str, dict[str, list[str]]] = {
    "fast": {
        "warm start, without the token memory": ["Fast.memory_weight = 0"],
        "warm start": [],
        "trained, without the warm start": ["Fast.warm_start = False", "Fast.frozen = ['encoder']"],
        "trained, without decoder layers": ["T5Config.num_decoder_layers = 0"],
        "trained on indexing alone": ["Tasks.retrieval_rate = 0"],
        "trained on retrieval alone": ["Tasks.indexing_rate = 1e-9"],
    },
    "pag": _ON_CODES,
    "ripor": _ON_CODES,
}
"""Each recipe's variants and their bindings. Those named "trained" are trained."""

app = new_app()


def answers(stored: StoredIndex, bindings: list[str], steps: int, asked: list[Query]) -> TrecRun:
    """Trained weights are used even if they are worse."""
    settings = complete(recipes.read(stored.manifest.recipe, None, bindings))
    model = create_model(settings, stored.tokenizer)
    params = jax.device_put(model.weights_for_run(stored, stored.manifest.seed))
    params |= model.random_params(stored.trie, stored.manifest.seed, without=tuple(params))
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
    recipe: Annotated[str, Option(metavar="NAME")] = "fast",
    steps: Annotated[int, Option(min=1, help="For each trained variant.")] = 300,
    teacher_scores: Annotated[str | None, Option(metavar="FILE|DIR")] = None,
    only: Annotated[str, Option(metavar="PATTERN", help="Of the variants' names.")] = "",
    gin: options.Gin = None,
) -> None:
    """Compare each variant with the trained recipe. All share a warm start and docids."""
    if recipe not in VARIANTS:
        raise BadParameter(f"choose a recipe from {', '.join(VARIANTS)}")
    common = ["Training.checkpoint_minutes = 1e9", "Ranking.teacher_weight = 0", *(gin or ())]
    Index.build(
        corpus, out, recipe=recipe, gin=gin or (), teacher_scores=teacher_scores, prepare_only=True
    )
    stored = StoredIndex.open(str(out))
    stored.require_split("dev")
    dev = stored.split("dev")
    asked = fixed_sample(dev.queries, _QUERIES)
    variants: dict[str, list[str]] = {
        name: bindings
        for name, bindings in {"trained": [], **VARIANTS[recipe]}.items()
        if re.search(only, name) and (teacher_scores or _TEACHER not in bindings)
    }
    runs = [
        (name, answers(stored, [*common, *bindings], steps * name.startswith("trained"), asked))
        for name, bindings in variants.items()
    ]
    print_comparison(compare(runs, {query.id: dev.grades[query.id] for query in asked}))


if __name__ == "__main__":
    run(app)
