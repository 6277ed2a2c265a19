"""The T5's docids, tasks and losses on `dev`: python -m benchmarks.t5_variants CORPUS --out DIR"""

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
def t5_variants(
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


if __name__ == "__main__":
    run(app)
