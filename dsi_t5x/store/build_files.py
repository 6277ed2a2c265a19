"""The files of a data folder's build, and how each is read."""

import dataclasses
import functools
import json
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import pydantic
import safetensors
from flax import traverse_util
from jaxtyping import Array, Int, UInt8

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import OWNERS, Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.nn.params import Params
from dsi_t5x.records import Document, Judgement, Query
from dsi_t5x.store.documents import read_documents
from dsi_t5x.store.integrity import REMEDY, parsing
from dsi_t5x.store.splits import Split
from dsi_t5x.store.table_file import read_stored_table
from dsi_t5x.store.training_queries import TeacherScores

CORPUS = "corpus.jsonl"
OFFSETS = "corpus-offsets.npy"
TRIE = "trie.safetensors"
CODEBOOK = "codebook.npy"
EXTRA = "extras/"
SAMPLE = "sample.jsonl"
GENERATED = "generated-queries.jsonl"
OWN_DOCUMENTS = "own-documents.json"
TEACHER_SCORES = "teacher-scores.jsonl"
WEIGHTS = "weights.safetensors"
BENCHMARK = "benchmark.json"
"""In a build that was prepared from a benchmark: its name, its seed and its counts."""
CACHE = "cache"
"""Where SeqIO's cache goes unless told otherwise, beside the builds."""
TRAINING_OUTPUT = (WEIGHTS, "checkpoints", "tensorboard")
BULKY = (CORPUS, OFFSETS, GENERATED, TEACHER_SCORES, "examples", *TRAINING_OUTPUT)

Item = TypeVar("Item")


def inside(name: str) -> functools.cached_property[Path]:
    return functools.cached_property(lambda folder: folder.path / name)


@dataclasses.dataclass(frozen=True)
class BuildFiles:
    path: Path

    docids = inside("docids.tsv")
    tokenizer = inside("tokenizer.json")

    def read_documents(self, table: DocidTable) -> list[Document]:
        documents = list(read_documents(self.path / CORPUS))
        if [document.id for document in documents] != list(table.rows):
            raise DsiError(f"{self.path / CORPUS} holds another index's documents; {REMEDY}")
        return documents

    def read_sample(self) -> list[Document]:
        """Returns the documents on which indexing accuracy is measured."""
        return list(read_documents(self.path / SAMPLE))

    def split_files(self, name: str) -> tuple[Path, Path]:
        """Returns a split's queries and judgements."""
        return self.path / f"{name}-queries.jsonl", self.path / f"{name}-qrels.jsonl"

    def read_split(self, name: str, document_ids: Container[str]) -> Split:
        queries, qrels = (self._rows(path.name) for path in self.split_files(name))
        split = Split.join(
            [Query(*q) for q in queries], [Judgement(*j) for j in qrels], document_ids
        )
        itself = self._read_json(f"{name}-{OWN_DOCUMENTS}", frozenset[str])
        return dataclasses.replace(split, own_documents=itself)

    def generated(self) -> Iterator[tuple[str, list[str]]]:
        """Reads each document's id and its generated queries, a line at a time."""
        return self._rows(GENERATED)

    def read_teacher_scores(self) -> TeacherScores:
        scores: TeacherScores = {}
        for query, name, score in (
            self._rows(TEACHER_SCORES) if (self.path / TEACHER_SCORES).exists() else ()
        ):
            scores.setdefault(query, {})[name] = score
        return scores

    def read_docids(self, fingerprint: str, trie: Trie) -> DocidTable:
        extras = {name: np.asarray(a) for name, a in trie.extras.items() if name != OWNERS}
        codebook = np.load(path) if (path := self.path / CODEBOOK).exists() else None
        table = dataclasses.replace(
            read_stored_table(self.docids), extras=extras, codebook=codebook
        )
        if table.fingerprint != fingerprint:
            raise DsiError(
                f"{self.docids} is not the table that this index was made with; {REMEDY}"
            )
        return table

    def read_trie(self, docid_fingerprint: str) -> Trie:
        tensors = self._map_tensors(TRIE, docid_fingerprint)()
        names = [name for name in tensors if name.startswith(EXTRA)]
        extras = {name.removeprefix(EXTRA): _widened(tensors.pop(name)) for name in names}
        tensors |= {name: _widened(t, -1) for name, t in tensors.items() if t.dtype == np.uint8}
        fields: dict[str, Any] = {name: t if t.ndim else int(t) for name, t in tensors.items()}
        # Search needs a slot below the root, even when every longer docid has been retired.
        fields["width"] = max(fields["width"], int(fields["depth"] > 1))
        num_tokens = int(np.asarray(tensors["token"]).max()) + 1
        return Trie(**fields, num_tokens=num_tokens, extras=extras)

    def map_weights(self, docid_fingerprint: str) -> Callable[[], Params]:
        read = self._map_tensors(WEIGHTS, docid_fingerprint)
        return lambda: traverse_util.unflatten_dict(read(), sep="/")

    def _rows(self, name: str) -> Iterator[Any]:
        """Returns the values on each line of a file of JSON objects."""
        with parsing(path := self.path / name), path.open("rb") as file:
            yield from (tuple(json.loads(line).values()) for line in file)

    def _read_json(self, name: str, kind: type[Item]) -> Item:
        """A missing file is an empty value."""
        if not (path := self.path / name).exists():
            return kind()
        with parsing(path):
            return pydantic.TypeAdapter(kind).validate_json(path.read_bytes())

    def _map_tensors(self, name: str, fingerprint: str) -> Callable[[], dict[str, Array]]:
        """Returns a way to read the tensors, which still works once the file is deleted."""
        path = self.path / name
        try:
            file = safetensors.safe_open(path, "numpy")
        except (OSError, safetensors.SafetensorError) as error:
            raise DsiError(f"{path} is unreadable ({error}); {REMEDY}") from error
        if (file.metadata() or {}).get("docid_fingerprint") != fingerprint:
            raise DsiError(f"{path} was made for other docids; {REMEDY}")
        return lambda: {key: jax.device_put(file.get_tensor(key)) for key in file.offset_keys()}


def _widened(array: UInt8[Array, "*shape bytes"], plus: int = 0) -> Int[Array, "*shape"]:
    wide = np.zeros((*array.shape[:-1], 4), np.uint8)
    wide[..., : array.shape[-1]] = array
    return jax.device_put(wide.view("<i4")[..., 0] + plus)
