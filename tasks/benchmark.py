"""What a benchmark is: a name, a way to read it from TFDS, and its published size."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dsi_t5x.corpus.records import Document, Judgement, Query
from dsi_t5x.corpus.writing import write_judgements, write_records
from dsi_t5x.errors import DsiError
from dsi_t5x.store import remote

_DEV_SHARE = 0.02
_DEV_QUERIES = 2_000


@dataclasses.dataclass(frozen=True)
class Contents:
    documents: Iterable[Document]
    queries: Iterable[Query]
    judgements: Mapping[str, list[Judgement]]
    """By split."""

    def write_beir(self, folder: Path, seed: int) -> None:
        """Writes a BEIR folder. Where there is no `dev` split, one is held out from `train`."""
        write_records(folder / "corpus.jsonl", self.documents)
        write_records(folder / "queries.jsonl", self.queries)
        splits = dict(self.judgements)
        if "dev" not in splits and (train := splits.get("train")):
            ids = sorted(
                {j.query_id for j in train}, key=lambda name: seeded_key(seed, "dev", name)
            )
            held = set(ids[: min(_DEV_QUERIES, len(ids) - 1, 1 + int(_DEV_SHARE * len(ids)))])
            splits["dev"] = [j for j in train if j.query_id in held]
            splits["train"] = [j for j in train if j.query_id not in held]
        (folder / "qrels").mkdir()
        for name, judgements in splits.items():
            if judgements:
                write_judgements(folder / "qrels" / f"{name}.tsv", judgements)


@dataclasses.dataclass(frozen=True)
class Benchmark:
    read: Callable[[str, int], Contents]
    """From TFDS's data folder and a seed."""
    published: Mapping[str, int]
    """Documents, and queries by split. `train` includes any `dev` that is held out from it."""


def seeded_key(seed: int, *names: str) -> bytes:
    """A random order that does not depend on the order in which records are read."""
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
        self.splits = set(self._builder.info.splits)

    def records(self, split: str) -> Iterator[dict[str, Any]]:
        """Streams a split from disk."""
        return self._builder.as_dataset(split=split).as_numpy_iterator()
