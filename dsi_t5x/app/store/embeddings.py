"""A corpus's embeddings as shards in a folder, so that the work can resume or be shared out.

A shard is named by a hash of its texts and its encoder, so a stale one is never read.
"""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from dsi_t5x import console
from dsi_t5x.docids import vectors
from dsi_t5x.nn import hub
from dsi_t5x.store import remote

_TEXTS_A_SHARD = 4_096

Text = str | list[int]


class Work(NamedTuple):
    """Where slow work is kept so that it can resume, and a way to share it out among workers."""

    folder: str = ""
    for_each: Callable[[Sequence[str], Callable[[str], None]], None] | None = None

    def keep(self, name: str, compute: Callable[[], Any]) -> Any:
        """Returns the JSON value that is kept under this name, after computing it if need be."""
        if not remote.exists(file := remote.join(self.folder, f"{name}.kept")):
            remote.write_text(file, json.dumps(compute()))
        return json.loads(remote.read_text(file))


HERE = Work()
"""This process does it all, in the build's own folder."""


@dataclasses.dataclass(frozen=True)
class EmbeddingShards:
    """`compute` is given a shard's texts, `whole`, and a function to tell of its progress."""

    work: Work
    encoder: str
    compute: Callable[[list[Any], bool, Callable[[int], object]], Float[np.ndarray, "texts dim"]]
    whole: bool = False

    def embed(
        self, texts: Callable[[], Iterable[Text]], count: int
    ) -> Float[np.ndarray, "count dim"]:
        """Returns the embeddings of `count` texts, on disk. One shard is in memory at a time."""
        console.note(f"Embedding the documents with {self.encoder}.")
        if self.work.for_each and (staged := list(dict.fromkeys(self._stage(texts())))):
            # A worker needs only the staged file's name, and may lack what `for_each` imports.
            self.work.for_each(staged, dataclasses.replace(self, work=HERE)._embed_staged)
            for location in staged:
                remote.remove(location)
        return vectors.on_disk(self._embedded(texts(), count))

    def _embedded(self, texts: Iterable[Text], count: int) -> Iterator[vectors.Vectors]:
        with console.progress_bar("Embedding", count) as bar:
            for location, shard in self._shards(texts):
                if remote.exists(location):
                    bar.update(len(shard))
                else:
                    remote.write_array(location, self.compute(shard, self.whole, bar.update))
                yield remote.read_array(location)

    def _stage(self, texts: Iterable[Text]) -> Iterator[str]:
        """Writes the texts of each missing shard where workers can read them, and yields where."""
        for location, shard in self._shards(texts):
            if not remote.exists(location):
                remote.write_text(staged := f"{location}.json", json.dumps(shard))
                yield staged

    def _embed_staged(self, staged: str) -> None:
        """One worker's task, which may be run twice."""
        if not remote.exists(location := staged.removesuffix(".json")):
            texts = json.loads(remote.read_text(staged))
            remote.write_array(location, self.compute(texts, self.whole, id))

    def _shards(self, texts: Iterable[Text]) -> Iterator[tuple[str, list[Text]]]:
        remaining, encoder = iter(texts), self.encoder + hub.version(self.encoder)
        while shard := list(itertools.islice(remaining, _TEXTS_A_SHARD)):
            digest = hashlib.sha256(json.dumps([encoder, self.whole, shard]).encode())
            yield remote.join(self.work.folder, f"{digest.hexdigest()}.npy"), shard
