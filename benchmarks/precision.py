"""What bfloat16 costs a search in Hits: python -m benchmarks.precision INDEX CORPUS"""

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Argument

from dsi_t5x.cli import options
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.evaluation.answers import Answers, read_judged
from dsi_t5x.search.snapshot import Snapshot
from dsi_t5x.store.stored_index import StoredIndex

app = new_app()


@app.command()
def precision(
    folder: options.IndexFolder, corpus: Annotated[Path, Argument(help="A BEIR folder.")]
) -> None:
    """Print Hits@1/10 on `test`, for the same weights in each type."""
    stored = StoredIndex.open(str(folder))
    judged = read_judged(Snapshot(stored), corpus, "test")
    for dtype in ("float32", "bfloat16"):
        settings = stored.manifest.settings.changed("network", dtype=dtype)
        manifest = dataclasses.replace(stored.manifest, settings=settings)
        snapshot = Snapshot(dataclasses.replace(stored, manifest=manifest))
        scores = Answers.run(snapshot, judged, baselines=False).scores()
        print(f"{dtype}: {100 * scores['hits@1']:.1f} / {100 * scores['hits@10']:.1f}")


if __name__ == "__main__":
    run(app)
