"""Runs T5X on a Cloud TPU slice: python -m tools.launch_tpu create install smoke train ..."""

import enum
import os
import signal
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dsi_t5x import console, recipes
from dsi_t5x.app.cli import options
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.settings import Run, Settings
from dsi_t5x.store import remote
from dsi_t5x.store.t5x_checkpoint import is_checkpoint
from dsi_t5x.t5x_bridge.model_folder import evaluation_dir, logged_metrics
from tools.common.supervisor import SliceWithdrawnError, Supervisor
from tools.common.t5x_job import Model, Recipe, Short, T5xJob
from tools.common.tpu_vm import Job, TpuVm

app = new_app()


class Action(enum.StrEnum):
    CREATE = "create"
    INSTALL = "install"
    SMOKE = "smoke"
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
    pod: options.Pod,
    data_dir: Annotated[str, Option(metavar="gs://...", help="A prepared folder.")],
    model_dir: Annotated[str, Option(metavar="gs://...", help="For checkpoints and results.")],
    recipe: Recipe = recipes.PAPER,
    model: Model = None,
    gin: options.Gin = None,
    short: Short = False,
    project: Annotated[str | None, Option(help="By default, gcloud's.")] = None,
    spot: Annotated[bool, Option("--spot", help="A cheaper slice that may be pre-empted.")] = False,
    poll: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How often to look at the slice.")
    ] = 60,
    check: Annotated[bool, Option("--check", help="Check the bucket, even without --run.")] = False,
    execute: Annotated[
        bool, Option("--run", help="Run the commands, and not just print them.")
    ] = False,
) -> None:
    """Create a slice, install, try the run, train, watch, evaluate, show logs, or delete it."""
    job = T5xJob(
        model=model,
        recipe=recipe,
        pod=pod,
        data_dir=data_dir,
        model_dir=model_dir,
        bindings=tuple(gin or ()),
        short=short,
    )
    if set(actions) - {Action.LOGS, Action.DELETE}:
        job = job.completed()
        settings, run, _ = job.resolve()
        _check_paths(settings, run)
        console.note(
            f"The recipe {recipe} trains {settings.pretrained.weights or 'random weights'} for "
            f"{run.steps:,} steps of {run.batch_size} examples, on a {job.slice().name}."
        )
        if execute or check:
            stored = job.open_inputs()
            if Action.EVAL in actions:
                stored.require_split(run.split)
        else:
            console.note("Nothing is run without --run, and the bucket is checked with --check.")

    with tempfile.TemporaryDirectory(prefix="dsi-") as scratch:
        vm = TpuVm(name=name, zone=zone, project=project, execute=execute, scratch=Path(scratch))
        supervisor = Supervisor(vm, lambda: vm.request(job.slice(), spot), poll)
        try:
            _perform(actions, job, vm, supervisor)
        except KeyboardInterrupt:
            if supervisor.is_queued:
                console.note(f"Withdrawing the request for {name}, which could start a bill.")
                supervisor.release()
            raise
    if execute and Action.EVAL in actions:
        _print_scores(run)


def _perform(actions: list[Action], job: T5xJob, vm: TpuVm, supervisor: Supervisor) -> None:
    smoke = lambda: Job("the smoke check", "dsi-smoke", job.smoke_command(job.slice().chips))
    training = Job("training", "dsi", job.command("train"))
    evaluation = Job("evaluation", "dsi-eval", job.command("eval"))
    steps = {
        Action.CREATE: supervisor.create,
        Action.INSTALL: supervisor.install,
        Action.SMOKE: lambda: supervisor.run(smoke()),
        Action.TRAIN: lambda: supervisor.start(training),
        Action.WATCH: lambda: supervisor.watch(training),
        Action.EVAL: lambda: supervisor.run(evaluation),
        Action.LOGS: lambda: vm.on_workers(training.log),
        Action.DELETE: supervisor.delete,
    }
    for action in actions:
        try:
            steps[action]()
        except DsiError as error:
            if action in (Action.CREATE, Action.DELETE) or isinstance(error, SliceWithdrawnError):
                raise
            if Action.DELETE not in actions:
                raise DsiError(f"{error}; {vm.name} costs money until you delete it") from error
            supervisor.release()
            raise


def _print_scores(run: Run) -> None:
    """The scores that were logged last, which are otherwise lost among the workers' logs."""
    logged = logged_metrics(evaluation_dir(run.model_dir, run.split), "queries")
    for step, scores in list(logged.items())[-1:]:
        hits = ", ".join(f"Hits@{k} {100 * scores[f'hits@{k}']:.1f}" for k in (1, 10))
        print(f"{run.split} at step {step:,}: {hits}")


def _check_paths(settings: Settings, run: Run) -> None:
    paths = {"DATA_DIR": run.data_dir, "MODEL_DIR": run.model_dir, "CACHE_DIR": run.cache_dir}
    if (weights := settings.pretrained.weights) and (
        is_checkpoint(weights) or Path(weights).exists()
    ):
        paths["Pretrained.weights"] = weights
    for name, path in paths.items():
        if path is not None and not remote.is_remote(path):
            raise DsiError(f"{name} is {path!r}, which the workers cannot see; give a gs:// path")


def _interrupt(number: int, _: object) -> None:
    """Ends the launch as Ctrl-C does, so that a waiting request is withdrawn."""
    if number == signal.SIGHUP:  # The terminal is gone, and writing to it would fail.
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    raise KeyboardInterrupt


if __name__ == "__main__":
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) == signal.SIG_DFL:  # As it is not under nohup.
            signal.signal(ending, _interrupt)
    run(app)
