"""A folder that a tool writes, which appears whole or not at all."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from dsi_t5x.errors import DsiError


@contextlib.contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """Yields an empty folder, which becomes `out` when the block ends."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise DsiError(f"{out} exists; choose a new folder")
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        (staged := Path(scratch, "staged")).mkdir()
        yield staged
        staged.rename(out)
