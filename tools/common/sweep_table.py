"""A sweep's one table: means, deviations between seeds, paired tests and the paper's figures."""

import statistics
from collections.abc import Mapping, Sequence

from dsi_t5x import console
from dsi_t5x.app.evaluation.baselines import bm25
from dsi_t5x.app.evaluation.comparison import compare
from dsi_t5x.app.evaluation.run_files import read_run
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.evaluation import summary
from dsi_t5x.evaluation.measures import MEASURES
from dsi_t5x.models.choice import model_for
from dsi_t5x.store import remote
from dsi_t5x.store.build_files import CORPUS
from dsi_t5x.store.manifest import MANIFEST
from tools.common.experiments import is_the_papers, paper_averages, paper_figures, rival_figures
from tools.common.grids import Variant
from tools.common.sweep_plan import Sweep

_TESTED = {name: MEASURES[name] for name in ("hits@1", "hits@10")}
_SHOWN = (*_TESTED, "unseen/hits@10")


def print_table(plan: Sweep) -> None:
    """The paper's figures are shown only beside runs that decode as it did."""
    header = ["experiment", "variant", "seeds", "Hits@1", "Hits@10", "unseen@10", "p@1", "p@10"]
    has_peaks = plan.benchmark == "nq320k"
    if is_the_papers(plan.benchmark) and not all(map(plan.is_constrained, plan.distinct)):
        kinds = ("average", "peak") if has_peaks else ("paper",)
        header += [f"{kind}@{k}" for kind in kinds for k in (1, 10)]
        if has_peaks:
            console.note("With a full shuffle, compare with the paper's averages, not its peaks.")
    elif is_the_papers(plan.benchmark):
        console.note("The paper's figures are left out, since it decodes with no constraint.")
    rows = [header]
    for name, variants in plan.variants.items():
        tests = _paired_tests(plan, variants)
        for variant in variants:
            runs = [scores for seed in plan.seeds if (scores := plan.scores(variant, seed))]
            row = [name, plan.name(variant), f"{len(runs)}/{len(plan.seeds)}"]
            row += [_mean(runs, measure) for measure in _SHOWN]
            row += tests.get(variant, ["-", "-"])
            row += _cells(paper_averages(plan.benchmark, variant)) * has_peaks
            row += _cells(paper_figures(plan.benchmark, name, variant))
            rows.append(row[: len(header)])
        if name == "rivals":
            runs = _bm25_scores(plan, variants)
            row = [name, "bm25", "-", *(_mean(runs, measure) for measure in _SHOWN), "-", "-"]
            row += _cells(()) * has_peaks + _cells(rival_figures(plan.benchmark, "bm25"))
            rows.append(row[: len(header)])
    console.print_table(rows, "<<" + ">" * (len(header) - 2))
    if count := sum(plan.is_outdated(own, seed) for own in plan.distinct for seed in plan.seeds):
        console.note(
            f"{console.counted(count, 'run has', 'runs have')} no score for the weights and data "
            "that are there now; repeat the sweep's run or commands."
        )
    console.note(f"Scores are on {plan.split}. Each p is against its experiment's first row.")


def _bm25_scores(plan: Sweep, variants: Sequence[Variant]) -> list[dict[str, float]]:
    """Scores BM25 on the data of the first variant that has been prepared."""
    for folder in map(plan.data_dir, variants):
        if remote.exists(remote.join(folder, MANIFEST)):
            stored = StoredIndex.open(folder)
            split, settings = stored.split(plan.split), stored.manifest.settings
            documents = stored.files_with(CORPUS).read_documents(stored.table)
            run = bm25(documents, split.queries, summary.depth(split) + 1)
            trained = stored.trained_on(settings.tasks), stored.generated_for(settings.tasks)
            model = model_for(settings, stored)
            scores = summary.summary(summary.scored(run, split), split, *trained, model)
            scores["unseen/hits@10"] = scores["unseen"].get("hits@10")
            return [{name: scores[name] for name in _SHOWN if scores[name] is not None}]
    return []


def _paired_tests(plan: Sweep, variants: Sequence[Variant]) -> dict[Variant, list[str]]:
    """As `dsi compare --group-seeds` makes them, among the variants that have runs."""
    files = [{seed: plan.run_file(variant, seed) for seed in plan.seeds} for variant in variants]
    if not any(files[0].values()):
        return {}
    runs = [
        (f"{place} seed-{seed}", read_run(remote.local_file(file)))
        for place, own in enumerate(files)
        for seed, file in own.items()
        if file
    ]
    if not remote.exists(data_dir := plan.data_dir(variants[0])):
        return {}
    grades = StoredIndex.open(data_dir).split(plan.split).grades
    _, *others = compare(runs, grades, measures=_TESTED, group_seeds=True)["runs"]
    shown = lambda p: "<0.001" if p < 0.001 else f"{p:.3f}"
    return {
        variants[int(own["run"].split()[0])]: [shown(own[name]["p"]) for name in _TESTED]
        for own in others
    }


def _cells(figures: Sequence[float]) -> list[str]:
    return [*(f"{figure:.1f}" for figure in figures), "-", "-"][:2]


def _mean(runs: Sequence[Mapping[str, float]], measure: str) -> str:
    """In percent, with the standard deviation between seeds."""
    values = [100 * scores[measure] for scores in runs if measure in scores]
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.1f}{spread}" if values else "-"
