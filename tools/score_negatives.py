"""Mines hard negatives, for a teacher to score: python -m tools.score_negatives INDEX --out DIR"""

from typing import Annotated

from typer import Argument, Option

from dsi_t5x import console
from dsi_t5x.app.cli import options
from dsi_t5x.command_line import Code, new_app, run

app = new_app()


@app.command()
def score_negatives(
    index: Annotated[str, Argument(help="An index that has training queries or generated ones.")],
    out: Annotated[str, Option(metavar="DIR", help="The folder for the shards.")],
    teacher: Annotated[
        str,
        Option(metavar="NAME", help="A cross-encoder, or another index's folder."),
    ] = "cross-encoder/ms-marco-MiniLM-L6-v2",
    negatives: Annotated[int, Option(min=1, max=500, metavar="N", help="For each query.")] = 8,
    workers: options.Workers = 1,
    worker: options.Worker = 0,
    code: Code = None,
) -> None:
    """Write scores for --teacher-scores. The same command resumes."""
    from dsi_t5x.app.generation.negatives import score_negatives
    from dsi_t5x.app.store.stored_index import StoredIndex

    score_negatives(StoredIndex.open(index, whole=True), teacher, negatives, out, worker, workers)
    console.note(f"This worker's shards are in {out}.")


if __name__ == "__main__":
    run(app)
