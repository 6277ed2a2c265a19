"""The commands of `dsi`. Each reaches for the library only when it runs, to keep `--help` quick."""

import gc
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import dsi_t5x
from dsi_t5x.cli import changing, options, printing, scoring, searching
from dsi_t5x.cli.hits import print_hits
from dsi_t5x.cli.running import keep_compiled_programs, new_app, run

app = new_app(
    "The Differentiable Search Index: a model that learns a corpus and searches it.",
    completion=True,
)


app.command()(changing.index)
app.command()(searching.search)
app.command()(changing.train)
app.command()(changing.add)
app.command()(changing.sync)
app.command()(changing.remove)
app.command("eval")(scoring.evaluate)
app.command()(scoring.report)
app.command()(scoring.compare)
app.command()(searching.serve)
app.command()(searching.mcp)


def main() -> None:
    keep_compiled_programs()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        run(app)
    finally:
        gc.freeze()  # Or Python would collect all that was imported, on its way out.


@app.command()
def info(
    folder: options.IndexFolder, as_json: options.Json = False, code: options.Code = None
) -> None:
    """Say what an index holds and how it was made."""
    printing.show(dsi_t5x.Index.load(folder).info(), printing.print_info, as_json)


@app.command()
def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to keep the index in.")] = Path(
        "dsi-demo"
    ),
    minutes: Annotated[
        float | None, Option(metavar="M", help="How long indexing may take.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the index in DIR.")] = False,
) -> None:
    """Index Python's standard library, search it and score it."""
    from dsi_t5x.cli.demo.corpus import module_documents, questions

    queries, qrels = questions()
    built = dsi_t5x.Index.build(module_documents(), out, minutes=minutes, overwrite=overwrite)
    # Searching for all compiles the one program that the evaluation needs too.
    texts = [query.text for query in queries]
    for text, hits in zip(texts[:3], built.search_many(texts, k=2), strict=False):
        print(f"\n{text}")
        print_hits(hits)
    result = built.evaluate(queries=queries, qrels=qrels, baselines=True)
    print(f"\nScores on {len(queries)} model-labelled questions, none of them trained on:")
    printing.print_scores(result)
    program, folder = (shlex.quote(str(path)) for path in (_program(), out))
    print(f'\nTo go on:\n  {program} search {folder} "read a zip file"\n  {program} serve {folder}')


def _program() -> str:
    """How this command was started, which under `make demo` is not on the path."""
    return sys.argv[0] if Path(sys.argv[0]).name == "dsi" and not shutil.which("dsi") else "dsi"
