"""The commands that search an index, or serve it."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dsi_t5x
from dsi_t5x import console
from dsi_t5x.app.cli import options, printing
from dsi_t5x.app.cli.hits import print_hits
from dsi_t5x.command_line import Code
from dsi_t5x.errors import DsiError

_NARROWING = {
    "where": options.repeated("COLUMN=VALUE", "Only documents with this field."),
    "under": options.repeated("FOLDER", "Only files in here."),
}


@options.reads("queries", _NARROWING, options.CODE)
def search(
    folder: options.IndexFolder,
    query: Annotated[str | None, Argument(help="What to search for.")] = None,
    queries: options.Queries = None,
    run: options.RunFile = None,
    k: Annotated[int, Option("-k", metavar="K", help="How many hits, from 1 to 1,000.")] = 10,
    beam: options.Beam = None,
    explain: Annotated[bool, Option("--explain", help="Show each hit's path in the tree.")] = False,
    document: Annotated[
        str | None, Option(metavar="ID", help="Explain what became of this document too.")
    ] = None,
    as_json: options.Json = False,
    dry_run: options.DryRun = False,
    **reading: Any,
) -> None:
    """Search for one query, or for a file of them."""
    from dsi_t5x.app.search.filters import read_conditions

    where, under = reading.pop("where", []), reading.pop("under", [])
    explains = explain or document is not None
    is_one = query is not None and not (queries or run or dry_run)
    is_file = query is None and queries and (run or dry_run) and not (as_json or explains)
    if not (is_one or is_file):
        raise DsiError(
            "give either one query, or both --queries and --run without --json or --explain"
        )
    if is_one and reading:
        console.note("--column, --format and --encoding are for a file of queries, and do nothing.")
    if explains and (where or under):
        raise DsiError("--explain follows a search with no filter; leave out --where and --under")
    filters: Any = {"where": read_conditions(where), "under": _folders(folder, under)}
    if queries:
        _search_file(folder, queries, reading, None if dry_run else run, k=k, beam=beam, **filters)
    elif explains:
        explanation = dsi_t5x.Index.load(folder).explain(str(query), k, document, beam=beam)
        printing.show(explanation, printing.print_explanation, as_json)
    else:
        hits = dsi_t5x.Index.load(folder).search(str(query), k, beam=beam, **filters)
        if as_json:
            print(json.dumps([dataclasses.asdict(hit) for hit in hits], indent=2))
        else:
            print_hits(hits)


def _folders(index: Path, given: list[str]) -> list[str]:
    """A folder may be given as ids spell it, or by its path from here."""
    if not any(Path(name).is_dir() for name in given):
        return given
    from dsi_t5x.app.indexing.locating import text_root
    from dsi_t5x.app.store.stored_index import StoredIndex

    root, paths = text_root(StoredIndex.open(str(index))), [Path(name).resolve() for name in given]
    return [
        path.relative_to(root).as_posix()
        if root and path.is_dir() and path.is_relative_to(root)
        else name
        for name, path in zip(given, paths, strict=True)
    ]


def _search_file(folder: Path, queries: Path, reading: Any, run: Path | None, **how: Any) -> None:
    from dsi_t5x.app.corpus.options import ReadOptions
    from dsi_t5x.app.corpus.sources import read_queries
    from dsi_t5x.app.corpus.writing import require_writable
    from dsi_t5x.app.evaluation.run_files import write_run

    if run:
        require_writable(run)
    ids, texts = zip(*read_queries(queries, ReadOptions.of("queries", **reading)), strict=True)
    count = console.counted(len(ids), "query", "queries")
    if not run:
        print(f"Read {count}.")
        return
    opened = dsi_t5x.Index.load(folder)
    found = opened.search_many(texts, **how)
    rankings = ([(hit.id, hit.score) for hit in hits] for hits in found)
    write_run(dict(zip(ids, rankings, strict=True)), run, opened.info()["recipe"])
    console.note(f"Wrote the hits of {count} to {run}.")


def serve(
    folder: options.IndexFolder,
    port: Annotated[
        int, Option(min=0, max=65_535, metavar="N", help="0 takes any free one.")
    ] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option(envvar="DSI_TOKEN", metavar="SECRET", help="What requests must carry.")
    ] = None,
    code: Code = None,
) -> None:
    """Serve search over HTTP, with a page to try it on."""
    if token is not None and not token.strip():
        raise DsiError("the token is empty; give a secret, or leave out --token")
    with _extra("serve"):
        from dsi_t5x.app.serving import web
    web.serve(str(folder), host, port, token)


def mcp(folder: options.IndexFolder, code: Code = None) -> None:
    """Offer search to assistants, by the Model Context Protocol on standard input and output."""
    with _extra("mcp"):
        from dsi_t5x.app.serving.assistant import create_server
    create_server(str(folder)).run()


@contextlib.contextmanager
def _extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise DsiError(f"dsi {name} needs {error.name}; run: pip install '.[{name}]'") from error
