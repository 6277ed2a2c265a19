"""The commands of `dsi`. Each reaches for the library only when it runs, to keep `--help` quick."""

import gc
import sys

import dsi_t5x
from dsi_t5x.app.cli import changing, options, printing, scoring, searching
from dsi_t5x.app.cli.demo.command import demo
from dsi_t5x.command_line import Code, keep_compiled_programs, new_app, run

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
app.command()(demo)


def main() -> None:
    keep_compiled_programs()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        run(app)
    finally:
        gc.freeze()  # Or Python would collect all that was imported, on its way out.


@app.command()
def info(folder: options.IndexFolder, as_json: options.Json = False, code: Code = None) -> None:
    """Say what an index holds and how it was made."""
    printing.show(dsi_t5x.Index.load(folder).info(), printing.print_info, as_json)
