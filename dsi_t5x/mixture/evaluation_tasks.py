"""The tasks that T5X decodes: judged queries for Hits, and documents for indexing accuracy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import seqio
import tensorflow as tf

from dsi_t5x.corpus.sources import read_queries
from dsi_t5x.docids.trie import END
from dsi_t5x.evaluation import summary
from dsi_t5x.mixture.examples import indexing_inputs
from dsi_t5x.mixture.preprocessors import NUMBERS
from dsi_t5x.mixture.task_data import GetData, TaskData
from dsi_t5x.models.corpus import TokenizedCorpus
from dsi_t5x.nn.batching import Features
from dsi_t5x.store import remote

INFER = "infer"
_SPLITS = ("train", "dev", "test", INFER)

Inputs = tuple[list[str], list[list[int]], Features]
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


def _queries(data: TaskData, split: str) -> Inputs:
    if split == INFER and data.queries:
        queries = read_queries(remote.local_file(data.queries))
    else:
        data.stored.require_split(split)
        queries = data.stored.split(split).queries
    tasks, tokenizer = data.settings.tasks, data.stored.tokenizer
    texts = [query.text for query in queries]
    inputs = tokenizer.frame(tasks.query_prompt, tokenizer.encode(texts), tasks.query_length)
    return [query.id for query in queries], inputs, data.model.query_features(texts)


def _documents(data: TaskData, split: str) -> Inputs:
    documents = data.stored.files.read_sample()
    inputs = indexing_inputs(TokenizedCorpus.of(documents, data.stored.tokenizer), data.model)
    return [document.id for document in documents], inputs, data.model.document_features(inputs)


def _dataset(
    data: TaskData, split: str, ids: list[str], inputs: list[list[int]], features: Features
) -> tf.data.Dataset:
    """Metrics find the answers by id. The targets are there for SeqIO's feature converter."""
    columns = ids, tf.ragged.constant(inputs, tf.int32), dict(features)
    same = {"split": split, "targets": [data.maker.first_docid + END]}
    same = {name: tf.constant(value) for name, value in (same | {n: [0] for n in NUMBERS}).items()}
    rows = tf.data.Dataset.from_tensor_slices(columns)
    return rows.map(lambda i, row, others: {"id": i, "inputs": row, **same, **others})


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
        constrained=settings.decoding.constrained,
    )
    for part in ("seen", "unseen"):
        result |= {f"{part}/{name}": value for name, value in result.pop(part).items()}
    return {name: value for name, value in result.items() if value is not None}
