"""The Differentiable Search Index in JAX. The names in `__all__` are the public API."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dsi_t5x.corpus.records import Changes, Document, Judgement, Query
    from dsi_t5x.errors import DsiError
    from dsi_t5x.index import Hit, Index

__all__ = ["Changes", "Document", "DsiError", "Hit", "Index", "Judgement", "Query"]

# Imported on first use, so that `dsi --help` does not wait for JAX.
_MODULES = {
    "Changes": "corpus.records",
    "Document": "corpus.records",
    "DsiError": "errors",
    "Hit": "index",
    "Index": "index",
    "Judgement": "corpus.records",
    "Query": "corpus.records",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
