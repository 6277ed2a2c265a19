"""What a T5X run leaves in its model folder: checkpoints, and their scores. It needs no T5X."""

import json

from dsi_t5x import own_code
from dsi_t5x.errors import DsiError
from dsi_t5x.models.reader import READERS
from dsi_t5x.settings import Settings
from dsi_t5x.store import remote
from dsi_t5x.store.run_record import RunRecord
from dsi_t5x.store.t5x_checkpoint import is_checkpoint, step_of

RUN = "dsi.run"
"""In the folder of an evaluation. Its scores are only the ranks."""


def logged_metrics(log_dir: str, task_kind: str) -> dict[int, dict[str, float]]:
    """Returns by step, what SeqIO logged in `log_dir` for the `queries` or the `documents` task."""
    files = remote.glob(remote.join(log_dir, "inference_eval", f"*_{task_kind}-metrics.jsonl"))
    lines = (json.loads(line) for file in files for line in remote.read_text(file).splitlines())
    logged: dict[int, dict[str, float]] = {}
    for metrics in lines:
        logged.pop(step := metrics.pop("step"), None)  # So that the latest scores come last.
        logged[step] = metrics
    return logged


def evaluation_dir(model_dir: str, split: str) -> str:
    return remote.join(model_dir, f"eval-{split}")


def checkpoints_in(model_dir: str) -> list[str]:
    return [path for path in remote.glob(remote.join(model_dir, "checkpoint_*")) if _is_whole(path)]


def delete_unfinished(model_dir: str) -> None:
    """In a bucket, a save that was cut short has its final name, so T5X would restore it."""
    for path in remote.glob(remote.join(model_dir, "checkpoint_*")):
        if is_checkpoint(path) and not _is_whole(path):
            remote.remove(path)


def choose_checkpoint(location: str) -> str:
    """Returns a checkpoint as it is named, or a model folder's best on `dev`, or else its latest.

    Step 0 competes only where the first weights retrieve already.
    """
    if is_checkpoint(location):
        return location.rstrip("/")
    if not (found := checkpoints_in(location)):
        raise DsiError(f"{location} holds no checkpoint; train first")
    dev = logged_metrics(location, "queries")
    by_step = {step_of(path): path for path in found}
    settings = record.settings if (record := RunRecord.read(location)) else Settings()
    trained = [step for step in by_step if step or settings.pretrained.retrieves] or [0]
    measure = deciding_measure(settings)
    return by_step[max(trained, key=lambda step: (dev.get(step, {}).get(measure, -1), step))]


def deciding_measure(settings: Settings) -> str:
    return own_code.choose(settings.tasks.queries, READERS, "kind of query").measure


def _is_whole(path: str) -> bool:
    """Orbax finishes a checkpoint by renaming it, or in a bucket by adding a file."""
    if not is_checkpoint(path):
        return False
    return not path.startswith("gs://") or remote.exists(remote.join(path, "commit_success.txt"))
