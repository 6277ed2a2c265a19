"""Apache Beam for the offline jobs: on this machine, unless the options name another runner."""

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

from dsi_t5x.errors import DsiError

# Beam's default runner first tries to download a binary.
_LOCAL = "--runner=FnApiRunner"


def require_beam() -> None:
    if importlib.util.find_spec("apache_beam") is None:
        raise DsiError("this needs Apache Beam; run: pip install -c constraints.txt '.[t5x]'")


def pipeline(options: Sequence[str]) -> Any:
    """A pipeline that runs when its `with` block ends."""
    require_beam()
    import apache_beam as beam

    return beam.Pipeline(argv=[_LOCAL, *options])


def for_each(pipeline: Any, items: Sequence[str], work: Callable[[str], None]) -> None:
    """Shares `items` out among the workers."""
    import apache_beam as beam

    _ = pipeline | beam.Create(items, reshuffle=True) | beam.Map(work)
