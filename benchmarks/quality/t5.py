"""The T5's variants, and a run's learning curve: python -m benchmarks.quality.t5 --help"""

import itertools
import re
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dsi_t5x import Index
from dsi_t5x.cli import options, scoring
from dsi_t5x.cli.comparisons import Style
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.measures import label
from dsi_t5x.t5x_bridge.model_folder import logged_metrics

_DOCIDS = ("semantic", "rq", "keywords")
_PAPER_TASKS = [
    "Tasks.representation = 'direct'",
    "Tasks.document_length = 32",
    "Tasks.indexing_rate = 32",
    "Tasks.generated_rate = 0",
    "Generation.per_document = 0",
]
VARIANTS: dict[str, tuple[str, list[str]]] = {
    **{docids: (docids, _PAPER_TASKS) for docids in _DOCIDS},
    **{f"{docids}+generated": (docids, []) for docids in _DOCIDS},
    "keywords+generated+ranking": ("keywords", ["Ranking.t5_weight = 1"]),
}
"""Each variant's docids, and how else it differs from the recipe `keywords`."""

app = new_app()


@app.command()
def variants(
    corpus: Annotated[Path, Argument(help="A BEIR folder with train and dev splits.")],
    out: Annotated[Path, Option(metavar="DIR", help="Keeps the runs, so that it resumes.")],
    generated_queries: options.GeneratedQueries = None,
    steps: Annotated[int, Option(min=1, help="For each variant and seed.")] = 100,
    seeds: Annotated[int, Option(min=1)] = 3,
    only: Annotated[str, Option(metavar="PATTERN", help="Of the variants' names.")] = "",
) -> None:
    """Train each variant with each seed, and print a Markdown table with paired tests."""
    out.mkdir(parents=True, exist_ok=True)
    names, runs = [name for name in VARIANTS if re.search(only, name)], []
    for name, seed in itertools.product(names, range(seeds)):
        runs.append(path := out / f"{name}-steps{steps}-seed{seed}.run")
        if not path.exists():
            docids, bindings = VARIANTS[name]
            with tempfile.TemporaryDirectory(dir=out) as folder:
                Index.build(
                    corpus,
                    folder,
                    recipe="keywords",
                    docids=docids,
                    generated_queries=generated_queries,
                    gin=bindings,
                    steps=steps,
                    seed=seed,
                ).evaluate(corpus, "dev", run=path)
    scoring.compare(corpus, runs, "dev", group_seeds=True, table=Style.MARKDOWN)


@app.command()
def curve(
    model_dir: Annotated[str, Argument(help="The MODEL_DIR of t5x.train.")],
    out: Annotated[Path, Option(metavar="FILE", help="Its suffix chooses the format.")],
) -> None:
    """Plot Hits@1 and Hits@10 on dev at each checkpoint."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if not (logged := logged_metrics(model_dir, "queries")):
        raise DsiError(f"{model_dir} holds no scores; train on a data folder that has a dev split")
    figure, steps = Figure(figsize=(6.4, 3.4), layout="constrained"), sorted(logged)
    axes = figure.add_subplot(xlabel="Training step", ylabel="dev, %", ylim=(0, 100))
    for measure in ("hits@10", "hits@1"):
        scores = [100 * logged[step][measure] for step in steps]
        axes.plot(steps, scores, marker="o", label=f"{label(measure)}, ending at {scores[-1]:.1f}")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(out)


if __name__ == "__main__":
    run(app)
