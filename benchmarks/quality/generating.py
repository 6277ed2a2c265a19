"""What learning and generating add to `terms`: python -m benchmarks.quality.generating --help"""

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchmarks.quality.rivals import searched
from dsi_t5x.app.cli import options
from dsi_t5x.app.cli.comparisons import print_comparison
from dsi_t5x.app.corpus.splits import read_dataset
from dsi_t5x.app.evaluation.baselines import bm25, with_queries
from dsi_t5x.app.evaluation.comparison import compare
from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.command_line import new_app, run
from dsi_t5x.evaluation.measures import DEPTH
from dsi_t5x.models.choice import create_model
from dsi_t5x.pretrained import weights_for_run

app = new_app()


@app.command()
def controls(
    folder: options.IndexFolder,
    corpus: Annotated[Path, Argument(help="A BEIR folder.")],
    split: Annotated[str, Option(metavar="NAME", help="Which qrels/NAME.tsv to use.")] = "test",
) -> None:
    """Compare an index with its first step alone, its network untrained, and BM25."""
    stored = StoredIndex.open(str(folder))
    table, model = stored.table, create_model(stored.manifest.settings, stored.tokenizer)
    judged = read_dataset(corpus, split, None, None, table.rows)
    trained = Retriever(model, stored.read_weights(), stored.trie)
    retrievers = {
        "terms": trained,
        "first step": dataclasses.replace(trained, model=model.changed("terms", length=1)),
        "untrained": dataclasses.replace(trained, params=weights_for_run(model, stored, 0)),
    }
    runs = {name: searched(stored, own, judged.queries) for name, own in retrievers.items()}

    documents = stored.files.read_documents(table)
    training = stored.trained_on(model.settings.tasks)
    runs["BM25"] = bm25(documents, judged.queries, DEPTH)
    runs["BM25 with queries"] = bm25(with_queries(documents, training), judged.queries, DEPTH)
    print_comparison(compare(list(runs.items()), judged.grades))


if __name__ == "__main__":
    run(app)
