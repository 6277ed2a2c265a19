"""The paper's experiments: python -m tools.sweep commands|run|table BENCHMARK --root DIR"""

import dataclasses
import enum
import itertools
import json
import re
import shlex
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Annotated

from typer import Argument, Option

from dsi_t5x import recipes
from dsi_t5x.cli import options, printing
from dsi_t5x.cli.running import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.store import remote
from dsi_t5x.t5x_bridge import model_folder
from tools.common import local_runs
from tools.common.experiments import KINDS, Variant, experiments, paper_figures
from tools.common.t5x_job import T5xJob

app = new_app()


class Output(enum.StrEnum):
    COMMANDS = "commands"
    RUN = "run"
    TABLE = "table"


@dataclasses.dataclass(frozen=True)
class Sweep:
    benchmark: str
    root: str
    variants: Mapping[str, Sequence[Variant]]
    seeds: Sequence[int]

    @property
    def distinct(self) -> list[Variant]:
        return list(dict.fromkeys(itertools.chain(*self.variants.values())))

    def data_dir(self, variant: Variant) -> str:
        return remote.join(self.root, self.benchmark, "data", variant.docids)

    def model_dir(self, variant: Variant, seed: int) -> str:
        return remote.join(self.root, self.benchmark, "runs", variant.name, f"seed-{seed}")

    def scores(self, variant: Variant, seed: int) -> dict[str, float] | None:
        """The test scores that were logged last, if the run has been evaluated."""
        if remote.exists(own := remote.join(self.model_dir(variant, seed), local_runs.SCORES)):
            return json.loads(remote.read_text(own))
        folder = model_folder.evaluation_dir(self.model_dir(variant, seed), "test")
        return next(reversed(model_folder.logged_metrics(folder, "queries").values()), None)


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
    tpu: Annotated[str | None, Option(help="v4 or v5e, to run through tools.launch_tpu.")] = None,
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
    plan = Sweep(benchmark, root, {name: known[name] for name in experiment or known}, range(seeds))

    if is_local:
        if source is None or tfds_dir or tpu or zone or remote.is_remote(root):
            raise DsiError("run takes --source and a local --root, and no --tfds-dir or --tpu")
        if not experiment:  # Its larger models need a pod.
            plan = dataclasses.replace(plan, variants={n: known[n] for n in known if n != "sizes"})
        for variant, seed in itertools.product(plan.distinct, plan.seeds):
            local_runs.train_and_score(
                source,
                Path(plan.model_dir(variant, seed)),
                model=variant.model,
                docids=tables.get(variant.docids, variant.docids),
                gin=(*(gin or ()), *variant.bindings),
                seed=seed,
                minutes=minutes,
                steps=steps,
            )
    if output is not Output.COMMANDS:
        printing.print_table(list(_rows(plan)), "<<>>>>>>")
        return
    if (tfds_dir is None) == (source is None) or (tpu is None) != (zone is None):
        raise DsiError("give either --tfds-dir or --source, and with --tpu a --zone")
    origin = ["--tfds-dir", tfds_dir] if tfds_dir else ["--folder", str(source)]
    origin += ["--accept-counts"] * accept_counts
    print("set -e")
    for command in _commands(plan, origin, tables, tuple(gin or ()), tpu, zone):
        print(shlex.join(command))


def _commands(
    plan: Sweep,
    origin: list[str],
    tables: Mapping[str, str],
    bindings: tuple[str, ...],
    tpu: str | None,
    zone: str | None,
) -> Iterator[list[str]]:
    for variant in {variant.docids: variant for variant in plan.distinct}.values():
        data_dir, docids = plan.data_dir(variant), tables.get(variant.docids, variant.docids)
        if not remote.exists(remote.join(data_dir, "manifest.json")):
            yield _tool(
                "prepare_benchmark", plan.benchmark, *origin, "--docids", docids, "--out", data_dir
            )
        yield _tool("cache_tasks", data_dir)

    for variant, seed in itertools.product(plan.distinct, plan.seeds):
        if plan.scores(variant, seed):
            continue
        job = T5xJob(
            model=variant.model,
            recipe="paper",
            pod=tpu and f"{variant.model}_{tpu}",
            data_dir=plan.data_dir(variant),
            model_dir=plan.model_dir(variant, seed),
            bindings=(*bindings, *variant.bindings, f"SEED={seed}"),
        )
        recipes.gin_file("models", job.model)
        if job.pod is None:
            yield from map(job.command, ("train", "eval"))
            continue
        recipes.gin_file("pods", job.pod)
        yield _tool(
            "launch_tpu",
            *("create", "install", "smoke", "train", "watch", "eval", "delete", "--run"),
            *("--name", re.sub("[^a-z0-9]+", "-", f"dsi-{variant.name}-{seed}".lower())),
            *("--zone", str(zone), "--model", job.model, "--pod", job.pod, "--recipe", job.recipe),
            *("--data-dir", job.data_dir, "--model-dir", job.model_dir),
            *(f"--gin={binding}" for binding in job.bindings),
        )


def _tool(name: str, *arguments: str) -> list[str]:
    return ["python", "-m", f"tools.{name}", *arguments]


def _rows(plan: Sweep) -> Iterator[Sequence[str]]:
    yield "experiment", "variant", "seeds", "Hits@1", "Hits@10", "unseen@10", "paper@1", "paper@10"
    for name, variants in plan.variants.items():
        for variant in variants:
            runs = [scores for seed in plan.seeds if (scores := plan.scores(variant, seed))]
            ours = (_mean(runs, measure) for measure in ("hits@1", "hits@10", "unseen/hits@10"))
            paper = [f"{figure:.1f}" for figure in paper_figures(plan.benchmark, name, variant)]
            yield (
                name,
                variant.name,
                f"{len(runs)}/{len(plan.seeds)}",
                *ours,
                *[*paper, "-", "-"][:2],
            )


def _mean(runs: Sequence[Mapping[str, float]], measure: str) -> str:
    """In percent, with the standard deviation between seeds."""
    values = [100 * scores[measure] for scores in runs if measure in scores]
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.1f}{spread}" if values else "-"


if __name__ == "__main__":
    run(app)
