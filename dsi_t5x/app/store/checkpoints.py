"""The state of an unfinished run, kept with Orbax so that the same command can resume it."""

import logging
from pathlib import Path
from typing import NamedTuple

import orbax.checkpoint as ocp
from jaxtyping import PyTree

from dsi_t5x.app.store.build_folder import Curves


class Checkpoint(NamedTuple):
    state: PyTree
    step: int
    progress: float
    """The share of the run that is done."""
    curves: Curves


class Checkpoints:
    """Keeps the latest checkpoint in a folder. Saving goes on in the background until `close`."""

    def __init__(self, folder: Path) -> None:
        logging.getLogger("absl").addFilter(_is_not_raised_too)
        options = ocp.CheckpointManagerOptions(max_to_keep=1, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def save(self, checkpoint: Checkpoint) -> None:
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(checkpoint.state),
            run=ocp.args.JsonSave({"progress": checkpoint.progress, "curves": checkpoint.curves}),
        )
        self._manager.save(checkpoint.step, args=items)

    def latest(self, fresh_state: PyTree) -> Checkpoint:
        """The latest checkpoint, laid out like `fresh_state`, or that state itself at step 0."""
        step = self._manager.latest_step()
        if step is None:
            return Checkpoint(fresh_state, 0, 0.0, {})
        items = ocp.args.Composite(
            state=ocp.args.StandardRestore(fresh_state), run=ocp.args.JsonRestore()
        )
        restored = self._manager.restore(step, args=items)
        return Checkpoint(restored["state"], step, **restored["run"])

    def close(self) -> None:
        self._manager.close()


def _is_not_raised_too(record: logging.LogRecord) -> bool:
    """Each of Orbax's threads logs a failed save with its traceback, and then `close` raises it."""
    return record.levelno < logging.ERROR or "orbax" not in Path(record.pathname).parts
