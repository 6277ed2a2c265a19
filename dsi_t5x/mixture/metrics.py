"""The metrics of the tasks that T5X decodes: Hits for queries, and the indexing accuracy."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from dsi_t5x.evaluation import summary
from dsi_t5x.mixture.task_data import TaskData, current
from dsi_t5x.store.splits import Split

Ranking = Sequence[tuple[str | None, str]]
Targets = Sequence[Mapping[str, str]]


def ranking(docids: Sequence[str]) -> Ranking:
    """T5X's decodes, best last, as ids and docids, best first. An invalid docid has no id."""
    table = current().stored.table
    return [(table.id_of(docid), docid) for docid in reversed(docids) if docid]


def to_ids(output: Any, example: Mapping[str, bytes], is_target: bool) -> Any:
    """Postprocesses a target to the example's id, and a prediction to a `ranking`."""
    return {key: example[key].decode() for key in ("id", "split")} if is_target else ranking(output)


def indexing_accuracy(targets: Targets, predictions: Sequence[Ranking]) -> dict[str, float]:
    found = [
        best[0] == target["id"] for target, (best, *_) in zip(targets, predictions, strict=True)
    ]
    return {"indexing_accuracy": sum(found) / len(found)}


def hits(targets: Targets, predictions: Sequence[Ranking]) -> dict[str, float]:
    """Returns what `dsi eval` reports, with flat names such as `hits@1` and `unseen/hits@10`."""
    rankings = {
        target["id"]: [(name, 0.0) for name, _ in ranked]
        for target, ranked in zip(targets, predictions, strict=True)
    }
    data = current()
    split, training, generated = _judged(data, targets[0]["split"])
    result = summary.summary(
        summary.scored(rankings, split), split, training, generated, data.model
    )
    for part in ("seen", "unseen"):
        result |= {f"{part}/{name}": value for name, value in result.pop(part).items()}
    return {name: value for name, value in result.items() if value is not None}


@functools.lru_cache(2)
def _judged(data: TaskData, name: str) -> tuple[Split, Split, set[str]]:
    """Returns a split, the training queries, and the generated ones that repeat the split's.

    There may be hundreds of millions to go through, so a run does that once.
    """
    stored, tasks, split = data.stored, data.settings.tasks, data.stored.split(name)
    generated = summary.alike(split.queries, stored.generated_for(tasks), data.model)
    return split, stored.trained_on(tasks), generated
