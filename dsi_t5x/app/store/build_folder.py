"""Writes the files of one build, and reads those that only an index has."""

import json
import random
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors.numpy
from flax import traverse_util
from jaxtyping import ArrayLike, Int, UInt8

from dsi_t5x import console
from dsi_t5x.app.corpus import teacher
from dsi_t5x.app.corpus.docid_files import write_docid_table
from dsi_t5x.app.corpus.generated import as_json_lines
from dsi_t5x.app.corpus.training_data import TrainingData
from dsi_t5x.app.corpus.writing import write_records
from dsi_t5x.app.store.documents import write_documents
from dsi_t5x.app.store.edits import Edits
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.records import Document, Judgement
from dsi_t5x.store.build_files import (
    BENCHMARK,
    CODEBOOK,
    EXTRA,
    GENERATED,
    OWN_DOCUMENTS,
    SAMPLE,
    TEACHER_SCORES,
    TRIE,
    WEIGHTS,
    BuildFiles,
    inside,
)

_GIN = "config.gin"
_CURVES = "curves.json"
_EDITS = "edits.json"
SAMPLE_SIZE = 256
RECORDS = (_GIN, BENCHMARK)
"""Files for people to read, on which search does not depend."""

Curves = dict[str, list[tuple[int, float]]]
"""Each watched figure's steps and values."""
Item = TypeVar("Item")


def fixed_sample(items: Sequence[Item], size: int = SAMPLE_SIZE) -> list[Item]:
    """Up to `size` items, the same ones each time."""
    return random.Random(0).sample(items, min(len(items), size))


class BuildFolder(BuildFiles):
    tensorboard = inside("tensorboard")
    checkpoints = inside("checkpoints")
    generating = inside("generating")
    embedding = inside("embedding")

    @property
    def work(self) -> tuple[Path, ...]:
        """What an unfinished build resumes from. A finished one has none of it."""
        return self.checkpoints, self.embedding, self.generating

    def write_corpus(
        self, documents: Sequence[Document], table: DocidTable, tokenizer: Tokenizer
    ) -> None:
        """Writes the documents, which are in the table's order, and their docids."""
        shutil.copyfile(tokenizer.path, self.tokenizer)
        write_documents(self.path, console.counting("Writing", documents), table)
        write_records(self.path / SAMPLE, fixed_sample(documents))
        write_docid_table(table, self.docids)
        self.write_trie(table.trie, table.fingerprint)
        if table.codebook is not None:
            np.save(self.path / CODEBOOK, table.codebook)

    def write_data(self, data: TrainingData, known: Mapping[str, Document], edits: Edits) -> None:
        for name, split in data.splits.items():
            queries, qrels = self.split_files(name)
            write_records(queries, split.queries)
            grades = split.grades.items()
            write_records(qrels, (Judgement(q, *pair) for q, row in grades for pair in row.items()))
            if own := split.beside(known.get).own_documents:
                self._write_json(f"{name}-{OWN_DOCUMENTS}", own)
        with (self.path / GENERATED).open("w", encoding="utf-8") as file:
            file.writelines(as_json_lines(data.generated))
        if scores := data.teacher_scores:
            (self.path / TEACHER_SCORES).write_text(teacher.as_json_lines(scores), encoding="utf-8")
        self._write_json(_EDITS, edits._asdict())

    def write_trie(self, trie: Trie, docid_fingerprint: str) -> None:
        own = {name: v for name, v in vars(trie).items() if name not in ("num_tokens", "extras")}
        tensors = {name: np.asarray(value, np.int32) for name, value in own.items()}
        if trie.extras:  # Docids that are measured in bytes. Adding 1 lifts NONE to zero.
            tensors |= {name: _narrowed(a + 1) for name, a in tensors.items() if a.ndim}
        tensors |= {EXTRA + name: _narrowed(np.asarray(a)) for name, a in trie.extras.items()}
        self._write_tensors(TRIE, tensors, docid_fingerprint)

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

    def _write_json(self, name: str, value: object) -> None:
        (self.path / name).write_text(json.dumps(value, default=sorted), encoding="utf-8")

    def _write_tensors(self, name: str, tensors: Mapping[str, ArrayLike], fingerprint: str) -> None:
        arrays = {key: np.asarray(tensor, order="C") for key, tensor in tensors.items()}
        safetensors.numpy.save_file(arrays, self.path / name, {"docid_fingerprint": fingerprint})
        # The library leaves the file private to its owner.
        (self.path / name).chmod(self.path.stat().st_mode & 0o666)


def _narrowed(array: Int[np.ndarray, "*shape"]) -> UInt8[np.ndarray, "*shape bytes"]:
    """Only as many of each number's bytes as the largest needs, the lowest first."""
    size = max(1, (int(array.max(initial=0)).bit_length() + 7) // 8)
    return array.astype("<i4")[..., None].view(np.uint8)[..., :size]
