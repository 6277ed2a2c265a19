"""What the gin files in `runs/` ask for, worked out from the data folder and the settings."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import seqio
import tensorflow as tf
from jax.experimental import multihost_utils
from jaxtyping import Array, Float, Int
from t5x import utils

from dsi_t5x import recipes
from dsi_t5x.app.training.loop import schedule
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation import summary
from dsi_t5x.memory import keep_freed_memory
from dsi_t5x.mixture import cache, evaluation_tasks, registry
from dsi_t5x.mixture.evaluation_tasks import INFER
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.mixture.training_tasks import Mixture
from dsi_t5x.models.inputs import count_cut
from dsi_t5x.models.losses import require_callable
from dsi_t5x.settings import Pod, Run
from dsi_t5x.store.run_record import RunRecord
from dsi_t5x.store.t5x_checkpoint import step_of
from dsi_t5x.t5x_bridge import model_folder
from dsi_t5x.t5x_bridge.applied import require_match, unapplied_settings
from dsi_t5x.t5x_bridge.model import DsiModel
from dsi_t5x.t5x_bridge.partitioner import Partitioner
from dsi_t5x.t5x_bridge.slices import require_divisible

keep_freed_memory()
registry.register(cache.NAME)


def data() -> TaskData:
    return registry.data_from_gin(_run().mixture)


def model() -> DsiModel:
    require_callable(data().settings.loss)
    stored = data().stored
    hits = max(summary.depth(stored.split(name)) for name in ("dev", _run().split))
    return DsiModel(data().model, stored.trie, registry.vocabulary(_run().mixture), hits)


def partitioner() -> Partitioner:
    """The pod's model parallelism. With no pod file, each device holds a whole model."""
    if jax.process_count() > 1 and not jax.distributed.is_initialized():
        raise DsiError("this slice has several hosts; start T5X through python -m tools.on_hosts")
    submesh = recipes.bound(Pod).model_parallel_submesh or (1, 1, 1, 1)
    require_divisible(
        jax.device_count(), math.prod(submesh), _run().batch_size, data().settings.network.num_heads
    )
    return Partitioner(model_parallel_submesh=submesh)


def model_dir() -> str:
    """The folder to train in. A new one gets a record of the run, and an old one must match it."""
    run, settings, stored = _run(), data().settings, data().stored
    unapplied = unapplied_settings(run.recipe, settings, stored.manifest.docids)
    data().count_cut()
    if record := RunRecord.read(run.model_dir):
        require_match(record, run.model_dir, stored, settings)
        if record.converted:
            raise DsiError(
                f"{run.model_dir} holds a converted checkpoint; train in a new MODEL_DIR, "
                "with that checkpoint as Pretrained.weights"
            )
    elif model_folder.checkpoints_in(run.model_dir):
        raise DsiError(
            f"{run.model_dir} holds the checkpoints of another program; choose a new one"
        )
    multihost_utils.sync_global_devices("run record read")
    if jax.process_index() == 0:
        model_folder.delete_unfinished(run.model_dir)
        RunRecord(
            recipe=run.recipe,
            settings=settings,
            seed=run.seed,
            batch_size=run.batch_size,
            docid_fingerprint=stored.table.fingerprint,
            tokenizer=stored.tokenizer.digest,
        ).write(run.model_dir, unapplied)
    multihost_utils.sync_global_devices("run record written")
    return run.model_dir


def checkpoint() -> str:
    """The checkpoint to decode with: the one named, or the model folder's best on `dev`."""
    chosen = model_folder.choose_checkpoint(_run().checkpoint or _run().model_dir)
    require_match(RunRecord.require_beside(chosen), chosen, data().stored, data().settings)
    return chosen


def evaluation_dir() -> str:
    return model_folder.evaluation_dir(_run().model_dir, _run().split)


def watched_metric() -> str | None:
    """The summary by which the best checkpoints are chosen. With no `dev`, the latest are kept."""
    measure = model_folder.deciding_measure(data().settings)
    return f"inference_eval/{_run().mixture}_queries/eval/{measure}" if _has_dev() else None


def training_dataset() -> utils.DatasetConfig:
    """The mixture from the step of the latest checkpoint, which is the one that T5X restores."""
    run = _run()
    step = max(map(step_of, model_folder.checkpoints_in(run.model_dir)), default=0)
    seqio.MixtureRegistry.get(run.mixture).skip = step * run.batch_size
    return _dataset(run.mixture, "train", shuffle=True, use_cached=data().cache_dir is not None)


def training_batches(
    cfg: utils.DatasetConfig, shard_id: int, num_shards: int, converter: type
) -> tf.data.Dataset:
    """What `utils.get_dataset` gives, but a block at a time, which is many times as fast."""
    mixture = seqio.get_mixture_or_task(cfg.mixture_or_task_name)
    if not isinstance(mixture, Mixture):
        return utils.get_dataset(cfg, shard_id, num_shards, converter)
    shard = seqio.ShardInfo(shard_id, num_shards)
    return mixture.batches(cfg.batch_size // num_shards, cfg.seed, shard)


def watched_dataset() -> utils.DatasetConfig:
    """What is decoded during training: `dev` if there is one, and a sample of the documents."""
    return _dataset(_scored() if _has_dev() else f"{_run().mixture}_documents", "dev")


def evaluation_dataset() -> utils.DatasetConfig:
    split = _run().split
    data().stored.require_split(split)
    return _dataset(_scored(), split)


def inference_dataset() -> utils.DatasetConfig:
    split = INFER if data().queries else _run().split
    count_cut(data().model, [query.text for query in evaluation_tasks.queries_of(data(), split)])
    return _dataset(f"{_run().mixture}_queries", split)


def one_machine_schedule() -> Callable[[Int[Array, ""]], Float[Array, ""]]:
    """The learning rate of `dsi index --steps`."""
    steps, corners = _run().steps, schedule(data().settings.training)
    return lambda step: jnp.interp(step / steps, *corners)


def _dataset(
    name: str, split: str, shuffle: bool = False, use_cached: bool = False
) -> utils.DatasetConfig:
    run = _run()
    lengths = data().lengths if shuffle else evaluation_tasks.lengths(data(), split)
    return utils.DatasetConfig(
        name, lengths, split, run.batch_size, shuffle, run.seed, use_cached=use_cached
    )


def _scored() -> str:
    """The queries, and the documents unless they are not indexed."""
    return _run().mixture + ("_eval" if data().rates["indexing"] else "_queries")


def _has_dev() -> bool:
    return "dev" in data().stored.manifest.splits


def _run() -> Run:
    return recipes.bound(Run)
