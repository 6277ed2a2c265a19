"""The BEIR sets (Thakur et al. 2021), MS MARCO among them, as `beir_NAME`."""

import functools
import json

from dsi_t5x.corpus.records import Document, Judgement, Query
from dsi_t5x.pipeline.registry import register
from tasks.benchmark import Benchmark, Contents, Tfds

_SPLITS = {"train": "train", "validation": "dev", "test": "test"}
_PUBLISHED = {
    "arguana": {"documents": 8_674, "test": 1_406},
    "climate_fever": {"documents": 5_416_593, "test": 1_535},
    "dbpedia_entity": {"documents": 4_635_922, "test": 400},
    "fever": {"documents": 5_416_568, "test": 6_666},
    "fiqa": {"documents": 57_638, "test": 648},
    "hotpotqa": {"documents": 5_233_329, "test": 7_405},
    "msmarco": {"documents": 8_841_823, "dev": 6_980},
    "nfcorpus": {"documents": 3_633, "test": 323},
    "nq": {"documents": 2_681_468, "test": 3_452},
    "quora": {"documents": 522_931, "test": 10_000},
    "scidocs": {"documents": 25_657, "test": 1_000},
    "scifact": {"documents": 5_183, "test": 300},
    "trec_covid": {"documents": 171_332, "test": 50},
    "webis_touche2020": {"documents": 382_545, "test": 49},
}


def read(name: str, data_dir: str, seed: int) -> Contents:
    tfds = Tfds(data_dir, f"beir/{name}")
    documents = (
        Document(
            record["passage_id"].decode(),
            record["passage"].decode(),
            json.loads(record["passage_metadata"]).get("title", ""),
        )
        for record in tfds.records("passage")
    )
    queries = (Query(r["query_id"].decode(), r["query"].decode()) for r in tfds.records("query"))
    judgements = {
        ours: sorted(
            Judgement(
                record["query_id"].decode(), record["passage_id"].decode(), int(record["score"])
            )
            for record in tfds.records(theirs)
        )
        for theirs, ours in _SPLITS.items()
        if theirs in tfds.splits
    }
    # TFDS orders these by a hash that differs from build to build, and docids follow the order.
    return Contents(sorted(documents), queries, judgements)


BENCHMARKS = {
    f"beir_{name}": Benchmark(functools.partial(read, name), counts)
    for name, counts in _PUBLISHED.items()
}

for _name in BENCHMARKS:
    register(_name)
