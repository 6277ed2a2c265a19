"""Generates queries for a corpus: python -m tools.generate_queries SOURCE --out DIR"""

import dataclasses
from typing import Annotated, Any

from typer import Option

from dsi_t5x import console
from dsi_t5x.app.cli import options
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from tools.common.bindings import parsed, require_among

app = new_app()


@app.command()
@options.reads("documents")
def generate_queries(
    source: options.Source,
    out: Annotated[str, Option(metavar="DIR", help="The folder for the shards.")],
    model: Annotated[
        str | None,
        Option(
            metavar="NAME", help="A T5 on the hub or in a folder.  [default: google/flan-t5-base]"
        ),
    ] = None,
    workers: options.Workers = 1,
    worker: options.Worker = 0,
    seed: options.Seed = 0,
    gin: options.Gin = None,
    **reading: Any,
) -> None:
    """Sample queries for dsi index --generated-queries. The same command resumes."""
    from dsi_t5x import recipes
    from dsi_t5x.app.corpus.options import ReadOptions
    from dsi_t5x.app.corpus.sources import spool_corpus
    from dsi_t5x.app.generation.query_shards import generate
    from dsi_t5x.settings import Generation

    require_among(gin or (), ["Generation"], "generating queries")
    if model and "Generation.model" in parsed(gin or ()):
        raise DsiError("both --model and Generation.model are given; choose one")
    with recipes.configured("qg", None, gin or ()):
        settings = recipes.bound(Generation)
    if not settings.per_document:
        raise DsiError("Generation.per_document is 0; ask for at least one query")
    settings = dataclasses.replace(settings, model=model or settings.model)
    documents = spool_corpus(source, ReadOptions.of("documents", **reading)).documents
    generate(documents, settings, seed, out, worker, workers)
    console.note(f"This worker's shards are in {out}.")


if __name__ == "__main__":
    run(app)
