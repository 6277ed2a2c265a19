"""The paper's experiments: python -m tools.sweep commands|run|table BENCHMARK --root DIR"""

import enum
import itertools
import re
import shlex
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Annotated

from typer import Argument, Option

from dsi_t5x import console, recipes
from dsi_t5x.cli import options, printing
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.store import remote
from tools.common import local_runs
from tools.common.bindings import parsed, written
from tools.common.experiments import (
    KINDS,
    experiments,
    is_the_papers,
    paper_averages,
    paper_figures,
)
from tools.common.sweep_plan import Sweep, digest
from tools.common.t5x_job import T5xJob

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
    experiment: Annotated[
        list[str] | None,
        Option(
            help="docids, methods, representations, ratios, sizes or zero-shot. By default all."
        ),
    ] = None,
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="A file in gin/models. By default base, or small for run."),
    ] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="How long each may take.")] = None,
    steps: options.Steps = None,
    docid_table: Annotated[
        list[str] | None, Option(metavar="FILE", help="A table of your own. May be repeated.")
    ] = None,
    seeds: Annotated[int, Option(min=1, help="How many seeds to train each variant with.")] = 1,
    gin: options.Gin = None,
    tpu: Annotated[str | None, Option(help="v4, v5e, v5p or v6e, to use tools.launch_tpu.")] = None,
    zone: Annotated[str | None, Option(help="The zone of those slices.")] = None,
    accept_counts: options.AcceptCounts = False,
) -> None:
    """Print the commands of the runs that are not finished, do them, or gather those that are."""
    is_local = output is Output.RUN
    if (minutes or steps) and not is_local:
        raise DsiError("--minutes and --steps are for run; for T5X, give --gin TRAIN_STEPS=N")
    tables = {PurePath(path).stem: path for path in docid_table or ()}
    if len({*tables, *KINDS}) < len(docid_table or ()) + len(KINDS):
        raise DsiError(f"docid tables need file names that differ, from {', '.join(KINDS)} too")
    known = experiments(model or ("small" if is_local else "base"), list(tables))
    if unknown := set(experiment or ()) - set(known):
        raise DsiError(f"there is no experiment {unknown.pop()!r}; choose from {', '.join(known)}")
    # The larger models of `sizes` need a pod.
    chosen = experiment or [name for name in known if name != "sizes" or not is_local]
    variants = {name: known[name] for name in chosen}
    plan = Sweep(benchmark, root, variants, range(seeds), parsed(gin or ()), tables)

    if is_local:
        if source is None or tfds_dir or tpu or zone or remote.is_remote(root):
            raise DsiError("run takes --source and a local --root, and no --tfds-dir or --tpu")
        for variant, seed in itertools.product(plan.distinct, plan.seeds):
            local_runs.train_and_score(
                source,
                Path(plan.model_dir(variant, seed)),
                model=variant.model,
                docids=plan.docids(variant),
                gin=written(plan.bindings(variant)),
                seed=seed,
                minutes=minutes,
                steps=steps,
            )
    if output is not Output.COMMANDS:
        _print_table(plan)
        return
    if (tfds_dir is None) == (source is None) or (tpu is None) != (zone is None):
        raise DsiError("give either --tfds-dir or --source, and with --tpu a --zone")
    origin = ["--tfds-dir", tfds_dir] if tfds_dir else ["--folder", str(source)]
    origin += ["--accept-counts"] * accept_counts
    commands = [*_preparations(plan, origin), *_runs(plan, tpu, zone)]
    print("set -e", *map(shlex.join, commands), sep="\n")


def _preparations(plan: Sweep, origin: list[str]) -> Iterator[list[str]]:
    for data_dir in dict.fromkeys(map(plan.data_dir, plan.distinct)):
        variant = next(v for v in plan.distinct if plan.data_dir(v) == data_dir)
        bindings = written(plan.data_bindings(variant))
        if not remote.exists(remote.join(data_dir, "manifest.json")):
            yield _tool(
                *("prepare_benchmark", plan.benchmark, *origin, "--model", variant.model),
                *("--docids", plan.docids(variant), "--out", data_dir),
                *(f"--gin={binding}" for binding in bindings),
            )
        yield _tool("cache_tasks", data_dir)


def _runs(plan: Sweep, tpu: str | None, zone: str | None) -> Iterator[list[str]]:
    for variant, seed in itertools.product(plan.distinct, plan.seeds):
        if plan.scores(variant, seed):
            continue
        job = T5xJob(
            model=variant.model,
            recipe=recipes.PAPER,
            pod=tpu and f"{variant.model}_{tpu}",
            data_dir=plan.data_dir(variant),
            model_dir=plan.model_dir(variant, seed),
            bindings=(*written(plan.training_bindings(variant)), f"SEED={seed}"),
        )
        job.resolve()  # A mistake is met now, and not after hours of preparing.
        if job.pod is None:
            yield from map(job.command, ("train", "eval"))
            continue
        label = re.sub("[^a-z0-9]+", "-", f"dsi-{variant.name}".lower())[:40].rstrip("-")
        yield _tool(
            "launch_tpu",
            *("create", "install", "smoke", "train", "watch", "eval", "delete", "--run"),
            *("--name", f"{label}-{digest(job.model_dir.encode())}", "--zone", str(zone)),
            *("--model", variant.model, "--pod", job.pod),
            *("--data-dir", job.data_dir, "--model-dir", job.model_dir),
            *(f"--gin={binding}" for binding in job.bindings),
        )


def _tool(name: str, *arguments: str) -> list[str]:
    return ["python", "-m", f"tools.{name}", *arguments]


def _print_table(plan: Sweep) -> None:
    """The paper's figures are shown only beside runs that decode as it did."""
    header = ["experiment", "variant", "seeds", "Hits@1", "Hits@10", "unseen@10"]
    has_peaks = plan.benchmark == "nq320k"
    if not plan.is_constrained and is_the_papers(plan.benchmark):
        kinds = ("average", "peak") if has_peaks else ("paper",)
        header += [f"{kind}@{k}" for kind in kinds for k in (1, 10)]
        if has_peaks:
            console.note("With a full shuffle, compare with the paper's averages, not its peaks.")
    elif is_the_papers(plan.benchmark):
        console.note("The paper's figures are left out, since it decodes with no constraint.")
    rows = [header]
    for name, variants in plan.variants.items():
        for variant in variants:
            runs = [scores for seed in plan.seeds if (scores := plan.scores(variant, seed))]
            row = [name, plan.name(variant), f"{len(runs)}/{len(plan.seeds)}"]
            row += [_mean(runs, measure) for measure in ("hits@1", "hits@10", "unseen/hits@10")]
            row += _cells(paper_averages(plan.benchmark, variant)) * has_peaks
            row += _cells(paper_figures(plan.benchmark, name, variant))
            rows.append(row[: len(header)])
    printing.print_table(rows, "<<" + ">" * (len(header) - 2))


def _cells(figures: Sequence[float]) -> list[str]:
    return [*(f"{figure:.1f}" for figure in figures), "-", "-"][:2]


def _mean(runs: Sequence[Mapping[str, float]], measure: str) -> str:
    """In percent, with the standard deviation between seeds."""
    values = [100 * scores[measure] for scores in runs if measure in scores]
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.1f}{spread}" if values else "-"


if __name__ == "__main__":
    run(app)
