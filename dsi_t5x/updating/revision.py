"""A new build of an index with other documents, which replaces the old one in a single rename."""

import dataclasses
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from dsi_t5x.building.job import digest
from dsi_t5x.corpus.generated import Generated
from dsi_t5x.corpus.records import Document
from dsi_t5x.docids.table import RETIRED, DocidTable
from dsi_t5x.docids.trie import node_paths
from dsi_t5x.errors import DsiError
from dsi_t5x.model.t5 import Params
from dsi_t5x.store import writer
from dsi_t5x.store.build_folder import BENCHMARK, BULKY
from dsi_t5x.store.manifest import read_manifest
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.store.remote import is_remote


def open_for_change(location: str) -> Prepared:
    if is_remote(location):
        raise DsiError(f"{location} is in a bucket; change a local copy, and copy that there")
    prepared = Prepared.open(location)
    if prepared.manifest.training is None:
        raise DsiError(
            f"{location} is prepared but not trained; change the corpus and prepare it again"
        )
    writer.tidy(Path(location))
    return prepared


def revise(
    old: Prepared,
    table: DocidTable,
    documents: Sequence[Document],
    weights: Callable[[Prepared, Generated], Params],
    text_root: str | None,
) -> None:
    """Commits `documents` under `table`.

    `weights` is called with the new build and its generated queries, which it may add to.
    """
    out, contents = Path(old.location), digest(list(documents))
    with writer.new_build(out, {"documents": contents, "docid table": table.fingerprint}) as folder:
        if read_manifest(out) != old.manifest:
            raise DsiError(f"another process has just changed {out}; run the command again")
        unchanged = shutil.ignore_patterns(*BULKY, BENCHMARK, writer.MARKER)
        shutil.copytree(old.files.path, folder.path, ignore=unchanged, dirs_exist_ok=True)
        folder.write_corpus(documents, table)
        generated = {
            name: queries
            for name, queries in old.files.read_generated().items()
            if table.rows.get(name) == old.table.rows[name]
        }
        manifest = dataclasses.replace(
            old.manifest,
            build=folder.path.name,
            docid_fingerprint=table.fingerprint,
            documents=len(documents),
            training_pairs=sum(1 for _ in old.split("train").pairs(table.rows)),
            text_root=text_root,
            inputs=old.manifest.inputs | {"documents": contents},
        )
        params = weights(Prepared(old.location, manifest, folder), generated)
        folder.write_weights(_without_retired_rows(params, table), table.fingerprint)
        folder.write_generated(generated)
        shutil.rmtree(folder.examples, ignore_errors=True)
        pairs = sum(map(len, generated.values()))
        writer.commit(folder, dataclasses.replace(manifest, generated_pairs=pairs))


def _without_retired_rows(params: Params, table: DocidTable) -> Params:
    """Wipes the rows that the fast network keeps for removed documents alone."""
    retired = node_paths(table.tokens)[[name == RETIRED for name in table.ids]].max(axis=1)
    wiped = {}
    for name in params.keys() & {"node_rows", "node_memory"}:
        rows = np.array(params[name]["embedding"])
        rows[retired] = 0
        wiped[name] = {"embedding": rows}
    return params | wiped
