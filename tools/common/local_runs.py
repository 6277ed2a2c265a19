"""One run of a sweep, by the one-machine loop."""

import json
from pathlib import Path
from typing import Any

from dsi_t5x.corpus.writing import replacing

SCORES = "scores.json"


def train_and_score(source: str, folder: Path, **options: Any) -> None:
    """Leaves an index, its TREC run on `test` and its scores. A run that was cut short resumes."""
    from dsi_t5x import Index

    index = Index.build(source, folder / "index", recipe="paper", **options)
    if not (folder / SCORES).exists():
        scores = index.evaluate(source, run=folder / "test.run")
        scores |= {f"unseen/{name}": value for name, value in scores["unseen"].items()}
        with replacing(folder / SCORES) as file:
            json.dump({name: value for name, value in scores.items() if value is not None}, file)
