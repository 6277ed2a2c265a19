"""What each part of a memory index scores: python -m benchmarks.quality.parts INDEX DATASET"""

import dataclasses
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from dsi_t5x import Index
from dsi_t5x.app.cli.printing import print_scores
from dsi_t5x.command_line import new_app, run
from dsi_t5x.store.manifest import MANIFEST, read_manifest

app = new_app()


@app.command()
def parts(
    index: Path, dataset: Path, split: Annotated[str, Option(metavar="NAME")] = "test"
) -> None:
    """Score the memory alone and the T5 alone, each with the index's trained weights."""
    Index.load(index)  # This makes the methods' settings known.
    manifest = read_manifest(index)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(index, folder, dirs_exist_ok=True)
        for part, left_out in {"The memory alone": "t5_weight", "The T5 alone": "weight"}.items():
            settings = manifest.settings.changed("memory", **{left_out: 0.0})
            changed = dataclasses.replace(manifest, settings=settings)
            Path(folder, MANIFEST).write_text(changed.to_json())
            print(part)
            print_scores(Index.load(folder).evaluate(dataset, split))


if __name__ == "__main__":
    run(app)
