"""The tasks that T5X decodes: judged queries for Hits, and documents for indexing accuracy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import seqio
import tensorflow as tf

from dsi_t5x.app.corpus.sources import read_queries
from dsi_t5x.docids.trie import END
from dsi_t5x.evaluation import summary
from dsi_t5x.mixture.preprocessors import NUMBERS
from dsi_t5x.mixture.task_data import GetData, TaskData
from dsi_t5x.models.inputs import Input, query_inputs, word_features
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.models.representations import indexing_inputs
from dsi_t5x.records import Query
from dsi_t5x.store import remote

INFER = "infer"
_SPLITS = ("train", "dev", "test", INFER)

Inputs = tuple[list[str], list[Input]]
Ranking = Sequence[tuple[str | None, str]]


def ranking(data: TaskData, docids: Sequence[str]) -> Ranking:
    """T5X's decodes, best last, as ids and docids, best first. An invalid docid has no id."""
    return [(data.stored.table.id_of(docid), docid) for docid in reversed(docids) if docid]


def evaluation_mixture(
    name: str, data: GetData, output_features: Mapping[str, seqio.Feature]
) -> seqio.Mixture:
    """`NAME_eval`, of the tasks `NAME_queries` and `NAME_documents`."""

    def hits(
        targets: Sequence[Mapping[str, str]], predictions: Sequence[Ranking]
    ) -> dict[str, float]:
        return _query_metrics(data(), targets, predictions)

    def indexing_accuracy(
        targets: Sequence[Mapping[str, str]], predictions: Sequence[Ranking]
    ) -> dict[str, float]:
        found = [best[0] == t["id"] for t, (best, *_) in zip(targets, predictions, strict=True)]
        return {"indexing_accuracy": sum(found) / len(found)}

    def postprocess(output: Any, example: Mapping[str, bytes], is_target: bool) -> Any:
        if is_target:
            return {key: example[key].decode() for key in ("id", "split")}
        return ranking(data(), output)

    def task(kind: str, read: Callable[[TaskData, str], Inputs], metric: Any) -> seqio.Task:
        def dataset_fn(split: str, shuffle_files: bool, seed: int | None = None) -> tf.data.Dataset:
            return _dataset(data(), split, *read(data(), split))

        source = seqio.FunctionDataSource(dataset_fn, _SPLITS, caching_permitted=False)
        return seqio.Task(f"{name}_{kind}", source, output_features, (), postprocess, [metric])

    tasks = [task("queries", _queries, hits), task("documents", _documents, indexing_accuracy)]
    return seqio.Mixture(f"{name}_eval", tasks, default_rate=1.0)


def lengths(data: TaskData, split: str) -> dict[str, int]:
    """Those of training, or as much longer as search would read of this split's queries."""
    has_queries = split in data.stored.manifest.splits or split == INFER
    inputs, usual = _queries(data, split)[1] if has_queries else [], data.lengths
    return usual | {
        "inputs": max([usual["inputs"], *(len(own.tokens) for own in inputs)]),
        **dict.fromkeys(
            ("words", "positions"), max([usual["words"], *(len(own.words) for own in inputs)])
        ),
    }


def queries_of(data: TaskData, split: str) -> list[Query]:
    if split == INFER and data.queries:
        return read_queries(remote.local_file(data.queries))
    data.stored.require_split(split)
    return data.stored.split(split).queries


def _queries(data: TaskData, split: str) -> Inputs:
    queries = queries_of(data, split)
    return [query.id for query in queries], query_inputs(data.model, [q.text for q in queries])


def _documents(data: TaskData, split: str) -> Inputs:
    documents = data.stored.files.read_sample()
    inputs = indexing_inputs(TokenizedCorpus.of(documents, data.stored.tokenizer), data.model)
    return [document.id for document in documents], inputs


def _dataset(data: TaskData, split: str, ids: list[str], inputs: list[Input]) -> tf.data.Dataset:
    """Metrics find the answers by id. The targets are there for SeqIO's feature converter."""
    words = word_features(inputs, max(1, *(len(own.words) for own in inputs)))
    columns = ids, tf.ragged.constant([own.tokens for own in inputs], tf.int32), words
    same = {"split": split, "targets": [data.maker.first_docid + END]}
    same = {name: tf.constant(value) for name, value in (same | {n: [0] for n in NUMBERS}).items()}
    rows = tf.data.Dataset.from_tensor_slices(columns)
    return rows.map(lambda i, row, own: {"id": i, "inputs": row, **same, **own})


def _query_metrics(
    data: TaskData, targets: Sequence[Mapping[str, str]], predictions: Sequence[Ranking]
) -> dict[str, float]:
    """What `dsi eval` reports, with flat names such as `hits@1` and `unseen/hits@10`."""
    rankings = {
        target["id"]: [(name, 0.0) for name, _ in ranked]
        for target, ranked in zip(targets, predictions, strict=True)
    }
    stored, settings, split = data.stored, data.settings, data.stored.split(targets[0]["split"])
    result = summary.summary(
        summary.scored(rankings, split),
        split,
        stored.trained_on(settings.tasks),
        stored.generated_for(settings.tasks),
        data.model,
    )
    for part in ("seen", "unseen"):
        result |= {f"{part}/{name}": value for name, value in result.pop(part).items()}
    return {name: value for name, value in result.items() if value is not None}
