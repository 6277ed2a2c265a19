"""The files of one build of an index, and how each is written and read."""

import dataclasses
import random
import shutil
from collections.abc import Container, Sequence
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from dsi_t5x.corpus.generated import Generated, as_json_lines, read_generated
from dsi_t5x.corpus.records import Document, Judgement
from dsi_t5x.corpus.sources import read_corpus, read_judgements, read_queries
from dsi_t5x.corpus.splits import Split
from dsi_t5x.corpus.writing import write_judgements, write_records
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.table_file import read_stored_table, write_docid_table
from dsi_t5x.errors import DsiError
from dsi_t5x.model.t5 import Params
from dsi_t5x.model.tokenizer import Tokenizer

_DOCUMENTS = "corpus.jsonl"
_SAMPLE = "sample.jsonl"
_TOKENIZER = "tokenizer.json"
_GENERATED = "generated-queries.jsonl"
WEIGHTS = "weights.safetensors"
_GIN = "config.gin"
_SAMPLE_SIZE = 256

TRAINING_OUTPUT = (WEIGHTS, "checkpoints", "tensorboard")
BENCHMARK = "benchmark.json"
"""In a build that was prepared from a benchmark: its name, its seed and its counts."""
BULKY = (_DOCUMENTS, _GENERATED, "examples", *TRAINING_OUTPUT)

Item = TypeVar("Item")


def fixed_sample(items: Sequence[Item], size: int = _SAMPLE_SIZE) -> list[Item]:
    """Up to `size` items, the same ones each time."""
    return random.Random(0).sample(items, min(len(items), size))


@dataclasses.dataclass(frozen=True)
class BuildFolder:
    path: Path

    @property
    def docids(self) -> Path:
        return self.path / "docids.tsv"

    @property
    def examples(self) -> Path:
        return self.path / "examples"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def generating(self) -> Path:
        """The shards of generated queries, until the build is finished."""
        return self.path / "generating"

    def write_documents(self, documents: Sequence[Document]) -> None:
        write_records(self.path / _DOCUMENTS, documents)
        write_records(self.path / _SAMPLE, fixed_sample(documents))

    def read_documents(self, table: DocidTable) -> list[Document]:
        documents = read_corpus(self.path / _DOCUMENTS).documents
        if [document.id for document in documents] != list(table.rows):
            raise DsiError(
                f"{self.path / _DOCUMENTS} does not hold the documents of {self.docids}; "
                "restore it or index again"
            )
        return documents

    def read_sample(self) -> list[Document]:
        """The documents on which indexing accuracy is measured."""
        return read_corpus(self.path / _SAMPLE).documents

    def write_split(self, name: str, split: Split) -> None:
        queries, qrels = self.split_files(name)
        write_records(queries, split.queries)
        grades = split.grades.items()
        write_judgements(qrels, (Judgement(q, *pair) for q, row in grades for pair in row.items()))

    def split_files(self, name: str) -> tuple[Path, Path]:
        """A split's queries and judgements."""
        return self.path / f"{name}-queries.jsonl", self.path / f"{name}-qrels.tsv"

    def read_split(self, name: str, document_ids: Container[str]) -> Split:
        queries, qrels = self.split_files(name)
        return Split.join(read_queries(queries), read_judgements(qrels), document_ids)

    def write_generated(self, generated: Generated) -> None:
        (self.path / _GENERATED).write_text(as_json_lines(generated), encoding="utf-8")

    def read_generated(self) -> Generated:
        return read_generated(self.path / _GENERATED)

    def write_docids(self, table: DocidTable) -> None:
        write_docid_table(table, self.docids)

    def read_docids(self, fingerprint: str) -> DocidTable:
        table = read_stored_table(self.docids)
        if table.fingerprint != fingerprint:
            raise DsiError(
                f"{self.docids} is not the table that this index was made with; "
                "restore it, or index again with --docids and --overwrite"
            )
        return table

    def write_tokenizer(self, tokenizer: Tokenizer) -> None:
        shutil.copyfile(tokenizer.path, self.path / _TOKENIZER)

    def read_tokenizer(self) -> Tokenizer:
        return Tokenizer(self.path / _TOKENIZER)

    def write_gin(self, text: str) -> None:
        (self.path / _GIN).write_text(text, encoding="utf-8")

    def write_weights(self, params: Params, docid_fingerprint: str) -> None:
        flat = traverse_util.flatten_dict(jax.device_get(params), sep="/")
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in flat.items()}
        path = self.path / WEIGHTS
        safetensors.numpy.save_file(tensors, path, {"docid_fingerprint": docid_fingerprint})
        shutil.copymode(self.docids, path)  # The library leaves it private to its owner.

    def read_weights(self, docid_fingerprint: str) -> Params:
        path = self.path / WEIGHTS
        try:
            with safetensors.safe_open(path, "numpy") as file:
                if (file.metadata() or {}).get("docid_fingerprint") != docid_fingerprint:
                    raise DsiError(f"{path} was trained on other docids; restore it or index again")
                names = file.keys()
                flat = {name: jax.device_put(file.get_tensor(name)) for name in names}
        except (OSError, safetensors.SafetensorError) as error:
            raise DsiError(f"{path} is unreadable ({error}); restore it or index again") from error
        return traverse_util.unflatten_dict(flat, sep="/")
