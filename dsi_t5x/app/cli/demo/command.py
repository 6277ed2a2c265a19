"""`dsi demo`: trains on Python's standard library, shows a few searches, and scores them."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import dsi_t5x
from dsi_t5x.app.cli import printing
from dsi_t5x.app.cli.hits import print_hits

_MINUTES = 3
_SHOWN = 3
_SMALL_CLUSTERS = "Clustering.c = 10"
"""With the paper's 100, so few documents would be one cluster."""
_BINDINGS = {
    "paper": [_SMALL_CLUSTERS],
    "warm": [_SMALL_CLUSTERS],
    # Small batches, so that there are steps at which to watch the memory fill.
    "memory": [
        _SMALL_CLUSTERS,
        "Training.batch_size = 256",
        "Memory.t5_every = 64",
        "Training.check_steps = 10",
        "Training.min_steps = 80",
    ],
}


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For the index, in place of dsi-demo-RECIPE.")
    ] = None,
    recipe: Annotated[
        str, Option(metavar="NAME", help="memory, warm, paper, terms or pag.")
    ] = "memory",
    minutes: Annotated[
        float | None, Option(metavar="M", help="How long indexing may take.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the index in DIR.")] = False,
) -> None:
    """Train a DSI on Python's standard library, search it and score it."""
    from dsi_t5x.app.cli.demo.corpus import module_documents, questions

    out, (queries, qrels) = out or Path(f"dsi-demo-{recipe}"), questions()
    # A recipe that may undo its training is not shown the questions, since they would decide that.
    is_watched = recipe in ("memory", "paper")
    built = dsi_t5x.Index.build(
        module_documents(),
        out,
        recipe=recipe,
        minutes=_MINUTES if minutes is None and recipe not in ("memory", "pag") else minutes,
        gin=_BINDINGS.get(recipe, []),
        queries=queries if is_watched else None,
        dev_qrels=qrels if is_watched else None,
        overwrite=overwrite,
    )
    # Searching for all compiles the one program that the evaluation needs too.
    texts = [query.text for query in queries]
    for text, hits in zip(texts[:_SHOWN], built.search_many(texts, k=2), strict=False):
        print(f"\n{text}")
        if recipe == "terms":
            printing.print_generated(built.explain(text, k=2)["generated"][:_SHOWN])
        print_hits(hits)
    result = built.evaluate(queries=queries, qrels=qrels, baselines=True)
    print(f"\nScores on {len(queries)} model-labelled questions, none of them trained on:")
    printing.print_scores(result)
    program, folder = (shlex.quote(str(path)) for path in (_program(), out))
    print(f'\nTo go on:\n  {program} search {folder} "read a zip file"\n  {program} serve {folder}')


def _program() -> str:
    """How this command was started, which under `make demo` is not on the path."""
    return sys.argv[0] if Path(sys.argv[0]).name == "dsi" and not shutil.which("dsi") else "dsi"
