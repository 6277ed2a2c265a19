"""What a benchmark is: a name, a way to read it from TFDS, and its published size."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from dsi_t5x.app.corpus.sources import read_judgements, read_queries, spool_corpus
from dsi_t5x.app.corpus.writing import write_judgements, write_records
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, Judgement, Query
from dsi_t5x.store import remote

_DEV_SHARE = 0.02
_DEV_QUERIES = 2_000
_COUNTED = {"documents": "documents", "train": "train and dev queries", "test": "test queries"}


@dataclasses.dataclass(frozen=True)
class Contents:
    documents: Sequence[Document]
    queries: Collection[Query]
    judgements: Mapping[str, list[Judgement]]
    """By split."""
    source_order: Sequence[str] = ()
    """The documents' ids as the source lists them, if `documents` has another order."""

    @classmethod
    def read_beir(cls, folder: str) -> Self:
        corpus = spool_corpus(remote.local_copy(folder))
        queries = {q.id: q for split in corpus.splits.values() for q in read_queries(split.queries)}
        judgements = {name: read_judgements(s.qrels)[0] for name, s in corpus.splits.items()}
        return cls(corpus.documents, queries.values(), judgements)

    def with_dev(self, seed: int) -> Self:
        """Returns where there is no `dev` split, holds one out from `train`."""
        if "dev" in self.judgements or not (train := self.judgements.get("train")):
            return self
        ids = sorted({j.query_id for j in train}, key=lambda name: seeded_key(seed, "dev", name))
        held = set(ids[: min(_DEV_QUERIES, len(ids) - 1, 1 + int(_DEV_SHARE * len(ids)))])
        parts = {
            "train": [j for j in train if j.query_id not in held],
            "dev": [j for j in train if j.query_id in held],
        }
        return dataclasses.replace(self, judgements={**self.judgements, **parts})

    def with_dev_as_test(self, seed: int) -> Self:
        """Makes `dev` the split that is reported, and holds out a new one for training to watch."""
        splits = dict(self.judgements)
        splits["test"] = splits.pop("dev", [])
        return dataclasses.replace(self, judgements=splits).with_dev(seed)

    def counts(self) -> dict[str, int]:
        """Returns the sizes as `Benchmark.published` gives them.

        A query needs a text and a judgement.
        """
        known = {query.id for query in self.queries}

        def judged(*splits: str) -> int:
            return len(known & {j.query_id for s in splits for j in self.judgements.get(s, ())})

        return {
            "documents": len(self.documents),
            "train": judged("train", "dev"),
            "test": judged("test"),
        }

    def write_beir(self, folder: Path) -> None:
        write_records(folder / "corpus.jsonl", self.documents)
        write_records(folder / "queries.jsonl", self.queries)
        (folder / "qrels").mkdir()
        for name, judgements in self.judgements.items():
            if judgements:
                write_judgements(folder / "qrels" / f"{name}.tsv", judgements)


@dataclasses.dataclass(frozen=True)
class Benchmark:
    read: Callable[[str, int], Contents]
    """From TFDS's data folder, or a folder of NQ's own files, and a seed."""
    published: Mapping[str, int]
    """Exact counts of `documents`, and of the queries in `test` and in `train` with its `dev`."""
    approximate: Mapping[str, int] = dataclasses.field(default_factory=dict)
    """Published counts that a correct preparation need not match. They are only shown."""
    reports_dev: bool = False
    """Whether published scores are on the source's `dev` split, which then becomes our `test`."""

    def differences(self, contents: Contents) -> list[str]:
        """Returns each count that is not the published one, in words."""
        counts = contents.counts()
        return [
            f"{counts[key]:,} {_COUNTED[key]} where {count:,} are published"
            for key, count in self.published.items()
            if counts[key] != count
        ]


def seeded_key(seed: int, *names: str) -> bytes:
    """Returns a random order that does not depend on the order in which records are read."""
    return hashlib.sha256(json.dumps([seed, *names]).encode()).digest()


class Tfds:
    """A data set that TFDS has built. Opening it by its folder asks nothing of the network."""

    def __init__(self, data_dir: str, name: str) -> None:
        import tensorflow_datasets as tfds

        versions = remote.glob(remote.join(data_dir, name, "*.*.*", "dataset_info.json"))
        if not versions:
            raise DsiError(
                f"{data_dir} holds no {name}; run: tfds build {name} --data_dir={data_dir}"
            )
        self._builder = tfds.builder_from_directory(versions[-1].rpartition("/")[0])

    def records(self, split: str) -> Iterator[dict[str, Any]]:
        """Streams a split from disk."""
        return self._builder.as_dataset(split=split).as_numpy_iterator()
