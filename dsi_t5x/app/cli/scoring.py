"""The commands that score an index, and compare runs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dsi_t5x
from dsi_t5x import console
from dsi_t5x.app.cli import options, printing
from dsi_t5x.app.cli.comparisons import Style, print_comparison
from dsi_t5x.errors import DsiError

_BASELINES = "Also score BM25, a dual encoder and other rivals."
_MEASURES = {"measures": options.repeated("NAMES", "ir_measures' names, such as 'nDCG@100 AP'.")}
_SCORING = {
    "baselines": options.flag("--baselines", _BASELINES),
    **_MEASURES,
    "beam": options.Beam,
    "run": options.RunFile,
    "runs": options.option(Path, "FOLDER", "Write the index's run and the baselines' here."),
    "per_query": options.option(Path, "FILE", "Write each query's scores as CSV."),
}
_GroupSeeds = Annotated[bool, Option("--group-seeds", help="Join runs that differ only in seed-N.")]


@options.reads("queries", options.JUDGED, _SCORING, options.CODE)
def evaluate(
    folder: options.IndexFolder,
    dataset: options.Dataset = None,
    split: options.Split = "test",
    as_json: options.Json = False,
    dry_run: options.DryRun = False,
    **given: Any,
) -> None:
    """Score an index on judged queries."""
    if dry_run:
        from dsi_t5x.app.evaluation.answers import read_judged
        from dsi_t5x.app.search.current import Current

        judged = Current(str(folder)).read(lambda s: read_judged(s, dataset, split, **given))
        print(f"Read {console.counted(len(judged.queries), 'judged query', 'judged queries')}.")
        return
    result = dsi_t5x.Index.load(folder).evaluate(dataset, split, **given)
    printing.show(result, printing.print_scores, as_json)


@options.reads("queries", options.JUDGED, options.CODE)
def report(
    folder: options.IndexFolder,
    out: Annotated[Path, Option(metavar="FILE", help="The HTML page to write.")],
    dataset: options.Dataset = None,
    split: options.Split = "test",
    baselines: Annotated[bool, Option(help=_BASELINES)] = True,
    **given: Any,
) -> None:
    """Write a page on how an index trained, how it scores, and where it misses."""
    dsi_t5x.Index.load(folder).report(dataset, split, out=out, baselines=baselines, **given)
    console.note(f"Wrote {out}.")


@options.reads("qrels", options.GRADES, _MEASURES)
def compare(
    dataset: Annotated[Path, Argument(help="A data set with judgements, or a file of them.")],
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="TREC runs. The first is the base.")
    ],
    split: options.Split = "test",
    group_seeds: _GroupSeeds = False,
    table: Annotated[Style, Option(help="How to print it.")] = Style.TEXT,
    as_json: options.Json = False,
    **given: Any,
) -> None:
    """Set runs side by side, with confidence intervals and a paired test."""
    if as_json and table is not Style.TEXT:
        raise DsiError("both --json and --table are given; choose one")
    from dsi_t5x.app.corpus.options import ReadOptions
    from dsi_t5x.app.corpus.splits import read_grades
    from dsi_t5x.app.evaluation import comparison
    from dsi_t5x.app.evaluation.run_files import read_run
    from dsi_t5x.evaluation.measures import named

    chosen = named(given.pop("measures", ()))
    judged = read_grades(dataset, split, ReadOptions.of("qrels", **given))
    read = [(str(path), read_run(path)) for path in runs]
    result = comparison.compare(read, judged.grades, judged.lesser, chosen, group_seeds)
    result["queries_left_out"] = len(judged.unanswered)
    printing.show(result, lambda own: print_comparison(own, table), as_json)
