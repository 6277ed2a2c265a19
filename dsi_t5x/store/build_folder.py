"""The files of one build of an index, and how each is written and read."""

import dataclasses
import functools
import json
import random
import shutil
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import pydantic
import safetensors.numpy
from flax import traverse_util
from jaxtyping import Array, ArrayLike, Int, UInt8

from dsi_t5x.app.corpus import teacher
from dsi_t5x.app.corpus.docid_files import write_docid_table
from dsi_t5x.app.corpus.generated import as_json_lines, read_generated
from dsi_t5x.app.corpus.training_data import TrainingData
from dsi_t5x.app.corpus.writing import write_records
from dsi_t5x.app.store.edits import Edits
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import OWNERS, Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.records import Document, Judgement, Query
from dsi_t5x.store.documents import MappedDocuments, read_documents, write_documents
from dsi_t5x.store.integrity import REMEDY, parsing
from dsi_t5x.store.splits import Split
from dsi_t5x.store.table_file import read_stored_table
from dsi_t5x.store.training_queries import GeneratedQueries, TeacherScores

_DOCUMENTS = "corpus.jsonl"
_OFFSETS = "corpus-offsets.npy"
_TRIE = "trie.safetensors"
_CODEBOOK = "codebook.npy"
_EXTRA = "extras/"
_SAMPLE = "sample.jsonl"
GENERATED = "generated-queries.jsonl"
_OWN_DOCUMENTS = "own-documents.json"
_TEACHER = "teacher-scores.jsonl"
WEIGHTS = "weights.safetensors"
_GIN = "config.gin"
_CURVES = "curves.json"
_EDITS = "edits.json"
CACHE = "cache"
"""Where SeqIO's cache goes unless told otherwise, beside the builds."""
SAMPLE_SIZE = 256

TRAINING_OUTPUT = (WEIGHTS, "checkpoints", "tensorboard")
BENCHMARK = "benchmark.json"
"""In a build that was prepared from a benchmark: its name, its seed and its counts."""
RECORDS = (_GIN, BENCHMARK)
"""Files for people to read, on which search does not depend."""
BULKY = (_DOCUMENTS, _OFFSETS, GENERATED, _TEACHER, "examples", *TRAINING_OUTPUT)

Curves = dict[str, list[tuple[int, float]]]
"""Each watched figure's steps and values."""
Item = TypeVar("Item")


def fixed_sample(items: Sequence[Item], size: int = SAMPLE_SIZE) -> list[Item]:
    """Up to `size` items, the same ones each time."""
    return random.Random(0).sample(items, min(len(items), size))


def _inside(name: str) -> functools.cached_property[Path]:
    return functools.cached_property(lambda folder: folder.path / name)


@dataclasses.dataclass(frozen=True)
class BuildFolder:
    path: Path

    docids = _inside("docids.tsv")
    tokenizer = _inside("tokenizer.json")
    examples = _inside("examples")
    tensorboard = _inside("tensorboard")
    checkpoints = _inside("checkpoints")
    generating = _inside("generating")
    embedding = _inside("embedding")

    @property
    def work(self) -> tuple[Path, ...]:
        """What an unfinished build resumes from. A finished one has none of it."""
        return self.checkpoints, self.embedding, self.generating

    def write_corpus(
        self, documents: Sequence[Document], table: DocidTable, tokenizer: Tokenizer
    ) -> None:
        """Writes the documents, which are in the table's order, and their docids."""
        shutil.copyfile(tokenizer.path, self.tokenizer)
        write_documents(self.path / _DOCUMENTS, self.path / _OFFSETS, documents, table)
        write_records(self.path / _SAMPLE, fixed_sample(documents))
        write_docid_table(table, self.docids)
        self.write_trie(table.trie, table.fingerprint)
        if table.codebook is not None:
            np.save(self.path / _CODEBOOK, table.codebook)

    def map_documents(self) -> MappedDocuments:
        return MappedDocuments(self.path / _DOCUMENTS, self.path / _OFFSETS)

    def read_documents(self, table: DocidTable) -> list[Document]:
        documents = read_documents(self.path / _DOCUMENTS)
        if [document.id for document in documents] != list(table.rows):
            raise DsiError(f"{self.path / _DOCUMENTS} holds another index's documents; {REMEDY}")
        return documents

    def read_sample(self) -> list[Document]:
        """The documents on which indexing accuracy is measured."""
        return read_documents(self.path / _SAMPLE)

    def write_data(self, data: TrainingData, known: Mapping[str, Document], edits: Edits) -> None:
        for name, split in data.splits.items():
            queries, qrels = self.split_files(name)
            write_records(queries, split.queries)
            grades = split.grades.items()
            write_records(qrels, (Judgement(q, *pair) for q, row in grades for pair in row.items()))
            if own := split.beside(known.get).own_documents:
                self._write_json(f"{name}-{_OWN_DOCUMENTS}", own)
        (self.path / GENERATED).write_text(as_json_lines(data.generated), encoding="utf-8")
        if scores := data.teacher_scores:
            (self.path / _TEACHER).write_text(teacher.as_json_lines(scores), encoding="utf-8")
        self._write_json(_EDITS, edits._asdict())

    def split_files(self, name: str) -> tuple[Path, Path]:
        """A split's queries and judgements."""
        return self.path / f"{name}-queries.jsonl", self.path / f"{name}-qrels.jsonl"

    def read_split(self, name: str, document_ids: Container[str]) -> Split:
        queries, qrels = (
            [json.loads(line).values() for line in path.read_bytes().splitlines()]
            for path in self.split_files(name)
        )
        split = Split.join(
            [Query(*q) for q in queries], [Judgement(*j) for j in qrels], document_ids
        )
        own = self._read_json(f"{name}-{_OWN_DOCUMENTS}", frozenset[str])
        return dataclasses.replace(split, own_documents=own)

    def read_generated(self) -> GeneratedQueries:
        return read_generated(self.path / GENERATED)

    def read_teacher_scores(self) -> TeacherScores:
        return teacher.read_scores(path) if (path := self.path / _TEACHER).exists() else {}

    def read_docids(self, fingerprint: str, trie: Trie) -> DocidTable:
        extras = {name: np.asarray(a) for name, a in trie.extras.items() if name != OWNERS}
        codebook = np.load(path) if (path := self.path / _CODEBOOK).exists() else None
        table = dataclasses.replace(
            read_stored_table(self.docids), extras=extras, codebook=codebook
        )
        if table.fingerprint != fingerprint:
            raise DsiError(
                f"{self.docids} is not the table that this index was made with; {REMEDY}"
            )
        return table

    def write_trie(self, trie: Trie, docid_fingerprint: str) -> None:
        own = {name: v for name, v in vars(trie).items() if name not in ("num_tokens", "extras")}
        tensors = {name: np.asarray(value, np.int32) for name, value in own.items()}
        if trie.extras:  # Docids that are measured in bytes. Adding 1 lifts NONE to zero.
            tensors |= {name: _narrowed(a + 1) for name, a in tensors.items() if a.ndim}
        tensors |= {_EXTRA + name: _narrowed(np.asarray(a)) for name, a in trie.extras.items()}
        self._write_tensors(_TRIE, tensors, docid_fingerprint)

    def read_trie(self, docid_fingerprint: str) -> Trie:
        tensors = self._map_tensors(_TRIE, docid_fingerprint)()
        names = [name for name in tensors if name.startswith(_EXTRA)]
        extras = {name.removeprefix(_EXTRA): _widened(tensors.pop(name)) for name in names}
        tensors |= {name: _widened(t, -1) for name, t in tensors.items() if t.dtype == np.uint8}
        fields: dict[str, Any] = {name: t if t.ndim else int(t) for name, t in tensors.items()}
        # Search needs a slot below the root, even when every longer docid has been retired.
        fields["width"] = max(fields["width"], int(fields["depth"] > 1))
        num_tokens = int(np.asarray(tensors["token"]).max()) + 1
        return Trie(**fields, num_tokens=num_tokens, extras=extras)

    def write_gin(self, text: str) -> None:
        (self.path / _GIN).write_text(text, encoding="utf-8")

    def read_edits(self) -> Edits:
        return self._read_json(_EDITS, Edits)

    def write_curves(self, curves: Curves) -> None:
        self._write_json(_CURVES, curves)

    def read_curves(self) -> Curves:
        return self._read_json(_CURVES, Curves)

    def write_weights(self, params: Params, docid_fingerprint: str) -> None:
        self._write_tensors(WEIGHTS, traverse_util.flatten_dict(params, sep="/"), docid_fingerprint)

    def map_weights(self, docid_fingerprint: str) -> Callable[[], Params]:
        read = self._map_tensors(WEIGHTS, docid_fingerprint)
        return lambda: traverse_util.unflatten_dict(read(), sep="/")

    def _write_json(self, name: str, value: object) -> None:
        (self.path / name).write_text(json.dumps(value, default=sorted), encoding="utf-8")

    def _read_json(self, name: str, kind: type[Item]) -> Item:
        """A missing file is an empty value."""
        if not (path := self.path / name).exists():
            return kind()
        with parsing(path):
            return pydantic.TypeAdapter(kind).validate_json(path.read_bytes())

    def _write_tensors(self, name: str, tensors: Mapping[str, ArrayLike], fingerprint: str) -> None:
        arrays = {key: np.asarray(tensor, order="C") for key, tensor in tensors.items()}
        safetensors.numpy.save_file(arrays, self.path / name, {"docid_fingerprint": fingerprint})
        # The library leaves the file private to its owner.
        (self.path / name).chmod(self.path.stat().st_mode & 0o666)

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


def _narrowed(array: Int[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape bytes"]:
    """Only as many of each number's bytes as the largest needs, the lowest first."""
    size = max(1, (int(array.max(initial=0)).bit_length() + 7) // 8)
    return array.astype("<i4")[..., None].view(np.uint8)[..., :size]


def _widened(array: UInt8[Array, "*shape bytes"], plus: int = 0) -> Int[Array, "*shape"]:
    wide = np.zeros((*array.shape[:-1], 4), np.uint8)
    wide[..., : array.shape[-1]] = array
    return jax.device_put(wide.view("<i4")[..., 0] + plus)
