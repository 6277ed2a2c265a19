"""The Differentiable Search Index in JAX. The names in `__all__` are the public API."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dsi_t5x.errors import DsiError
    from dsi_t5x.index import Index
    from dsi_t5x.records import Changes, Document, Judgement, Query, SyncChanges
    from dsi_t5x.search.hits import Hit, Passage

__all__ = [
    "Changes",
    "Document",
    "DsiError",
    "Hit",
    "Index",
    "Judgement",
    "Passage",
    "Query",
    "SyncChanges",
]


def __getattr__(name: str) -> object:
    """Imports a name when it is first used, so that `dsi --help` does not wait for JAX."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    homes = {"DsiError": "errors", "Hit": "search.hits", "Passage": "search.hits", "Index": "index"}
    return getattr(importlib.import_module(f"{__name__}.{homes.get(name, 'records')}"), name)
