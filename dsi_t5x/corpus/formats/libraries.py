"""Data sets by name, through the optional libraries: `irds:beir/scifact` and `hf:NAME:SPLIT`."""

import contextlib
import importlib
import os
from collections.abc import Iterator
from typing import Any

from dsi_t5x.errors import DsiError
from dsi_t5x.records import Row

IR_DATASETS = "irds:"
HUGGING_FACE = "hf:"


def is_named(source: object, *prefixes: str) -> bool:
    prefixes = prefixes or (IR_DATASETS, HUGGING_FACE)
    return isinstance(source, str | os.PathLike) and os.fspath(source).startswith(prefixes)


def read_named(name: str, kind: str) -> Iterator[Row]:
    """The rows of a data set. Those of ir_datasets have documents, queries and qrels apart."""
    read = _ir_datasets if name.startswith(IR_DATASETS) else _hugging_face
    for number, row in enumerate(read(name, kind), start=1):
        yield f"{name}, row {number}", row


def has_judgements(name: str) -> bool:
    with _library("ir_datasets", "ir-datasets", name) as ir_datasets:
        return ir_datasets.load(name.removeprefix(IR_DATASETS)).has_qrels()


def _ir_datasets(name: str, kind: str) -> Iterator[object]:
    with _library("ir_datasets", "ir-datasets", name) as ir_datasets:
        dataset = ir_datasets.load(name.removeprefix(IR_DATASETS))
        part = "docs" if kind == "documents" else kind
        if not dataset.has(part):
            raise DsiError(f"{name} has no {kind}; choose one of its subsets that does")
        yield from (record._asdict() for record in getattr(dataset, f"{part}_iter")())


def _hugging_face(name: str, kind: str) -> Iterator[object]:
    """`hf:NAME`, `hf:NAME:SPLIT` or `hf:NAME:CONFIG:SPLIT`."""
    path, *rest = name.removeprefix(HUGGING_FACE).split(":")
    with _library("datasets", "datasets", name) as datasets:
        splits = datasets.load_dataset(path, *rest[:-1], streaming=True)
        chosen = rest[-1:] or list(splits)
        if len(chosen) > 1 or chosen[0] not in splits:
            raise DsiError(f"{name}: end the name with one of :{', :'.join(map(str, splits))}")
        yield from splits[chosen[0]]


@contextlib.contextmanager
def _library(module: str, extra: str, name: str) -> Iterator[Any]:
    try:
        library = importlib.import_module(module)
    except ImportError as error:
        raise DsiError(f"{name} needs {module}; run: pip install '.[{extra}]'") from error
    try:
        yield library
    except DsiError:
        raise
    except Exception as error:  # Each data set has a downloader and a parser of its own.
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise DsiError(f"{name} could not be read ({cause}); check the name") from error
