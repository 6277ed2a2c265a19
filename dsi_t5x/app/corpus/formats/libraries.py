"""Rows that a library reads: Parquet, and names such as `irds:beir/scifact` or `hf:NAME:SPLIT`."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from dsi_t5x.app.corpus import files
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Row

IR_DATASETS = "irds:"
HUGGING_FACE = "hf:"
_ROWS_AT_ONCE = 16


def is_named(source: object, *prefixes: str) -> bool:
    prefixes = prefixes or (IR_DATASETS, HUGGING_FACE)
    return isinstance(source, str | os.PathLike) and os.fspath(source).startswith(prefixes)


@contextlib.contextmanager
def refusing(name: object, extra: str, remedy: str) -> Iterator[None]:
    """Makes one line of a library's errors. Each has its own, and lets its parser's through."""
    try:
        yield
    except DsiError:
        raise
    except ImportError as error:
        raise DsiError(f"{name} needs {error.name}; run: pip install '.[{extra}]'") from error
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        remedy = "save a copy that has no password" if "password" in cause.lower() else remedy
        raise DsiError(f"{name} could not be read ({cause}); {remedy}") from error


def read_named(name: str, kind: str) -> Iterator[Row]:
    """The rows of a data set. Those of ir_datasets have documents, queries and qrels apart."""
    is_hub = name.startswith(HUGGING_FACE)
    with refusing(name, "datasets" if is_hub else "ir-datasets", "check the name"):
        rows = _hugging_face(name) if is_hub else _ir_datasets(name, kind)
        yield from ((f"{name}, row {number}", row) for number, row in enumerate(rows, start=1))


def has_judgements(name: str) -> bool:
    with refusing(name, "ir-datasets", "check the name"):
        import ir_datasets

        return ir_datasets.load(name.removeprefix(IR_DATASETS)).has_qrels()


def read_parquet(path: Path) -> Iterator[Row]:
    import pyarrow.parquet

    number = size = 0
    with files.open_bytes(path) as file, refusing(path, "", "get the whole Parquet file"):
        table = pyarrow.parquet.ParquetFile(file)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        files.require_unpacked_size(path, sum(group.total_byte_size for group in groups))
        for batch in table.iter_batches(_ROWS_AT_ONCE):
            # A value that many rows share is stored once, so the stated size is too low.
            files.require_unpacked_size(path, size := size + batch.nbytes)
            for row in batch.to_pylist():
                yield f"{path}, row {(number := number + 1)}", row


def _ir_datasets(name: str, kind: str) -> Iterator[object]:
    import ir_datasets

    dataset = ir_datasets.load(name.removeprefix(IR_DATASETS))
    if not dataset.has(part := "docs" if kind == "documents" else kind):
        raise DsiError(f"{name} has no {kind}; choose one of its subsets that does")
    return (record._asdict() for record in getattr(dataset, f"{part}_iter")())


def _hugging_face(name: str) -> Iterator[object]:
    """`hf:NAME`, `hf:NAME:SPLIT` or `hf:NAME:CONFIG:SPLIT`."""
    import datasets

    path, *rest = name.removeprefix(HUGGING_FACE).split(":")
    splits = datasets.load_dataset(path, *rest[:-1], streaming=True)
    chosen = rest[-1:] or list(splits)
    if len(chosen) > 1 or chosen[0] not in splits:
        raise DsiError(f"{name}: end the name with one of :{', :'.join(map(str, splits))}")
    return iter(splits[chosen[0]])
