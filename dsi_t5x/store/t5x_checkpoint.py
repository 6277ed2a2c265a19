"""Weights in T5X's checkpoint formats, read and written without T5X."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import serialization, traverse_util

from dsi_t5x.errors import DsiError
from dsi_t5x.store import remote

_STEP = re.compile(r"(?:^|/)checkpoint_(\d+)/?$")
_NOT_WEIGHTS = ("state.", "dataset", "train_ds")


def is_checkpoint(location: str) -> bool:
    return bool(_STEP.search(location))


def step_of(checkpoint: str) -> int:
    return int(_STEP.findall(checkpoint)[0])


def read_tensors(checkpoint: str) -> dict[str, np.ndarray]:
    """Reads the weights as float32, by our names, which are stock T5X's but for one."""
    folder = remote.local_copy(checkpoint, _NOT_WEIGHTS)
    if (folder / "state").is_dir():
        tensors = _read_orbax(folder / "state")
    elif (folder / "checkpoint").is_file():
        tensors = _read_legacy(folder)
    else:
        raise DsiError(f"{checkpoint} is not a T5X checkpoint; give a checkpoint_STEP folder")
    return {
        name.replace("decoder/logits_dense", "logits_dense"): np.asarray(tensor, np.float32)
        for name, tensor in tensors.items()
    }


def write_checkpoint(folder: Path, state: Mapping[str, Any]) -> None:
    """Writes `state` as step 0 in `folder`, laid out as T5X's checkpoint manager does it."""
    import orbax.checkpoint as ocp  # It takes a second, which search does not wait for.

    options = ocp.CheckpointManagerOptions(step_prefix="checkpoint")
    with ocp.CheckpointManager(folder.resolve(), options=options) as manager:
        manager.save(0, args=ocp.args.Composite(state=ocp.args.PyTreeSave(jax.device_get(state))))


def _read_orbax(folder: Path) -> dict[str, np.ndarray]:
    import orbax.checkpoint as ocp

    # Read as NumPy arrays, since the devices that wrote the checkpoint are not here.
    with ocp.PyTreeCheckpointer() as checkpointer:
        wanted = {"target": checkpointer.metadata(folder.resolve()).item_metadata["target"]}
        as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), wanted)
        args = ocp.args.PyTreeRestore(wanted, restore_args=as_numpy, partial_restore=True)
        return traverse_util.flatten_dict(
            checkpointer.restore(folder.resolve(), args)["target"], sep="/"
        )


def _read_legacy(folder: Path) -> dict[str, np.ndarray]:
    """Reads the public checkpoints' format: a msgpack tree whose larger leaves are Zarr arrays."""
    import tensorstore

    tree: Any = serialization.msgpack_restore((folder / "checkpoint").read_bytes())
    leaves = traverse_util.flatten_dict(
        tree["optimizer"]["target"], is_leaf=lambda _, node: "kvstore" in node, sep="/"
    )

    def read(name: str) -> np.ndarray:
        store = {"driver": "file", "path": str(folder / f"target.{name.replace('/', '.')}")}
        return tensorstore.open({"driver": "zarr", "kvstore": store}).result().read().result()

    return {name: read(name) if isinstance(leaf, dict) else leaf for name, leaf in leaves.items()}
