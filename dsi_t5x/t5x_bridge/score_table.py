"""The table that `t5x.eval` ends with, and its TREC run."""

import atexit
import posixpath
from collections.abc import Mapping
from typing import Any

import seqio

from dsi_t5x import console
from dsi_t5x.evaluation.summary import as_run, scored
from dsi_t5x.evaluation.trec import format_run
from dsi_t5x.mixture.task_data import current
from dsi_t5x.store import remote
from dsi_t5x.t5x_bridge.model_folder import RUN


class ScoreTable(seqio.Logger):
    """Prints Hits as the program ends, since T5X goes on logging after it has scored."""

    def __call__(
        self,
        task_name: str,
        step: int | None,
        metrics: Mapping[str, Any],
        dataset: Any,
        inferences: Any,
        targets: Any,
    ) -> None:
        if "hits@1" not in metrics:
            return
        rankings = {
            target["id"]: [(name, -float(rank)) for rank, (name, _) in enumerate(hits, start=1)]
            for target, hits in zip(targets, inferences["prediction"], strict=True)
        }
        run = as_run(scored(rankings, current().stored.split(targets[0]["split"])))
        file = remote.join(posixpath.dirname(self.output_dir.rstrip("/")), RUN)
        remote.write_text(file, "".join(format_run(run, "dsi")))
        rows = [(f"Step {step or 0:,}", "Queries", "Hits@1", "Hits@10")]
        for label, part in {"All": "", "Seen": "seen/", "Unseen": "unseen/"}.items():
            hits = (metrics.get(f"{part}hits@{k}") for k in (1, 10))
            at_1, at_10 = (f"{100 * metric.value:.1f}" if metric else "-" for metric in hits)
            rows.append((label, f"{int(metrics[f'{part}queries'].value):,}", at_1, at_10))
        atexit.register(console.print_table, rows, "<>>>")
