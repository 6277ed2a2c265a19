"""The files of one build of an index, and how each is written and read."""

import dataclasses
import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from dsi_t5x.corpus.delimited import write_table
from dsi_t5x.corpus.records import Document, Judgement, Query
from dsi_t5x.corpus.sources import Corpus, read_corpus, read_judgements, read_queries
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.table_file import read_docid_table, write_docid_table
from dsi_t5x.errors import DsiError
from dsi_t5x.model.t5 import Params
from dsi_t5x.model.tokenizer import Tokenizer

_DOCUMENTS = "corpus.jsonl"
_QUERIES = "train-queries.jsonl"
_JUDGEMENTS = "train-qrels.tsv"
_TOKENIZER = "tokenizer.json"
_WEIGHTS = "weights.safetensors"
_GIN = "config.gin"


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

    def write_documents(self, documents: Iterable[Document]) -> None:
        self._write_records(_DOCUMENTS, documents)

    def read_documents(self) -> Corpus:
        return read_corpus(self.path / _DOCUMENTS)

    def write_training_pairs(self, pairs: Sequence[tuple[Query, str]]) -> None:
        """Records each training query with each document that it was trained to find."""
        self._write_records(_QUERIES, dict.fromkeys(query for query, _ in pairs))
        rows = [("query-id", "corpus-id", "score"), *((q.id, name, "1") for q, name in pairs)]
        write_table(self.path / _JUDGEMENTS, rows)

    def read_training_pairs(self) -> tuple[list[Query], list[Judgement]]:
        judgements = read_judgements(self.path / _JUDGEMENTS)
        return read_queries(self.path / _QUERIES) if judgements else [], judgements

    def write_docids(self, table: DocidTable) -> None:
        write_docid_table(table, self.docids)

    def read_docids(self, corpus: Corpus, fingerprint: str) -> DocidTable:
        table = read_docid_table(self.docids, corpus.places)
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
        path = self.path / _WEIGHTS
        safetensors.numpy.save_file(tensors, path, {"docid_fingerprint": docid_fingerprint})
        shutil.copymode(self.docids, path)  # The library leaves it private to its owner.

    def read_weights(self, docid_fingerprint: str) -> Params:
        path = self.path / _WEIGHTS
        try:
            with safetensors.safe_open(path, "numpy") as file:
                if (file.metadata() or {}).get("docid_fingerprint") != docid_fingerprint:
                    raise DsiError(f"{path} was trained on other docids; restore it or index again")
                names = file.keys()
                flat = {name: jax.device_put(file.get_tensor(name)) for name in names}
        except (OSError, safetensors.SafetensorError) as error:
            raise DsiError(f"{path} is unreadable ({error}); restore it or index again") from error
        return traverse_util.unflatten_dict(flat, sep="/")

    def _write_records(self, name: str, records: Iterable[Document | Query]) -> None:
        with (self.path / name).open("w", encoding="utf-8") as file:
            for record in records:
                fields = record._asdict()
                print(
                    json.dumps({"_id": fields.pop("id"), **fields}, ensure_ascii=False), file=file
                )
