"""Between index folders and T5X checkpoints. Neither way needs T5X."""

import dataclasses
import shutil

import numpy as np

from dsi_t5x import recipes
from dsi_t5x.app.indexing.digests import FROM_T5X
from dsi_t5x.app.store import writer
from dsi_t5x.app.store.build_folder import Curves
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import shapes
from dsi_t5x.models.choice import applied, create_model
from dsi_t5x.nn.params import matching
from dsi_t5x.pretrained import network_weights, weights_for_run
from dsi_t5x.settings import Settings, Training
from dsi_t5x.store import remote, run_record, t5x_checkpoint
from dsi_t5x.store.build_files import TRAINING_OUTPUT
from dsi_t5x.store.manifest import TrainingSummary
from dsi_t5x.store.run_record import RunRecord
from dsi_t5x.store.t5x_checkpoint import read_tensors
from dsi_t5x.t5x_bridge import model_folder


def to_checkpoint(stored: StoredIndex, out: str, settings: Settings | None, seed: int) -> str:
    """Writes `OUT/checkpoint_0`: an index's weights or, given `settings`, a new run's."""
    if remote.glob(remote.join(out, "*")):
        raise DsiError(f"{out} is not empty; choose a new folder")
    manifest, table = stored.manifest, stored.table
    if settings is None:
        settings = manifest.settings
        params = network_weights(create_model(settings, stored.tokenizer), stored)
    else:
        params = weights_for_run(create_model(settings, stored.tokenizer), stored, seed)
    state = {
        "target": params,
        "state": {"step": np.zeros((), np.int32)},
        "flax_mutables": {"trie": stored.trie.arrays()},
    }
    with remote.writing(out) as folder:
        t5x_checkpoint.write_checkpoint(folder, state)
        RunRecord(
            recipe=manifest.recipe,
            settings=settings,
            seed=seed,
            batch_size=0,
            converted=True,
            docid_fingerprint=table.fingerprint,
            tokenizer=stored.tokenizer.digest,
        ).write(str(folder), applied(settings, manifest.docids))
    return remote.join(out, "checkpoint_0")


def to_index(source: str, stored: StoredIndex, out: str, *, overwrite: bool) -> str:
    """Makes `out` an index of a checkpoint, or of a model folder's best. Returns the one used."""
    checkpoint = model_folder.choose_checkpoint(source)
    record, table = RunRecord.require_beside(checkpoint), stored.table
    record.require_data(checkpoint, table.fingerprint, stored.tokenizer.digest)
    # Pods compute in bfloat16. The weights are float32, which a CPU multiplies faster.
    settings = record.settings.changed("network", dtype="float32")
    if settings.training == Training():  # The run had T5X's own schedule, and recorded none.
        settings = dataclasses.replace(settings, training=stored.manifest.settings.training)

    with remote.writing(out) as root:
        writer.require_vacant(root, overwrite)
        model, tensors = create_model(settings, stored.tokenizer), read_tensors(checkpoint)
        params = matching(shapes(model, stored.trie), tensors, checkpoint)
        params = model.after_training(stored.read_weights, params)
        inputs = stored.manifest.inputs | {"settings": FROM_T5X}
        with writer.new_build(root, inputs) as folder:
            ignore = shutil.ignore_patterns(*TRAINING_OUTPUT)
            shutil.copytree(stored.files.path, folder.path, ignore=ignore, dirs_exist_ok=True)
            folder.write_gin(recipes.as_gin(settings, applied(settings, stored.manifest.docids)))
            folder.write_curves(_curves(checkpoint))
            folder.write_weights(params, table.fingerprint)
            manifest = dataclasses.replace(
                stored.manifest,
                build=folder.path.name,
                recipe=record.recipe,
                seed=record.seed,
                settings=settings,
                inputs=inputs,
                training=_summary(checkpoint, record),
            )
            writer.commit(folder, manifest)
    return checkpoint


def _summary(checkpoint: str, record: RunRecord) -> TrainingSummary:
    step, model_dir = t5x_checkpoint.step_of(checkpoint), run_record.model_dir_of(checkpoint)
    queries, documents = (
        model_folder.logged_metrics(model_dir, kind).get(step, {})
        for kind in ("queries", "documents")
    )
    return TrainingSummary(
        steps=step,
        batch_size=record.batch_size,
        indexing_accuracy=documents.get("indexing_accuracy"),
        dev={name: queries[name] for name in ("hits@1", "hits@10") if name in queries},
    )


def _curves(checkpoint: str) -> Curves:
    model_dir = run_record.model_dir_of(checkpoint)
    return {
        f"{group}/{name}": sorted(
            (step, scores[name])
            for step, scores in model_folder.logged_metrics(model_dir, kind).items()
            if name in scores
        )
        for group, name, kind in (
            ("train", "indexing_accuracy", "documents"),
            ("dev", "hits@1", "queries"),
            ("dev", "hits@10", "queries"),
        )
    }
