"""Arguments and options that more than one command takes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Source = Annotated[
    Path, Argument(help="A BEIR folder, a folder of text files, or a JSON Lines file.")
]
IndexFolder = Annotated[Path, Argument(metavar="DIR", help="An index folder.")]
Docids = Annotated[
    str, Option(metavar="KIND|FILE", help="semantic, naive, atomic, or your own docid table.")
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
    Path | None, Option(metavar="FILE", help="Queries: JSON Lines with _id and text.")
]
Run = Annotated[Path | None, Option(metavar="OUT", help="Write the rankings as a TREC run.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Recipe = Annotated[str | None, Option(metavar="NAME", help="The method.  [default: paper]")]
Model = Annotated[
    str | None,
    Option(metavar="NAME", help="A T5 on the hub or in a folder, or a file in gin/models."),
]
ModelFile = Annotated[str, Option(metavar="NAME", help="A file in gin/models, such as base.")]
Pod = Annotated[str, Option(metavar="NAME", help="A file in gin/pods, such as base_v5e.")]
