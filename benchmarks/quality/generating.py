"""What learning and generating add to `terms`: python -m benchmarks.quality.generating --help"""

import dataclasses
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchmarks.quality.documents import Corpus, read, report
from benchmarks.quality.rivals import searched
from dsi_t5x import Index
from dsi_t5x.cli import options
from dsi_t5x.cli.comparisons import print_comparison
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.corpus.splits import read_dataset
from dsi_t5x.evaluation.baselines import bm25
from dsi_t5x.evaluation.comparison import compare
from dsi_t5x.evaluation.measures import DEPTH
from dsi_t5x.models.choice import create_model
from dsi_t5x.pretrained import weights_for_run
from dsi_t5x.search.retriever import Retriever
from dsi_t5x.store.stored_index import StoredIndex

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

    documents = {document.id: document for document in stored.files.read_documents(table)}
    runs["BM25"] = bm25(list(documents.values()), judged.queries, DEPTH)
    for query, name in stored.trained_on(model.settings.tasks).pairs(documents):
        documents[name] = documents[name]._replace(text=f"{documents[name].text} {query.text}")
    runs["BM25 with queries"] = bm25(list(documents.values()), judged.queries, DEPTH)
    print_comparison(compare(list(runs.items()), judged.grades))


@app.command()
def adding(corpus: Corpus) -> None:
    """Train on four fifths of the documents, with their queries, and then add the others."""
    documents, questions = read(corpus, "test")
    later = {document.id: document for document in documents[::5]}
    with tempfile.TemporaryDirectory() as out:
        first = [document for document in documents if document.id not in later]
        asked = [pair for pair in read(corpus, "train")[1] if pair[1] not in later]
        queries = {str(number): text for number, (text, _) in enumerate(asked)}
        qrels = [(str(number), name) for number, (_, name) in enumerate(asked)]
        index = Index.build(first, out, recipe="terms", queries=queries, qrels=qrels)
        index.add(list(later.values()))
        report("trained on", index, [pair for pair in questions if pair[1] not in later])
        report("added", index, [pair for pair in questions if pair[1] in later])


if __name__ == "__main__":
    run(app)
