"""A recipe beside the baselines: python -m benchmarks.quality.recipes CORPUS --out DIR"""

import dataclasses
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from dsi_t5x import Index
from dsi_t5x.app.evaluation.answers import Answers, read_judged
from dsi_t5x.app.search.snapshot import Snapshot
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.command_line import new_app, run

app = new_app()


def row(corpus: Path, system: str, minutes: str, scores: Mapping[str, Any]) -> str:
    parts = (
        f"{100 * part['hits@1']:.1f} / {100 * part['hits@10']:.1f}" if part["queries"] else ""
        for part in (scores, scores["seen"], scores["unseen"])
    )
    return f"| `{corpus.name}` | {system} | {minutes} | {' | '.join(parts)} |"


def _in_bfloat16(folder: Path, corpus: Path) -> Mapping[str, Any]:
    stored = StoredIndex.open(str(folder))
    settings = stored.manifest.settings.changed("network", dtype="bfloat16")
    manifest = dataclasses.replace(stored.manifest, settings=settings)
    snapshot = Snapshot(dataclasses.replace(stored, manifest=manifest))
    return Answers(snapshot, read_judged(snapshot, corpus, "test"), with_baselines=False).scores()


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def recipes(
    context: Context,
    corpus: Annotated[Path, Argument(help="A BEIR folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the index.")],
    baselines: Annotated[bool, Option(help="Also score BM25 and the dual encoder.")] = True,
    bfloat16: Annotated[bool, Option(help="Also search the same weights in bfloat16.")] = False,
) -> None:
    """Time dsi index as a whole process, and print Markdown rows. Other options are passed on."""
    began = time.monotonic()
    command = ["index", str(corpus), "--out", str(out), "--overwrite", *context.args]
    subprocess.run([sys.executable, "-m", "dsi_t5x", *command], check=True)
    minutes = (time.monotonic() - began) / 60
    result = Index.load(out).evaluate(corpus, baselines=baselines)
    print(row(corpus, f"`{result['recipe']}`", f"{minutes:.1f}", result))
    if bfloat16:
        print(row(corpus, "the same in bfloat16", "", _in_bfloat16(out, corpus)))
    for name, scores in result.get("baselines", {}).items():
        print(row(corpus, name, "", scores))
    print(f"{result['seen']['queries']:,} seen, {result['unseen']['queries']:,} unseen")


if __name__ == "__main__":
    run(app)
