"""A corpus's embeddings as shards in a folder, so that the work can resume or be shared out.

A shard is named by a hash of its texts and its encoder, so a stale one is never read.
"""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from dsi_t5x import console
from dsi_t5x.nn import hub
from dsi_t5x.store import remote

_TEXTS_A_SHARD = 4_096

Text = str | list[int]


@dataclasses.dataclass(frozen=True)
class EmbeddingShards:
    """`compute` is given a shard's texts, `whole`, and a function to tell of its progress."""

    folder: str
    encoder: str
    compute: Callable[[list[Any], bool, Callable[[int], object]], Float[np.ndarray, "texts dim"]]
    whole: bool = False

    def embed(self, texts: Iterable[Text], count: int) -> Float[np.ndarray, "count dim"]:
        """The embeddings of `count` texts, of which one shard is held at a time."""
        console.note(f"Embedding the documents with {self.encoder}.")
        vectors, done = np.empty((count, 0), np.float32), 0
        with console.progress_bar("Embedding", count) as bar:
            for location, shard in self._shards(texts):
                if remote.exists(location):
                    bar.update(len(shard))
                else:
                    remote.write_array(location, self.compute(shard, self.whole, bar.update))
                rows = remote.read_array(location)
                if not done:
                    vectors = np.empty((count, rows.shape[1]), np.float32)
                vectors[done : (done := done + len(rows))] = rows
        return vectors

    def stage(self, texts: Iterable[Text]) -> Iterator[str]:
        """Writes the texts of each missing shard where workers can read them, and yields where."""
        for location, shard in self._shards(texts):
            if not remote.exists(location):
                remote.write_text(staged := f"{location}.json", json.dumps(shard))
                yield staged

    def embed_staged(self, staged: str) -> None:
        """One worker's task, which may be run twice."""
        if not remote.exists(location := staged.removesuffix(".json")):
            texts = json.loads(remote.read_text(staged))
            remote.write_array(location, self.compute(texts, self.whole, id))

    def _shards(self, texts: Iterable[Text]) -> Iterator[tuple[str, list[Text]]]:
        remaining, encoder = iter(texts), self.encoder + hub.version(self.encoder)
        while shard := list(itertools.islice(remaining, _TEXTS_A_SHARD)):
            digest = hashlib.sha256(json.dumps([encoder, self.whole, shard]).encode())
            yield remote.join(self.folder, f"{digest.hexdigest()}.npy"), shard
