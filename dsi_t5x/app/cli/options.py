"""Arguments and options that more than one command takes."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dsi_t5x.command_line import Code
from dsi_t5x.errors import DsiError

Command = Callable[..., None]
Group = Mapping[str, Any]
"""Options by name, each as an annotation."""


def option(kind: Any, metavar: str, help: str, **more: Any) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=help, **more)]


def repeated(metavar: str, help: str, **more: Any) -> Any:
    return option(list[str], metavar, f"{help} May be repeated.", **more)


def flag(name: str, help: str) -> Any:
    return Annotated[bool | None, Option(name, help=help)]


Source = Annotated[
    Path, Argument(help="A file or a folder of documents, a BEIR folder, irds:NAME or hf:NAME.")
]
IndexFolder = Annotated[Path, Argument(metavar="DIR", help="An index folder.")]
Dataset = Annotated[
    Path | None, Argument(help="A BEIR folder, or another source that brings judged queries.")
]
Split = Annotated[str, Option(metavar="NAME", help="Which of a folder's splits to use.")]
Docids = Annotated[
    str | None,
    Option(
        metavar="KIND|FILE",
        help="semantic, naive, atomic, rq, pq, keywords, titles, a table, or FILE.py:FUNCTION.  "
        "[default: the recipe's]",
    ),
]
Embeddings = Annotated[
    str | None,
    Option(metavar="FILE", help="A .npy file of vectors to cluster, one row for each document."),
]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Gin = Annotated[
    list[str] | None,
    Option(metavar="BINDING", help="A setting, such as Tasks.query_length=48. May be repeated."),
]
Queries = Annotated[
    Path | None, Option(metavar="FILE", help="Queries, such as JSON Lines with _id and text.")
]
Beam = Annotated[
    int | None, Option(metavar="N", help="The beam's width, in place of the index's own.")
]
RunFile = Annotated[Path | None, Option(metavar="OUT", help="Write the rankings as a TREC run.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what is read, and change nothing.")]
Recipe = Annotated[
    str | None,
    Option(metavar="NAME", help="A file in gin/recipes, such as paper, qg, memory, terms or pag."),
]
Model = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The recipe's encoder or T5, on the hub or in a folder; or a file in gin/models.",
    ),
]
GeneratedQueries = Annotated[
    str | None,
    Option(metavar="FILE|DIR", help="Your own generated queries: JSON Lines with _id and queries."),
]
TeacherScores = Annotated[
    str | None, Option(metavar="FILE|DIR", help="A teacher's scores, for the training queries.")
]
Workers = Annotated[int, Option(min=1, metavar="N", help="How many machines share DIR.")]
Worker = Annotated[int, Option(min=0, metavar="I", help="Which this is, from 0.")]
Steps = Annotated[int | None, Option(metavar="N", help="How many steps to train for.")]
Pod = Annotated[str, Option(metavar="NAME", help="A file in gin/pods, such as base_v5e.")]
AcceptCounts = Annotated[
    bool, Option("--accept-counts", help="Go on though a count is not the published one.")
]

FILES = {
    "column": repeated("ROLE=NAME", "Which column is which, such as text=body."),
    "format": repeated("[KIND=]NAME", "A file's format, such as tsv, or queries=lines."),
    "encoding": repeated("[KIND=]NAME", "If it is not UTF-8, such as cp1252."),
}
FOLDERS = {
    "include": repeated("GLOB", "Read only these of a folder's files."),
    "exclude": repeated("GLOB", "Leave these files out."),
    "word_comments": flag("--word-comments", "Read the comments of Word files too."),
}
CODE = {"code": Code}
GRADES = {"min_grade": option(int, "N", "The lowest grade that counts as relevant.  [default: 1]")}
JUDGED = {
    "queries": Queries,
    "qrels": option(Path, "FILE", "The queries' judgements."),
    **GRADES,
    "accept_mismatch": flag(
        "--accept-mismatch", "Go on though many queries and judgements do not join."
    ),
}
LENGTH = {"minutes": option(float, "M", "How long the whole command may take."), "steps": Steps}
TRAINING = {
    **JUDGED,
    "dev_qrels": option(Path, "FILE", "Judgements to watch progress with."),
    "generated_queries": GeneratedQueries,
    "teacher_scores": TeacherScores,
    **LENGTH,
    "seed": option(int, "N", "The same seed gives the same result."),
    "gin": Gin,
    "overwrite": flag("--overwrite", "Replace the index that is in --out."),
}


def reads(main: str, *groups: Group) -> Callable[[Command], Command]:
    """Gives a command the options of `FILES` and of `groups`.

    Those that the user gives reach its `**given`, as the API's arguments. A bare format or encoding
    is for the `main` kind of input.
    """
    shared = {name: kind for group in (*groups, FILES) for name, kind in group.items()}

    def extend(command: Command) -> Command:
        @functools.wraps(command)
        def call(**values: Any) -> None:
            given = {name: v for name in shared if (v := values.pop(name)) not in (None, [])}
            command(**values, **for_the_api(main, given))

        *own, _ = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in shared.items()
        ]
        vars(call)["__signature__"] = inspect.Signature([*own, *added])
        return call

    return extend


def for_the_api(main: str, given: dict[str, Any]) -> dict[str, Any]:
    given.pop("code", None)  # Its callback has run the files.
    if pairs := [pair.partition("=") for pair in given.pop("column", ())]:
        given["columns"] = {role: name for role, _, name in pairs}
        if not all(given["columns"].values()):
            raise DsiError("--column takes a role and a name; write it like --column text=body")
    for name in given.keys() & {"format", "encoding"}:
        pairs = [value.rpartition("=") for value in given[name]]
        given[name] = {kind or main: value for kind, _, value in pairs}
    return given
