"""A grid of experiments: python -m tools.sweep commands|run|table BENCHMARK --root DIR"""

import contextlib
import enum
import itertools
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Annotated

from typer import Argument, Option

from dsi_t5x import Index, console, own_code
from dsi_t5x.app.cli import options
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.command_line import new_app, run
from dsi_t5x.docids.schemes import SCHEMES
from dsi_t5x.errors import DsiError
from dsi_t5x.store import remote
from dsi_t5x.store.manifest import MANIFEST
from tools.common import local_runs, provenance
from tools.common.bindings import parsed, written
from tools.common.experiments import DUAL_ENCODER, experiments
from tools.common.grids import Grid, Variant, digest, read_axes, recipe_settings
from tools.common.sweep_plan import Sweep
from tools.common.sweep_source import require_same_source
from tools.common.sweep_table import print_table
from tools.common.t5x_job import Short, T5xJob

Names = list[str] | None
app = new_app()


class Output(enum.StrEnum):
    COMMANDS = "commands"
    RUN = "run"
    TABLE = "table"


@app.command()
def sweep(
    output: Annotated[
        Output,
        Argument(help="Print the T5X runs that are left, do them here, or print the scores."),
    ],
    benchmark: Annotated[str, Argument(help="A benchmark's name, or any name with --source.")],
    root: Annotated[str, Option(metavar="DIR", help="Holds the data folders and the runs.")],
    tfds_dir: Annotated[str | None, Option(metavar="DIR", help="TFDS's data folder.")] = None,
    source: Annotated[str | None, Option(metavar="DIR", help="Or a BEIR folder.")] = None,
    recipe: Annotated[Names, Option(metavar="NAME", help="May be repeated.")] = None,
    model: Annotated[
        Names, Option(metavar="NAME", help="May be repeated. A T5 is base, or small for run.")
    ] = None,
    docids: Annotated[Names, Option(metavar="KIND|FILE", help="May be repeated.")] = None,
    vary: Annotated[
        Names, Option(metavar="NAME=[A,B]", help="A setting's values. May be repeated.")
    ] = None,
    seeds: Annotated[int, Option(min=1, help="How many seeds to train each variant with.")] = 1,
    experiment: Annotated[
        Names,
        Option(
            metavar="NAME",
            help="A grid of the paper's: docids, rivals, methods, representations, ratios, sizes "
            "or zero-shot. With no --recipe, --docids or --vary, all of them.",
        ),
    ] = None,
    docid_table: Annotated[
        Names, Option(metavar="FILE", help="A table for the paper's grids. May be repeated.")
    ] = None,
    gin: options.Gin = None,
    generated_queries: options.GeneratedQueries = None,
    split: Annotated[str, Option(metavar="NAME", help="What to score: dev or test.")] = "test",
    minutes: Annotated[float | None, Option(metavar="M", help="How long each may take.")] = None,
    steps: options.Steps = None,
    short: Short = False,
    tpu: Annotated[str | None, Option(help="v4, v5e, v5p or v6e, to use tools.launch_tpu.")] = None,
    zone: Annotated[str | None, Option(help="The zone of those slices.")] = None,
    accept_counts: options.AcceptCounts = False,
) -> None:
    """Print the commands of the runs that are not finished, do them, or gather those that are."""
    is_local = output is Output.RUN
    if (minutes or steps is not None) and not is_local:
        raise DsiError("--minutes and --steps are for run; for T5X, give --gin TRAIN_STEPS=N")
    own_tables = _tables(docid_table or ())
    tables = _tables([*own_tables.values(), *(docids or ())])
    names = {path: name for name, path in tables.items()}
    grid = Grid(
        recipes=recipe or (),
        models=model or (),
        docids=[names.get(kind, kind) for kind in docids or ()],
        varied=read_axes(vary or ()),
    )
    plan = Sweep(
        benchmark=benchmark,
        root=root,
        split=split,
        variants=_variants(grid, experiment or (), list(own_tables), is_local),
        seeds=range(seeds),
        given=parsed(gin or ()),
        tables=tables,
        generated_queries=generated_queries,
    )
    plan.require_applied(list(grid.varied))

    if is_local:
        if source is None or tfds_dir or tpu or zone or short or remote.is_remote(root):
            raise DsiError(
                "run takes --source and a local --root, and no --tfds-dir, --short or --tpu"
            )
        _run_here(plan, source, steps, minutes)
    if output is not Output.COMMANDS:
        print_table(plan)
        return
    if (tfds_dir is None) == (source is None) or (tpu is None) != (zone is None):
        raise DsiError("give either --tfds-dir or --source, and with --tpu a --zone")
    if source:
        prepared = [plan.data_dir(own) for own in _by_data(plan) if _is_prepared(plan, own)]
        require_same_source(prepared, benchmark, source, generated_queries)
    origin = ["--tfds-dir", tfds_dir] if tfds_dir else ["--folder", str(source)]
    origin += ["--accept-counts"] * accept_counts
    commands = [*_preparations(plan, origin), *_runs(plan, tpu, zone, short)]
    print("set -e", *map(shlex.join, commands), sep="\n")


def _tables(docids: Sequence[str]) -> dict[str, str]:
    """Those that are files, by their names."""
    paths = {path for path in docids if path not in SCHEMES and not own_code.is_reference(path)}
    for path in paths:
        if not remote.exists(path):
            raise DsiError(f"{path} is no file; choose from {', '.join(SCHEMES)}, or give a table")
    tables = {PurePath(path).stem: path for path in docids if path in paths}
    if len(tables) < len(paths) or tables.keys() & {"semantic", "naive", "atomic", *docids} - paths:
        raise DsiError("docid tables need file names that differ, from the schemes' names too")
    return tables


def _variants(
    grid: Grid, chosen: Sequence[str], tables: Sequence[str], is_local: bool
) -> dict[str, list[Variant]]:
    """The user's own grid, or else the paper's grids, each within the user's axes."""
    known = experiments(tables)
    if unknown := set(chosen) - set(known):
        raise DsiError(f"there is no experiment {unknown.pop()!r}; choose from {', '.join(known)}")
    grids = {"grid": [grid]}
    if chosen or not (grid.recipes or grid.docids or grid.varied):
        # The larger models of `sizes` need a pod.
        names = chosen or [name for name in known if name != "sizes" or not is_local]
        grids = {name: [own.within(grid) for own in known[name]] for name in names}
    t5 = "small" if is_local else "base"
    return {
        name: list(dict.fromkeys(variant for part in own for variant in part.variants(t5)))
        for name, own in grids.items()
    }


def _run_here(plan: Sweep, source: str, steps: int | None, minutes: float | None) -> None:
    for variant in _by_data(plan):
        queries, bindings = plan.preparation(variant)
        with _without_overwriting(plan.data_dir(variant)):
            Index.build(
                source,
                plan.data_dir(variant),
                recipe=variant.recipe,
                model=plan.data_model(variant),
                docids=plan.docids(variant),
                generated_queries=queries,
                gin=bindings,
                prepare_only=True,
            )
        StoredIndex.open(plan.data_dir(variant)).require_split(plan.split)
    for seed, variant in itertools.product(plan.seeds, plan.distinct):
        console.note(f"{plan.name(variant)}, seed {seed}:")
        data, folder = StoredIndex.open(plan.data_dir(variant)), Path(plan.model_dir(variant, seed))
        bindings, length = written(plan.training_bindings(variant)), TrainingLength(steps, minutes)
        with _without_overwriting(str(folder)):
            local_runs.train(data, folder / "index", variant.model, bindings, seed, length)
            local_runs.score(data, folder, plan.split)


@contextlib.contextmanager
def _without_overwriting(folder: str) -> Iterator[None]:
    """A sweep replaces nothing, so where a step advises `--overwrite` it gives another remedy."""
    try:
        yield
    except DsiError as error:
        if "--overwrite" not in str(error):
            raise
        cause = str(error).rpartition("; ")[0] or str(error).removesuffix(", and give --overwrite")
        raise DsiError(f"{cause}; choose another --root, or delete {folder}") from error


def _is_prepared(plan: Sweep, variant: Variant) -> bool:
    return remote.exists(remote.join(plan.data_dir(variant), MANIFEST))


def _by_data(plan: Sweep) -> list[Variant]:
    """The first variant of each data folder."""
    firsts: dict[str, Variant] = {}
    for variant in plan.distinct:
        firsts.setdefault(plan.data_dir(variant), variant)
    return list(firsts.values())


def _preparations(plan: Sweep, origin: list[str]) -> Iterator[list[str]]:
    for variant in _by_data(plan):
        (queries, bindings), data_dir = plan.preparation(variant), plan.data_dir(variant)
        if not _is_prepared(plan, variant):
            yield _tool(
                *("prepare_benchmark", plan.benchmark, *origin),
                *_options(recipe=variant.recipe, model=variant.model, docids=plan.docids(variant)),
                *_options(generated_queries=queries, out=data_dir),
                *(f"--gin={binding}" for binding in bindings),
            )
        yield _tool("cache_tasks", data_dir)


def _runs(plan: Sweep, tpu: str | None, zone: str | None, short: bool) -> Iterator[list[str]]:
    for variant, seed in itertools.product(plan.distinct, plan.seeds):
        folders = plan.data_dir(variant), plan.model_dir(variant, seed)
        if _is_prepared(plan, variant):
            provenance.require_same_training(*folders, short)
            if plan.scores(variant, seed):
                continue
        bindings = plan.training_bindings(variant) | {"SEED": str(seed)}
        bindings |= {} if plan.split == "test" else {"SPLIT": repr(plan.split)}
        has_length = variant.is_the_papers or variant.recipe == DUAL_ENCODER  # The same budget.
        if not (tpu or has_length or "TRAIN_STEPS" in bindings):
            raise DsiError(f"{variant.recipe} has no length under T5X; give --gin TRAIN_STEPS=N")
        if size := recipe_settings(variant.recipe).training.batch_size:
            bindings.setdefault("BATCH_SIZE", str(size))
        is_sized = variant.model in ("base", "large", "xl", "xxl")
        job = T5xJob(
            model=variant.model,
            recipe=variant.recipe,
            pod=tpu and f"{variant.model if is_sized else 'small'}_{tpu}",
            data_dir=folders[0],
            model_dir=folders[1],
            bindings=written(bindings),
            short=short,
        )
        job.resolve()  # A mistake is met now, and not after hours of preparing.
        yield _tool("common.provenance", "training", *folders, *["--short"] * short)
        yield from [_launch(job, variant, zone)] if tpu else map(job.command, ("train", "eval"))
        yield _tool("common.provenance", "scored", *folders, plan.split)


def _launch(job: T5xJob, variant: Variant, zone: str | None) -> list[str]:
    label = re.sub("[^a-z0-9]+", "-", f"dsi-{variant.name}".lower())[:40].rstrip("-")
    return _tool(
        "launch_tpu",
        *("create", "install", "smoke", "train", "watch", "eval", "delete", "--run"),
        *_options(name=f"{label}-{digest(job.model_dir.encode())}", zone=zone, pod=job.pod),
        *_options(recipe=job.recipe, model=job.model),
        *_options(data_dir=job.data_dir, model_dir=job.model_dir),
        *["--short"] * job.short,
        *(f"--gin={binding}" for binding in job.bindings),
    )


def _tool(name: str, *arguments: str) -> list[str]:
    return ["python", "-m", f"tools.{name}", *arguments]


def _options(**values: str | None) -> list[str]:
    return [word for n, v in values.items() if v for word in (f"--{n.replace('_', '-')}", v)]


if __name__ == "__main__":
    run(app)
