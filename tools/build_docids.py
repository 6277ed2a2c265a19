"""Builds a docid table offline: python -m tools.build_docids SOURCE --out docids.tsv"""

from pathlib import Path
from typing import Annotated

from typer import Option

from dsi_t5x import console
from dsi_t5x.cli import options
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.errors import DsiError

app = new_app()


@app.command()
def build_docids(
    source: options.Source,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the table.")],
    docids: options.Docids = "semantic",
    embeddings: options.Embeddings = None,
    seed: options.Seed = 0,
    gin: options.Gin = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE.")] = False,
) -> None:
    """Write the docid table of the paper and qg recipes, or check a table of your own."""
    from dsi_t5x import recipes
    from dsi_t5x.building.docid_choice import DocidChoice
    from dsi_t5x.corpus.sources import read_corpus
    from dsi_t5x.docids.table_file import write_docid_table
    from dsi_t5x.settings import Clustering

    if out.exists() and not overwrite:
        raise DsiError(f"{out} exists; choose another name, or replace it with --overwrite")
    with recipes.configured(recipes.PAPER, None, gin or ()):
        clustering = recipes.bound(Clustering)
    choice = DocidChoice.read(read_corpus(source), docids, embeddings, seed)
    out.parent.mkdir(parents=True, exist_ok=True)
    table = choice.table(clustering)
    write_docid_table(table, out)
    console.note(f"Wrote {console.counted(len(table.ids), 'docid')} to {out}.")


if __name__ == "__main__":
    run(app)
