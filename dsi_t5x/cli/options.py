"""Arguments and options that more than one command takes."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dsi_t5x import own_code
from dsi_t5x.errors import DsiError

Source = Annotated[
    Path, Argument(help="A file or a folder of documents, a BEIR folder, irds:NAME or hf:NAME.")
]
IndexFolder = Annotated[Path, Argument(metavar="DIR", help="An index folder.")]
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
    Option(metavar="BINDING", help="A setting, such as Clustering.c=10. May be repeated."),
]
Queries = Annotated[
    Path | None, Option(metavar="FILE", help="Queries, such as JSON Lines with _id and text.")
]
Dataset = Annotated[
    Path | None, Argument(help="A BEIR folder, or another source that brings judged queries.")
]
Split = Annotated[str, Option(metavar="NAME", help="Which of a folder's splits to use.")]
Qrels = Annotated[Path | None, Option(metavar="FILE", help="Judgements to score on.")]
Column = Annotated[
    list[str] | None,
    Option(metavar="ROLE=NAME", help="Which column is which, such as text=body. May be repeated."),
]
Beam = Annotated[
    int | None, Option(metavar="N", help="The beam's width, in place of the index's own.")
]
Code = Annotated[
    list[str] | None,
    Option(
        metavar="FILE",
        help="A Python file that the index needs. It will be run. May be repeated.",
        callback=lambda files: [own_code.load(file) for file in files or ()],
    ),
]
RunFile = Annotated[Path | None, Option(metavar="OUT", help="Write the rankings as a TREC run.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Recipe = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The method: pag, ripor, fast, paper, qg or keywords. The manual gives the default.",
    ),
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
    str | None,
    Option(metavar="FILE|DIR", help="A teacher's scores of documents, for the training queries."),
]
Workers = Annotated[int, Option(min=1, metavar="N", help="How many machines share DIR.")]
Worker = Annotated[int, Option(min=0, metavar="I", help="Which this is, from 0.")]
Minutes = Annotated[float | None, Option(metavar="M", help="How long the whole command may take.")]
Steps = Annotated[int | None, Option(metavar="N", help="How many steps to train for.")]
ModelFile = Annotated[str, Option(metavar="NAME", help="A file in gin/models, such as base.")]
Pod = Annotated[str, Option(metavar="NAME", help="A file in gin/pods, such as base_v5e.")]
AcceptCounts = Annotated[
    bool, Option("--accept-counts", help="Go on though a count is not the published one.")
]
PipelineOptions = Annotated[
    list[str] | None,
    Option(metavar="OPTION", help="For Beam, such as --runner=DataflowRunner. May be repeated."),
]


Format = Annotated[
    list[str] | None,
    Option(
        metavar="[KIND=]NAME",
        help="A file's format, such as tsv, or queries=lines. May be repeated.",
    ),
]
Encoding = Annotated[
    list[str] | None,
    Option(metavar="[KIND=]NAME", help="If it is not UTF-8, such as cp1252. May be repeated."),
]
Include = Annotated[
    list[str] | None,
    Option(metavar="GLOB", help="Read only these of a folder's files. May be repeated."),
]
Exclude = Annotated[
    list[str] | None, Option(metavar="GLOB", help="Leave these files out. May be repeated.")
]
MinGrade = Annotated[int, Option(metavar="N", help="The lowest grade that counts as relevant.")]
AcceptMismatch = Annotated[
    bool, Option("--accept-mismatch", help="Go on though many queries and judgements do not join.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Say what is read, and change nothing.")]


def reading(
    main: str, column: list[str] | None, format: list[str] | None, encoding: list[str] | None
) -> dict[str, Any]:
    """The API's arguments for those three options. `main` is the kind that a bare value is for."""
    columns = {role: name for role, _, name in (pair.partition("=") for pair in column or ())}
    if not all(columns.values()):
        raise DsiError("--column takes a role and a name; write it like --column text=body")
    formats, encodings = (
        {kind or main: name for kind, _, name in (value.rpartition("=") for value in values or ())}
        for values in (format, encoding)
    )
    return {"columns": columns, "format": formats, "encoding": encodings}
