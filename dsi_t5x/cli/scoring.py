"""The commands that score an index, and compare runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dsi_t5x
from dsi_t5x import console
from dsi_t5x.cli import options, printing


def evaluate(
    folder: options.IndexFolder,
    dataset: options.Dataset = None,
    split: options.Split = "test",
    queries: options.Queries = None,
    qrels: options.Qrels = None,
    column: options.Column = None,
    format: options.Format = None,
    encoding: options.Encoding = None,
    min_grade: options.MinGrade = 1,
    accept_mismatch: options.AcceptMismatch = False,
    baselines: Annotated[
        bool, Option("--baselines", help="Also score BM25 and a dual encoder.")
    ] = False,
    run: options.RunFile = None,
    as_json: options.Json = False,
    dry_run: options.DryRun = False,
) -> None:
    """Score an index on judged queries."""
    if dry_run:
        from dsi_t5x.corpus.reading import Reading
        from dsi_t5x.evaluation.answers import EvaluationSet
        from dsi_t5x.search.current import Current

        given = options.reading("queries", column, format, encoding)
        reading = Reading.of(
            "queries", **given, min_grade=min_grade, accept_mismatch=accept_mismatch
        )
        judged = Current(str(folder)).read(
            EvaluationSet(dataset, split, queries, qrels, reading).read
        )
        print(f"Read {console.counted(len(judged.queries), 'judged query', 'judged queries')}.")
        return
    result = dsi_t5x.Index.load(folder).evaluate(
        dataset,
        split,
        queries=queries,
        qrels=qrels,
        min_grade=min_grade,
        accept_mismatch=accept_mismatch,
        **options.reading("queries", column, format, encoding),
        baselines=baselines,
        run=run,
    )
    printing.show(result, printing.print_scores, as_json)


def report(
    folder: options.IndexFolder,
    out: Annotated[Path, Option(metavar="FILE", help="The HTML page to write.")],
    dataset: options.Dataset = None,
    split: options.Split = "test",
    queries: options.Queries = None,
    qrels: options.Qrels = None,
    column: options.Column = None,
    format: options.Format = None,
    encoding: options.Encoding = None,
    min_grade: options.MinGrade = 1,
    accept_mismatch: options.AcceptMismatch = False,
    baselines: Annotated[bool, Option(help="Also score BM25 and a dual encoder.")] = True,
) -> None:
    """Write a page on how an index trained, how it scores, and where it misses."""
    dsi_t5x.Index.load(folder).report(
        dataset,
        split,
        out=out,
        queries=queries,
        qrels=qrels,
        min_grade=min_grade,
        accept_mismatch=accept_mismatch,
        **options.reading("queries", column, format, encoding),
        baselines=baselines,
    )
    console.note(f"Wrote {out}.")


def compare(
    dataset: Annotated[Path, Argument(help="A data set with judgements, or a file of them.")],
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="TREC runs. The first is the base.")
    ],
    split: options.Split = "test",
    column: options.Column = None,
    format: options.Format = None,
    encoding: options.Encoding = None,
    min_grade: options.MinGrade = 1,
    as_json: options.Json = False,
) -> None:
    """Set runs side by side, with confidence intervals and a paired test."""
    from dsi_t5x.corpus.reading import Reading
    from dsi_t5x.corpus.splits import read_grades
    from dsi_t5x.evaluation import comparison
    from dsi_t5x.evaluation.trec import read_run

    given = options.reading("qrels", column, format, encoding)
    judged = read_grades(dataset, split, Reading.of("qrels", **given, min_grade=min_grade))
    named = [(str(path), read_run(path)) for path in runs]
    result = comparison.compare(named, judged.grades, judged.lesser)
    result["queries_left_out"] = len(judged.unanswered)
    printing.show(result, printing.print_comparison, as_json)
