"""What the gin files in `runs/` ask for, worked out from the data folder and the settings."""

import dataclasses
import math
import sys
from collections.abc import Callable, Sequence
from types import TracebackType

import jax
import jax.numpy as jnp
from jax.experimental import multihost_utils
from jaxtyping import Array, Float, Int
from t5x import optimizers

from dsi_t5x import console, recipes
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation import summary
from dsi_t5x.memory import keep_freed_memory
from dsi_t5x.mixture import rates
from dsi_t5x.mixture.task_data import current
from dsi_t5x.models.base import Model
from dsi_t5x.models.losses import require_callable
from dsi_t5x.nn.devices import DATA
from dsi_t5x.sections import Scope, scopes_of
from dsi_t5x.settings import Optimizer, Pod, Run
from dsi_t5x.store import remote
from dsi_t5x.store.run_record import Phase, RunRecord
from dsi_t5x.store.t5x_checkpoint import step_of
from dsi_t5x.t5x_bridge import applied, model_folder
from dsi_t5x.t5x_bridge.model import DsiModel
from dsi_t5x.t5x_bridge.optimizer import of_the_recipe
from dsi_t5x.t5x_bridge.partitioner import Partitioner
from dsi_t5x.t5x_bridge.slices import queries_that_fit, require_divisible
from dsi_t5x.training.optimizers import schedule


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """A user's mistake ends the program with one line. Gin has added its calls after that."""
    if not isinstance(error, DsiError):
        return _report_any(kind, error, trace)
    return console.note(f"error: {str(error).splitlines()[0]}")


_report_any, sys.excepthook = sys.excepthook, _report
sys.unraisablehook = console.report_unraisable
keep_freed_memory()


def settings() -> Run:
    """Orbax takes only absolute paths."""
    run = recipes.bound(Run)
    checkpoint = run.checkpoint and remote.absolute(run.checkpoint)
    return dataclasses.replace(run, model_dir=remote.absolute(run.model_dir), checkpoint=checkpoint)


def retriever() -> Model:
    """The model that `Architecture` names, with its module, its loss and its decoding function."""
    rates.benchmark_of(data := current())
    require_callable(data.settings.loss)
    return data.model


def model(
    optimizer_def: optimizers.OptimizerDef | None = None, tasks: Sequence[str] = ()
) -> DsiModel:
    stored = current().stored
    hits = max(summary.depth(stored.split(name)) for name in ("dev", settings().split))
    return DsiModel(retriever(), stored.trie, optimizer_def, hits, tasks)


def partitioner() -> Partitioner:
    """The pod's model parallelism. With no pod file, each device holds a whole model."""
    if jax.process_count() > 1 and not jax.distributed.is_initialized():
        raise DsiError("this slice has several hosts; start T5X through python -m tools.on_hosts")
    submesh = recipes.bound(Pod).model_parallel_submesh or (1, 1, 1, 1)
    heads = current().settings.network.num_heads
    require_divisible(jax.device_count(), math.prod(submesh), settings(), heads)
    return Partitioner(model_parallel_submesh=submesh)


def decoding_batch_size(model: DsiModel, partitioner: Partitioner) -> int:
    """Returns `EVAL_BATCH_SIZE`, or else as much of the training batch as fits with its beams."""
    run, replicas = settings(), partitioner.mesh.shape[DATA]
    return run.eval_batch_size or replicas * queries_that_fit(
        model.model, model.trie, model.beams, recipes.bound(Pod), run.batch_size // replicas
    )


def model_dir() -> str:
    """The folder to train in. A new one gets a record of the run, and an old one must match it."""
    run, data = settings(), current()
    functions, stored = applied.require_reached(run.recipe, ["INFER_DIR"]), data.stored
    here = Scope.RUN | Scope.SCHEDULE if one_machine_schedule.__name__ in functions else Scope.RUN
    unread = rates.unread_rates(data.settings.tasks)
    unread.update(() if of_the_recipe.__name__ in functions else scopes_of(Optimizer))
    names = applied.applied_settings(
        run.recipe, data.settings, stored.manifest.docids, here, unread
    )
    data.count_cut()
    if record := RunRecord.read(run.model_dir):
        applied.require_match(record, run.model_dir, stored, data.settings)
        if record.converted:
            raise DsiError(
                f"{run.model_dir} holds a converted checkpoint; train in a new MODEL_DIR, "
                "with that checkpoint as Pretrained.weights"
            )
    elif model_folder.checkpoints_in(run.model_dir):
        raise DsiError(
            f"{run.model_dir} holds the checkpoints of another program; choose a new one"
        )
    record = RunRecord(
        recipe=run.recipe,
        settings=data.settings,
        seed=run.seed,
        batch_size=run.batch_size,
        docid_fingerprint=stored.table.fingerprint,
        tokenizer=stored.tokenizer.digest,
        rates=tuple(phases()),
    )
    multihost_utils.sync_global_devices("run record read")
    if jax.process_index() == 0:
        model_folder.delete_unfinished(run.model_dir)
        record.write(run.model_dir, names)
    multihost_utils.sync_global_devices("run record written")
    return run.model_dir


def first_step() -> int:
    """The step of the latest checkpoint, which is the one that T5X restores."""
    return max(map(step_of, model_folder.checkpoints_in(settings().model_dir)), default=0)


def phases() -> list[Phase]:
    """The rates that the run has had so far, and those that gin gives it from here on."""
    record = RunRecord.read(settings().model_dir)
    return rates.continued(record.rates if record else (), rates.phases(current()), first_step())


def trained_tasks() -> list[str]:
    return rates.trained(phases())


def checkpoint() -> str:
    """The checkpoint to decode with: the one named, or the model folder's best on `dev`."""
    run, data = settings(), current()
    # It may be given the macros and the schedule of the run that it decodes.
    applied.require_reached(run.recipe, dict(recipes.statements_in("gin/runs/train.gin")))
    docids = data.stored.manifest.docids
    applied.applied_settings(run.recipe, data.settings, docids, Scope.RUN | Scope.SCHEDULE)
    chosen = model_folder.choose_checkpoint(run.checkpoint or run.model_dir)
    applied.require_match(RunRecord.require_beside(chosen), chosen, data.stored, data.settings)
    return chosen


def evaluation_dir() -> str:
    return model_folder.evaluation_dir(settings().model_dir, settings().split)


def watched_metric() -> str | None:
    """The summary by which the best checkpoints are chosen. With no `dev`, the latest are kept."""
    name, measure = rates.benchmark_of(data := current()), data.model.reader.measure
    has_dev = "dev" in data.stored.manifest.splits
    return f"inference_eval/{name}_queries/eval/{measure}" if has_dev else None


def one_machine_schedule() -> Callable[[Int[Array, ""]], Float[Array, ""]]:
    """The learning rate of `dsi index --steps`."""
    steps, corners = settings().steps, schedule(current().settings.training)
    return lambda step: jnp.interp(step / steps, *corners)
