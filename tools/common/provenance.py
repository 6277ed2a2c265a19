"""`provenance.json`, in a run's folder: the data it is trained on, and what its scores belong to.

A sweep's shell script runs this module before `t5x.train` and after `t5x.eval`.
"""

import json
from typing import Annotated, Any

from typer import Argument

from dsi_t5x.app.indexing.digests import digest
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.store import integrity, remote
from dsi_t5x.store.manifest import DOCUMENTS, MANIFEST
from dsi_t5x.t5x_bridge import model_folder
from tools.common.t5x_job import Short

_FILE = "provenance.json"
_TRAINING, _SCORES = "training", "scores"
_TRAINED_ON = (DOCUMENTS, "training queries", "generated queries")

DataDir = Annotated[str, Argument(help="The run's data folder.")]
ModelDir = Annotated[str, Argument(help="The run's own folder.")]
app = new_app()


@app.command()
def training(data_dir: DataDir, model_dir: ModelDir, short: Short = False) -> None:
    """Record what a run is about to be trained on."""
    require_same_training(data_dir, model_dir, short)
    _write(model_dir, {_TRAINING: _training_data(data_dir) | {"--short": short}})


@app.command()
def scored(data_dir: DataDir, model_dir: ModelDir, split: str) -> None:
    """Record the weights and the judgements with which a split has just been scored."""
    others = _read(model_dir).get(_SCORES, {})
    _write(model_dir, {_SCORES: others | {split: _state(data_dir, model_dir, split)}})


def is_recorded(model_dir: str) -> bool:
    return remote.exists(remote.join(model_dir, _FILE))


def is_current(data_dir: str, model_dir: str, split: str) -> bool:
    """Whether the split's scores are those of the weights and the data that are there now."""
    if not remote.exists(remote.join(data_dir, MANIFEST)):
        return False
    return _read(model_dir).get(_SCORES, {}).get(split) == _state(data_dir, model_dir, split)


def require_same_training(data_dir: str, model_dir: str, short: bool) -> None:
    """Refuses checkpoints that T5X would resume from, though another training made them."""
    if not (model_folder.checkpoints_in(model_dir) and (then := _read(model_dir).get(_TRAINING))):
        return
    now = _training_data(data_dir) | {"--short": short}
    if changed := [name for name in now if then.get(name) != now[name]]:
        raise DsiError(
            f"{model_dir} holds a run that differs in: {', '.join(changed)}; "
            "choose another --root, or delete that folder"
        )


def _training_data(data_dir: str) -> dict[str, Any]:
    manifest = StoredIndex.open(data_dir).manifest
    digests = {name: manifest.inputs.get(name) for name in _TRAINED_ON}
    return digests | {"docids": manifest.docid_fingerprint}


def _state(data_dir: str, model_dir: str, split: str) -> dict[str, Any]:
    """Returns digests of all that the split's scores depend on, and of those that T5X logged."""
    judged = StoredIndex.open(data_dir).split(split)
    logged = model_folder.logged_metrics(model_folder.evaluation_dir(model_dir, split), "queries")
    return _training_data(data_dir) | {
        "judgements": digest([judged.queries, judged.grades]),
        "weights": digest(_weights(model_dir)),
        "logged": digest(logged),
    }


def _weights(model_dir: str) -> list[str]:
    """Returns the text of the small files that tell one set of weights from another.

    An index's manifest has the checksum of its weights, and Orbax notes when it saved a checkpoint.
    """
    checkpoints = model_folder.checkpoints_in(model_dir)
    files = [remote.join(checkpoint, "_CHECKPOINT_METADATA") for checkpoint in checkpoints]
    files.append(remote.join(model_dir, "index", MANIFEST))
    return [remote.read_text(file) for file in files if remote.exists(file)]


def _read(model_dir: str) -> dict[str, Any]:
    if not is_recorded(model_dir):
        return {}
    with integrity.parsing(file := remote.join(model_dir, _FILE), "delete the run's folder"):
        return dict(json.loads(remote.read_text(file)))


def _write(model_dir: str, changes: dict[str, Any]) -> None:
    text = json.dumps(_read(model_dir) | changes, indent=2)
    remote.write_text(remote.join(model_dir, _FILE), text + "\n")


if __name__ == "__main__":
    run(app)
