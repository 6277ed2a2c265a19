"""The commands of `dsi`. Each reaches for the library only when it runs, to keep `--help` quick."""

import dataclasses
import json
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dsi_t5x
from dsi_t5x import console
from dsi_t5x.cli import options, printing
from dsi_t5x.cli.running import keep_compiled_programs, new_app, run
from dsi_t5x.errors import DsiError

app = new_app(
    "The Differentiable Search Index: a model that learns a corpus and searches it.",
    completion=True,
)


def main() -> None:
    keep_compiled_programs()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    run(app)


@app.command()
def index(
    source: options.Source,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to keep the index in.")],
    queries: options.Queries = None,
    qrels: Annotated[Path | None, Option(metavar="FILE", help="Judgements to train on.")] = None,
    dev_qrels: Annotated[
        Path | None, Option(metavar="FILE", help="Judgements to watch progress with.")
    ] = None,
    generated_queries: options.GeneratedQueries = None,
    teacher_scores: options.TeacherScores = None,
    column: options.Column = None,
    recipe: options.Recipe = None,
    model: options.Model = None,
    docids: options.Docids = "semantic",
    embeddings: options.Embeddings = None,
    minutes: options.Minutes = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    gin: options.Gin = None,
    prepare_only: Annotated[bool, Option("--prepare-only", help="Stop before training.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the index in DIR.")] = False,
) -> None:
    """Train an index on a corpus."""
    dsi_t5x.Index.build(
        source,
        out,
        queries=queries,
        qrels=qrels,
        dev_qrels=dev_qrels,
        generated_queries=generated_queries,
        teacher_scores=teacher_scores,
        columns=options.columns(column),
        recipe=recipe,
        model=model,
        docids=docids,
        embeddings=embeddings,
        minutes=minutes,
        steps=steps,
        seed=seed,
        gin=gin or (),
        prepare_only=prepare_only,
        overwrite=overwrite,
    )


@app.command()
def search(
    folder: options.IndexFolder,
    query: Annotated[str | None, Argument(help="What to search for.")] = None,
    queries: options.Queries = None,
    column: options.Column = None,
    run: options.RunFile = None,
    k: Annotated[int, Option("-k", metavar="K", help="How many hits, from 1 to 1,000.")] = 10,
    explain: Annotated[
        bool, Option("--explain", help="Show each hit's path through the tree.")
    ] = False,
    document: Annotated[
        str | None, Option(metavar="ID", help="Explain what became of this document too.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Search for one query, or for a file of them."""
    if query is not None and queries is None and run is None:
        if explain or document is not None:
            explanation = dsi_t5x.Index.load(folder).explain(query, k, document)
            printing.show(explanation, printing.print_explanation, as_json)
            return
        hits = dsi_t5x.Index.load(folder).search(query, k)
        if as_json:
            print(json.dumps([dataclasses.asdict(hit) for hit in hits], indent=2))
        else:
            printing.print_hits(hits)
    elif (
        query is None
        and queries is not None
        and run is not None
        and not (as_json or explain or document)
    ):
        _search_file(folder, queries, options.columns(column), run, k)
    else:
        raise DsiError(
            "give either one query, or both --queries and --run without --json or --explain"
        )


def _search_file(folder: Path, queries: Path, columns: dict[str, str], run: Path, k: int) -> None:
    from dsi_t5x.corpus.sources import read_queries
    from dsi_t5x.corpus.writing import require_writable
    from dsi_t5x.evaluation.trec import write_run

    require_writable(run)
    ids, texts = zip(*read_queries(queries, columns), strict=True)
    opened = dsi_t5x.Index.load(folder)
    rankings = ([(hit.id, hit.score) for hit in hits] for hits in opened.search_many(texts, k))
    write_run(dict(zip(ids, rankings, strict=True)), run, opened.info()["recipe"])
    console.note(f"Wrote the hits of {console.counted(len(ids), 'query', 'queries')} to {run}.")


@app.command()
def add(
    folder: options.IndexFolder,
    source: options.Source,
    generated_queries: options.GeneratedQueries = None,
    column: options.Column = None,
    minutes: options.Minutes = None,
    steps: options.Steps = None,
) -> None:
    """Add documents. One whose id is in use replaces the old one."""
    changes = dsi_t5x.Index.load(folder).add(
        source,
        generated_queries=generated_queries,
        columns=options.columns(column),
        minutes=minutes,
        steps=steps,
    )
    printing.print_changes(changes)


@app.command()
def remove(
    folder: options.IndexFolder,
    ids: Annotated[list[str], Argument(metavar="ID...", help="The documents' own ids.")],
) -> None:
    """Remove documents, at once."""
    dsi_t5x.Index.load(folder).remove(ids)
    print(f"Removed {console.counted(len(set(ids)), 'document')}.")
    console.note("The weights may still hold traces of the text. To be rid of them, index again.")


@app.command("eval")
def evaluate(
    folder: options.IndexFolder,
    dataset: options.Dataset = None,
    split: options.Split = "test",
    queries: options.Queries = None,
    qrels: options.Qrels = None,
    column: options.Column = None,
    baselines: Annotated[
        bool, Option("--baselines", help="Also score BM25 and a dual encoder.")
    ] = False,
    run: options.RunFile = None,
    as_json: options.Json = False,
) -> None:
    """Score an index on judged queries."""
    result = dsi_t5x.Index.load(folder).evaluate(
        dataset,
        split,
        queries=queries,
        qrels=qrels,
        columns=options.columns(column),
        baselines=baselines,
        run=run,
    )
    printing.show(result, printing.print_scores, as_json)


@app.command()
def report(
    folder: options.IndexFolder,
    out: Annotated[Path, Option(metavar="FILE", help="The HTML page to write.")],
    dataset: options.Dataset = None,
    split: options.Split = "test",
    queries: options.Queries = None,
    qrels: options.Qrels = None,
    column: options.Column = None,
    baselines: Annotated[bool, Option(help="Also score BM25 and a dual encoder.")] = True,
) -> None:
    """Write a page on how an index trained, how it scores, and where it misses."""
    dsi_t5x.Index.load(folder).report(
        dataset,
        split,
        out=out,
        queries=queries,
        qrels=qrels,
        columns=options.columns(column),
        baselines=baselines,
    )
    console.note(f"Wrote {out}.")


@app.command()
def compare(
    dataset: Annotated[Path, Argument(help="A data set with judgements, or a file of them.")],
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="TREC runs. The first is the base.")
    ],
    split: options.Split = "test",
    column: options.Column = None,
    as_json: options.Json = False,
) -> None:
    """Set runs side by side, with confidence intervals and a paired test."""
    from dsi_t5x.corpus.splits import read_grades
    from dsi_t5x.evaluation import comparison
    from dsi_t5x.evaluation.trec import read_run

    grades = read_grades(dataset, split, options.columns(column))
    result = comparison.compare([(str(path), read_run(path)) for path in runs], grades)
    printing.show(result, printing.print_comparison, as_json)


@app.command()
def info(folder: options.IndexFolder, as_json: options.Json = False) -> None:
    """Say what an index holds and how it was made."""
    printing.show(dsi_t5x.Index.load(folder).info(), printing.print_info, as_json)


@app.command()
def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the index in this folder.")
    ] = None,
    minutes: Annotated[
        float | None, Option(metavar="M", help="How long indexing may take.")
    ] = None,
) -> None:
    """Index Python's standard library, search it and score it."""
    from dsi_t5x.cli.demo.corpus import module_documents, questions

    queries, qrels = questions()
    with tempfile.TemporaryDirectory(prefix="dsi-demo-") as scratch:
        built = dsi_t5x.Index.build(module_documents(), out or scratch, minutes=minutes)
        # Searching for all compiles the one program that the evaluation needs too.
        texts = [query.text for query in queries]
        for text, hits in zip(texts[:4], built.search_many(texts, k=3), strict=False):
            print(f"\n{text}")
            printing.print_hits(hits)
        result = built.evaluate(queries=queries, qrels=qrels, baselines=True)
    print(f"\nScores on {len(queries)} model-labelled questions, none of them trained on:")
    printing.print_scores(result)
