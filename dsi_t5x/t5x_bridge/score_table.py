"""The table that `t5x.eval` ends with."""

import atexit
from collections.abc import Mapping
from typing import Any

import seqio

from dsi_t5x import console


class ScoreTable(seqio.Logger):
    """Prints Hits as the program ends, since T5X goes on logging after it has scored."""

    def __call__(
        self, task_name: str, step: int | None, metrics: Mapping[str, Any], *_: Any, **__: Any
    ) -> None:
        if "hits@1" not in metrics:
            return
        rows = [(f"Step {step or 0:,}", "Queries", "Hits@1", "Hits@10")]
        for label, part in {"All": "", "Seen": "seen/", "Unseen": "unseen/"}.items():
            hits = (metrics.get(f"{part}hits@{k}") for k in (1, 10))
            at_1, at_10 = (f"{100 * own.value:.1f}" if own else "-" for own in hits)
            rows.append((label, f"{int(metrics[f'{part}queries'].value):,}", at_1, at_10))
        atexit.register(console.print_table, rows, "<>>>")
