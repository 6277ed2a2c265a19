"""Removes documents by cutting their leaves from the trie, which needs no training."""

from collections.abc import Collection

from dsi_t5x import console
from dsi_t5x.errors import DsiError
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.updating.revision import revise


def remove(old: Prepared, ids: Collection[str]) -> None:
    if unknown := [name for name in ids if name not in old.table.rows]:
        raise DsiError(
            f"{old.location} has no document {console.first_few(unknown)}, so nothing was removed; "
            "give ids as dsi search prints them"
        )
    table = old.table.without(set(ids))
    if not table.rows:
        raise DsiError(f"that would leave {old.location} empty; delete the folder instead")
    if ids:
        documents = [d for d in old.files.read_documents(old.table) if d.id in table.rows]
        revise(old, table, documents, lambda *_: old.read_weights(), old.manifest.text_root)
