"""The mixture that a run names, its tasks, and their rates at each step."""

import json
import runpy
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsi_t5x.errors import DsiError
from dsi_t5x.mixture import cache, sources
from dsi_t5x.mixture.libraries import seqio
from dsi_t5x.mixture.task_data import TaskData, current, using
from dsi_t5x.settings import Tasks
from dsi_t5x.store.build_files import BENCHMARK
from dsi_t5x.store.run_record import Phase

_DEFINITIONS = Path(__file__).parents[2] / "tasks" / "dsi.py"


class BoundRate:
    """One of our tasks' rate, as `Tasks` has it."""

    def __init__(self, task: str) -> None:
        self.task = task

    def __call__(self, _: seqio.Task) -> float:
        data, pairs = current(), (sources.JUDGED_PAIRS, sources.GENERATED_PAIRS)
        sizes = {records.name: records.count(data, most=1) for records in pairs}
        return data.settings.tasks.rates(sizes)[self.task]


def named(name: str) -> seqio.Task | seqio.Mixture:
    """Our own are read by their path, since a user's program may have a module `tasks` too."""
    if cache.NAME not in seqio.MixtureRegistry.names():
        runpy.run_path(str(_DEFINITIONS))
    if name not in (*seqio.MixtureRegistry.names(), *seqio.TaskRegistry.names()):
        raise DsiError(
            f"there is no mixture {name!r}; import its module in gin, as in: import mine"
        )
    return seqio.get_mixture_or_task(name)


def tasks_of(tasks: Tasks) -> list[seqio.Task]:
    return seqio.get_subtasks(named(tasks.mixture))


def benchmark_of(data: TaskData) -> str:
    """Returns the name that our tasks in the mixture begin with.

    A benchmark's take only its own folder.
    """
    task_sources = (task.source for task in tasks_of(data.settings.tasks))
    names = {
        source.benchmark for source in task_sources if isinstance(source, sources.FolderSource)
    }
    marker = data.stored.files.path / BENCHMARK
    for name in names - {cache.NAME}:
        if not (marker.exists() and json.loads(marker.read_bytes())["name"] == name):
            raise DsiError(
                f"{data.stored.location} was not prepared from {name}; run python -m "
                f"tools.prepare_benchmark, or use the mixture {cache.NAME!r}, which takes any data"
            )
        return name
    return cache.NAME


def unread_rates(tasks: Tasks) -> set[str]:
    """Returns the settings of the rates, if the mixture has rates of its own in their place."""

    def rates(part: seqio.Task | seqio.Mixture) -> Iterator[object]:
        for name, rate in getattr(part, "rate_per_task_name", {}).items():
            yield rate
            yield from rates(named(name)) if name in seqio.MixtureRegistry.names() else ()

    if any(isinstance(rate, BoundRate) for rate in rates(named(tasks.mixture))):
        return set()
    return {f"Tasks.{name}_rate" for name in ("indexing", "retrieval", "chunk", "generated")}


def phases(data: TaskData) -> list[Phase]:
    """Returns the rates from step 0 on, and from each step of `Tasks.schedule`."""
    tasks, prefix = data.settings.tasks, f"{benchmark_of(data)}_"
    mixture, found = named(tasks.mixture), []
    with using(data):
        item = [task for task in tasks_of(tasks) if "train" in task.splits]
        usual = {t.name: mixture.get_rate(t) if t is not mixture else 1.0 for t in item}
    for step, changes in ({0: ()} | dict(tasks.schedule)).items():
        rates = {name if name in usual else prefix + name: rate for name, rate in changes}
        for name in rates.keys() - usual.keys():
            raise DsiError(
                f"Tasks.schedule names {name.removeprefix(prefix)!r}, which the mixture lacks; "
                f"choose from {', '.join(item.removeprefix(prefix) for item in usual)}"
            )
        if not any((usual | rates).values()):
            raise DsiError(
                "there is nothing to train on; give queries, or raise Tasks.indexing_rate"
            )
        found.append(Phase(step, usual | rates))
    return found


def continued(before: Sequence[Phase], now: Sequence[Phase], step: int) -> list[Phase]:
    """Joins the phases `before`, up to `step`, to those of `now` from then on."""
    if not (earlier := [phase for phase in before if phase.first_step < step]):
        return list(now)
    rates = [phase.rates for phase in now if phase.first_step <= step][-1]
    changed = [] if rates == earlier[-1].rates else [Phase(step, rates)]
    return [*earlier, *changed, *(phase for phase in now if phase.first_step > step)]


def trained(phases: Sequence[Phase]) -> list[str]:
    """Returns the tasks that have a rate at some step."""
    return sorted({name for phase in phases for name, rate in phase.rates.items() if rate})
