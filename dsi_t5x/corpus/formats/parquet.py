"""Parquet, through PyArrow."""

from collections.abc import Iterator
from pathlib import Path

from dsi_t5x.corpus import files
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Row

_ROWS_AT_ONCE = 16


def read_parquet(path: Path) -> Iterator[Row]:
    import pyarrow.parquet

    number = size = 0
    with files.open_bytes(path) as file:
        try:
            table = pyarrow.parquet.ParquetFile(file)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            files.require_unpacked_size(path, sum(group.total_byte_size for group in groups))
            for batch in table.iter_batches(_ROWS_AT_ONCE):
                # A value that many rows share is stored once, so the stated size is too low.
                files.require_unpacked_size(path, size := size + batch.nbytes)
                for row in batch.to_pylist():
                    yield f"{path}, row {(number := number + 1)}", row
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            cause = str(error).partition("\n")[0]
            raise DsiError(
                f"{path} is not a whole Parquet file ({cause}); save it again"
            ) from error
