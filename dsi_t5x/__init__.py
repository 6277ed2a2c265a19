"""The Differentiable Search Index in JAX. The names in `__all__` are the public API."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dsi_t5x.app.index import Index
    from dsi_t5x.app.search.hits import Hit, Passage
    from dsi_t5x.errors import DsiError
    from dsi_t5x.records import Changes, Document, Judgement, Query, SyncChanges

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
    hits = "app.search.hits"
    homes = {"DsiError": "errors", "Hit": hits, "Passage": hits, "Index": "app.index"}
    return getattr(importlib.import_module(f"{__name__}.{homes.get(name, 'records')}"), name)
