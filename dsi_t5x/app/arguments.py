"""The keyword arguments that the methods of `Index` share, which are the commands' options too."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

PerKind = str | Mapping[str, str] | None
"""A value for a command's main input, or values by the kind of input, such as `queries`."""
Globs = str | Sequence[str]
_Path = str | os.PathLike[str]


class FileArguments(TypedDict, total=False):
    columns: Mapping[str, str] | None
    """Which column plays a role where that is unclear, such as `{"text": "body"}`."""
    format: PerKind
    """The main input's format, or each input's, such as `{"queries": "lines"}`."""
    encoding: PerKind
    """Likewise, if it is not UTF-8."""


class FolderArguments(FileArguments, total=False):
    include: Globs
    """Of a folder, only the files that match one of these globs are read."""
    exclude: Globs
    word_comments: bool
    """Read the comments of Word files too, with their authors."""


class JudgedArguments(FileArguments, total=False):
    queries: _Path | Iterable[Any] | None
    """The texts of the queries that the judgements name, as a file or in memory."""
    qrels: _Path | Iterable[Any] | None
    """Judgements to train on, or in an evaluation to score on."""
    min_grade: int
    """The lowest grade that counts as relevant. nDCG still counts every grade."""
    accept_mismatch: bool
    """Go on though many queries and judgements fail to join."""


class LengthArguments(TypedDict, total=False):
    minutes: float | None
    """How long the whole call may take."""
    steps: int | None
    """How many steps to train for, in place of `minutes`. With 0, nothing is trained."""


class TrainingArguments(JudgedArguments, LengthArguments, total=False):
    dev_qrels: _Path | Iterable[Any] | None
    """Judgements to watch progress with."""
    generated_queries: _Path | None
    """Your own generated queries, as a file or a folder of shards."""
    teacher_scores: _Path | None
    """A teacher's scores for the training queries, likewise."""
    seed: int | None
    """Decides the docids, the order of examples and dropout."""
    gin: str | Sequence[str]
    """Gin bindings, such as `"Tasks.query_length=48"`."""
    overwrite: bool
    """Replace the index in `out`."""


class BuildArguments(TrainingArguments, FolderArguments, total=False):
    recipe: str | None
    """A file in `gin/recipes`, such as `paper`."""
    model: _Path | None
    """The recipe's T5 or encoder, on the hub or in a folder, or a file in `gin/models`."""
    docids: _Path | None
    """A scheme from docs/docids.md, the path of a docid table, or `FILE.py:FUNCTION`."""
    embeddings: _Path | np.ndarray | None
    """Vectors to cluster, one row for each document, as an array or a `.npy` file."""
    items: _Path | Iterable[Any] | None
    """Where the source is a file of histories, the items' texts, in any form of a corpus."""
    prepare_only: bool
    """Stop before training."""


class AddArguments(FolderArguments, JudgedArguments, LengthArguments, total=False):
    generated_queries: _Path | None
    docids: _Path | None
    """A table of the new documents' docids."""
    gin: str | Sequence[str]
    """Bindings of how to train, such as `"Training.replay=0.8"`. The index keeps them."""
    overwrite: bool
    dry_run: bool


class SyncArguments(FolderArguments, LengthArguments, total=False):
    dry_run: bool
    force: bool
    """Go on though the source, or a folder in it, looks as if it were not mounted."""
    reset: bool
    """Forget the options that the source was read with, and what `add` and `remove` did."""
