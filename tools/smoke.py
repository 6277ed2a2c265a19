"""Tries a run for a few steps, and says how long all of it will take: python -m tools.smoke ..."""

import contextlib
import dataclasses
import json
import math
import os
import re
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from typer import Option

from dsi_t5x import console, recipes
from dsi_t5x.app.cli import options
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.store import remote
from tools.common import roll_call
from tools.common.t5x_job import Model, Recipe, Short, T5xJob

SCRATCH = "dsi-smoke"
"""The folder in MODEL_DIR that the check works in, and removes."""
_LINES_SHOWN = 20
_REMEDIES = {
    "write": "give this host's account write access (for a bucket, roles/storage.objectAdmin)",
    "devices": "run the check on all hosts at once, with --cluster or with --address, --count and "
    "--index, and end any other job that holds the devices",
    "train": "check the --gin bindings and Pretrained.weights against the log above",
    "restore": "check that every host has the same packages, and can read MODEL_DIR",
}
# What a failed program's log may hold, and the remedy then.
_SYMPTOMS = {
    "No module named": "install T5X and its requirements on this host, as in docs/t5x.md",
    "RESOURCE_EXHAUSTED|MemoryError|status -9": "memory ran out, so lower BATCH_SIZE or raise "
    "Pod.model_parallel_submesh",
    "No space left on device": "free some disk, or point TMPDIR at one that holds the weights",
    "PermissionDenied|PERMISSION_DENIED": "give this host's account access to the path above",
    "took over": "check that no other host has failed, or raise --minutes",
}

app = new_app()


@dataclasses.dataclass(frozen=True)
class Host:
    """Runs programs on this host, in step with the other hosts."""

    through: Sequence[str]
    environment: Mapping[str, str]
    minutes: float

    def run(self, stage: str, arguments: Sequence[str]) -> str:
        """A program's log. If it fails, the end of the log is shown and a remedy is named."""
        with tempfile.TemporaryFile("w+", errors="replace") as file:
            try:
                status = subprocess.run(
                    [sys.executable, "-m", *self.through, *arguments],
                    env=self.environment,
                    stdout=file,
                    stderr=file,
                    timeout=60 * self.minutes,
                    check=False,
                ).returncode
                end = f"ended with status {status}"
            except subprocess.TimeoutExpired:
                status, end = 1, f"took over {self.minutes:g} minutes"
            file.seek(0)
            log = file.read()
        if not status:
            return log
        if ours := re.findall(r"^(?:error|[\w.]*DsiError): (.*)", log, re.MULTILINE):
            raise DsiError(ours[-1])
        tail = log.splitlines()[-_LINES_SHOWN:]
        for line in tail:
            console.note(line)
        known = (cure for sign, cure in _SYMPTOMS.items() if re.search(sign, f"{tail} {end}"))
        raise DsiError(f"{arguments[0]} {end}; {next(known, _REMEDIES[stage])}")


@app.command()
def smoke(
    data_dir: Annotated[str, Option(metavar="DIR", help="A prepared folder.")],
    model_dir: Annotated[str, Option(metavar="DIR", help="The run's, which is left as it is.")],
    recipe: Recipe = recipes.PAPER,
    model: Model = None,
    pod: Annotated[str | None, Option(metavar="NAME", help="A file in gin/pods.")] = None,
    gin: options.Gin = None,
    short: Short = False,
    steps: Annotated[int, Option(min=2, help="How many to train. The later half is timed.")] = 20,
    devices: Annotated[int | None, Option(help="How many there must be, on all hosts.")] = None,
    minutes: Annotated[float, Option(min=0, help="How long each program may take.")] = 60,
    cluster: Annotated[
        bool, Option("--cluster", help="JAX finds the hosts: a TPU slice, Slurm or Open MPI.")
    ] = False,
    address: Annotated[str | None, Option(metavar="HOST:PORT", help="Of the first host.")] = None,
    count: Annotated[int | None, Option(help="How many hosts there are.")] = None,
    index: Annotated[int | None, Option(help="Which of them this is, from 0.")] = None,
) -> None:
    """Check the folders and devices, then train, save, restore and decode. Run it on every host."""
    import jax

    jax.config.update("jax_platforms", "cpu")  # The accelerators are for the programs it starts.
    place = {"address": address, "count": count, "index": index}
    flags = [f"--{name}={value}" for name, value in place.items() if value is not None]
    host = Host(["tools.on_hosts", *flags] if cluster or flags else [], dict(os.environ), minutes)
    job = T5xJob(
        model=model,
        recipe=recipe,
        pod=pod,
        data_dir=data_dir,
        model_dir=model_dir,
        bindings=tuple(gin or ()),
        short=short,
    )
    job = job.completed()
    _, whole, period = job.resolve()
    stored = job.open_inputs()
    _passed(f"read {whole.data_dir}" + ", and found its cache up to date" * whole.use_cache)

    with _shared_folder(host, whole.model_dir, devices) as (folder, is_first):
        answers = dataclasses.replace(
            job,
            bindings=(
                *job.bindings,
                f"MODEL_DIR={folder!r}",
                "CHECKPOINT=None",
                f"train.total_steps={steps}",
                f"train.stats_period={math.ceil(steps / 2)}",
            ),
        )
        host.run("train", answers.arguments("train"))
        _passed(f"loaded the first weights, trained {steps} steps and saved a checkpoint")
        summaries = _last_summaries(folder) if is_first else {}
        if not math.isfinite(loss := summaries.get("loss", 0)):
            raise DsiError(f"the loss is {loss} after {steps} steps; lower the learning rate")
        # With no queries to score, training again restores the checkpoint and decodes documents.
        program = "eval" if whole.split in stored.manifest.splits else "train"
        one_batch = f"--gin.seqio.Evaluator.num_examples={whole.batch_size}"
        host.run("restore", [*answers.arguments(program), one_batch])
        _passed(f"restored the checkpoint and decoded with t5x.{program}")
    if is_first:
        print(forecast(summaries, whole.steps, period))


def forecast(summaries: Mapping[str, float], steps: int, period: int) -> str:
    """From T5X's own timers, which leave out the compilation of the step."""
    step = 1 / summaries["timing/steps_per_second"]
    pause = sum(summaries.get(f"timing/{part}_seconds", 0) for part in ("checkpoint", "evaluate"))
    hours = (steps * step + math.ceil(steps / period) * pause) / 3600
    return (
        f"A step takes {step:.3f} s, and saving and scoring a checkpoint {pause:.1f} s.\n"
        f"{steps:,} steps, with a checkpoint every {period:,}, will take about {hours:,.2f} hours."
    )


@contextlib.contextmanager
def _shared_folder(host: Host, model_dir: str, devices: int | None) -> Iterator[tuple[str, bool]]:
    """A new folder that every host can use, and whether this is the first host, which removes it.

    Each host writes a folder of its own before the roll call, and looks for the first host's after.
    """
    scratch, token, is_first = remote.join(model_dir, SCRATCH), secrets.randbits(31), True
    try:
        try:
            remote.write_text(probe := remote.join(scratch, str(token), "probe"), "probe")
            remote.read_text(probe)
        except DsiError as error:
            raise DsiError(f"{str(error).rpartition('; ')[0]}; {_REMEDIES['write']}") from error
        _passed(f"wrote and read in {model_dir}")

        log = host.run("devices", ["tools.common.roll_call", str(token)])
        seen = json.loads(log.partition(roll_call.MARK)[2].partition("\n")[0])
        is_first, folder = seen["index"] == 0, remote.join(scratch, str(seen["token"]))
        found = _devices(seen)
        if devices not in (None, seen["devices"]):
            raise DsiError(
                f"JAX sees {found}, and not {devices}; check that the pod file is this slice's, "
                "and that jax[tpu] or jax[cuda] is installed on every host"
            )
        if not remote.exists(remote.join(folder, "probe")):
            raise DsiError(
                f"this host does not see what the first wrote in {model_dir}; "
                "choose a bucket, or a folder that all hosts share"
            )
        _passed(found)
        yield folder, is_first
    finally:
        if is_first:
            with contextlib.suppress(DsiError):
                remote.remove(scratch)


def _devices(seen: Mapping[str, Any]) -> str:
    devices = console.counted(seen["devices"], f"{seen['kind']} device")
    return f"{devices} on {console.counted(seen['hosts'], 'host')}"


def _last_summaries(model_dir: str) -> dict[str, float]:
    """The last value of the loss and of each timer that T5X wrote for TensorBoard."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    events = EventAccumulator(str(remote.local_copy(remote.join(model_dir, "train")))).Reload()
    return {
        tag: float(make_ndarray(events.Tensors(tag)[-1].tensor_proto))
        for tag in events.Tags()["tensors"]
        if tag.startswith(("loss", "timing/"))
    }


def _passed(check: str) -> None:
    console.note(f"ok: {check}")


if __name__ == "__main__":
    run(app)
