"""Runs T5X on a Cloud TPU slice: python -m tools.launch_tpu create install train watch ..."""

import enum
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dsi_t5x import console, recipes
from dsi_t5x.cli import options
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.settings import Run, Settings
from dsi_t5x.store import remote
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.store.run_record import RunRecord
from dsi_t5x.store.t5x_checkpoint import is_checkpoint
from tools.t5x_job import T5xJob
from tools.tpu_vm import TpuVm

_POLL_SECONDS = 120
_FAILED_POLLS = 60
_LOST = ("PREEMPTED", "TERMINATED")

app = new_app()


class Action(enum.StrEnum):
    CREATE = "create"
    INSTALL = "install"
    TRAIN = "train"
    WATCH = "watch"
    EVAL = "eval"
    LOGS = "logs"
    DELETE = "delete"


@app.command()
def launch_tpu(
    actions: Annotated[list[Action], Argument(help="What to do, in order.")],
    name: Annotated[str, Option(help="A name for the slice.")],
    zone: Annotated[str, Option(help="Such as us-west4-a.")],
    model: options.ModelFile,
    pod: options.Pod,
    data_dir: Annotated[str, Option(metavar="gs://...", help="A prepared folder.")],
    model_dir: Annotated[str, Option(metavar="gs://...", help="For checkpoints and results.")],
    recipe: options.Recipe = None,
    gin: options.Gin = None,
    project: Annotated[str | None, Option(help="By default, gcloud's.")] = None,
    spot: Annotated[bool, Option("--spot", help="A cheaper slice that may be pre-empted.")] = False,
    check: Annotated[bool, Option("--check", help="Check the bucket, even without --run.")] = False,
    execute: Annotated[
        bool, Option("--run", help="Run the commands, and not just print them.")
    ] = False,
) -> None:
    """Create a slice, install, train, watch and recreate it, evaluate, show logs, or delete it."""
    job = T5xJob(
        model=model,
        recipe=recipe or recipes.for_model(model),
        pod=pod,
        data_dir=data_dir,
        model_dir=model_dir,
        bindings=tuple(gin or ()),
    )
    settings, run, tpu = recipes.resolve_pod(
        job.recipe, model, pod, job.bindings, data_dir=data_dir, model_dir=model_dir
    )
    if set(actions) - {Action.LOGS, Action.DELETE}:
        _check_paths(settings, run)
        if execute or check:
            _check_bucket(settings, run, evaluating=Action.EVAL in actions)
        else:
            console.note("Nothing is run without --run, and the bucket is checked with --check.")

    vm = TpuVm(name=name, zone=zone, project=project, tpu=tpu, spot=spot, execute=execute)
    steps = {
        Action.CREATE: vm.create,
        Action.INSTALL: vm.install,
        Action.TRAIN: lambda: vm.start(job.command("train")),
        Action.WATCH: lambda: _watch(vm, job),
        Action.EVAL: lambda: vm.run(job.command("eval")),
        Action.LOGS: vm.logs,
        Action.DELETE: vm.delete,
    }
    for action in actions:
        try:
            steps[action]()
        except DsiError as error:
            if action in (Action.CREATE, Action.DELETE):
                raise
            if Action.DELETE not in actions:
                raise DsiError(f"{error}; {name} still costs money until you delete it") from error
            vm.delete()
            raise


def _check_paths(settings: Settings, run: Run) -> None:
    paths = {"DATA_DIR": run.data_dir, "MODEL_DIR": run.model_dir, "CACHE_DIR": run.cache_dir}
    if (weights := settings.pretrained.weights) and (
        is_checkpoint(weights) or Path(weights).exists()
    ):
        paths["Pretrained.weights"] = weights
    for name, path in paths.items():
        if path is not None and not remote.is_remote(path):
            raise DsiError(f"{name} is {path!r}, which the workers cannot see; give a gs:// path")


def _check_bucket(settings: Settings, run: Run, evaluating: bool) -> None:
    from dsi_t5x.pipeline import cache, registry

    prepared = Prepared.open(run.data_dir)
    if run.use_cache:
        cache.require_usable(registry.cache_dir_of(run.data_dir, run.cache_dir), prepared.manifest)
    if evaluating:
        prepared.require_split(run.split)
    weights = settings.pretrained.weights
    if weights and remote.is_remote(weights) and not remote.exists(weights):
        raise DsiError(f"{weights} does not exist; check Pretrained.weights")
    if record := RunRecord.read(run.model_dir):
        record.require_match(run.model_dir, prepared, settings)


def _watch(vm: TpuVm, job: T5xJob) -> None:
    """Waits for training to end. A slice that is lost is made again, and training resumes."""
    if not vm.execute:
        print("# Until training ends; a lost slice gets delete, create, install and train:")
        vm.state()
        vm.job_statuses()
        return
    pending: list[Callable[[], None]] = []
    failures = 0
    while True:
        time.sleep(_POLL_SECONDS)
        # A zone may have no room for a while, and a connection may drop, so failures are retried.
        try:
            state = vm.state() if vm.create not in pending and vm.delete not in pending else ""
            if state in _LOST:
                pending = [vm.delete, vm.create, vm.install, lambda: vm.start(job.command("train"))]
            while pending:
                pending[0]()
                pending.pop(0)
                state = ""
            statuses = vm.job_statuses() if state == "READY" else set()
        except DsiError:
            if (failures := failures + 1) == _FAILED_POLLS:
                raise
            continue
        failures = 0
        if statuses == {"0"}:
            return
        # When one worker is pre-empted the others fail, possibly before the slice says so.
        if statuses - {"0", "running"} and _still_ready(vm):
            vm.logs()
            raise DsiError(f"training stopped ({', '.join(sorted(statuses))}); its log is above")


def _still_ready(vm: TpuVm) -> bool:
    time.sleep(_POLL_SECONDS)
    return vm.state() == "READY"


if __name__ == "__main__":
    run(app)
