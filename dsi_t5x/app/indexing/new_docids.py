"""The docids of added documents: the user's, or those of the index's own scheme."""

import collections
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dsi_t5x import console, own_code
from dsi_t5x.app.corpus.docid_files import read_docid_table
from dsi_t5x.app.corpus.reader import PathLike
from dsi_t5x.app.corpus.sources import Known
from dsi_t5x.app.indexing.contents import Contents
from dsi_t5x.app.indexing.digests import digest
from dsi_t5x.app.indexing.docid_choice import in_own_tokens
from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store.build_folder import fixed_sample
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.docids import schemes
from dsi_t5x.docids.schemes import OF_WORDS, QUANTISERS, Coded, Docids, SchemeInputs
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import END
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.tiger import reads_histories
from dsi_t5x.models.choice import model_class
from dsi_t5x.models.passages import Embeddings, TokenizedCorpus
from dsi_t5x.nn import hub
from dsi_t5x.nn.embedder import embed_with
from dsi_t5x.records import Document

_MEMBERS = 16
"""The documents of each cluster that are embedded again, to find its centre."""


def read_wanted(
    path: PathLike | None, old: StoredIndex, before: Contents, after: Contents
) -> DocidTable | None:
    """The user's table. It may list the index's other documents too, whose rows are passed over."""
    new = {document.id: "the new documents" for document in after.missing_from(before.by_id)}
    if path is not None and model_class(after.settings).docid_kind:
        raise DsiError(f"{after.recipe} makes its own docids; leave out --docids")
    if path is None or not new:
        return None
    table = read_docid_table(Path(path), new, after.settings, others=after.by_id.keys() - new)
    table = in_own_tokens(table, old.tokenizer) if after.settings.docids.as_text else table
    wanted = [table.docid(row) for row in range(len(table.ids))]
    grown = old.table.extended(table.ids, map(str.split, wanted))
    for row, docid in enumerate(wanted, len(old.table.ids)):
        if grown.docid(row) != docid and not reads_histories(after.settings):
            raise DsiError(
                f"{path}: the docid {docid!r} of {grown.ids[row]!r} equals, begins or continues "
                "one that the index has used; give another"
            )
    return table


def new_docids(old: StoredIndex, retriever: Retriever, kept: Known, new: TokenizedCorpus) -> Docids:
    """Where the scheme can give none, a document joins the cluster that the model finds for it."""
    kind, table, documents = old.manifest.docids, old.table, new.documents
    if old.manifest.settings.docids.as_text:
        raise DsiError("the index has its docids from another model; give the new ones as --docids")
    if kind in ("naive", "atomic"):
        return schemes.unused_numbers(kind, table, len(documents), old.manifest.seed)
    # A manifest may be a stranger's, and must not choose a folder for us to read.
    is_safe = hub.is_hub_name(encoder := old.manifest.settings.clustering.encoder)
    if own_code.is_loaded(kind) and is_safe and (docids := _by_own_code(old, kept, documents)):
        return docids
    if kind not in schemes.SCHEMES and _is_of_words(table, kept):
        console.note("The index's docids are its documents' words, so new ones get keywords.")
        kind = "keywords"
    if kind in OF_WORDS:
        whole = [*kept.values(), *documents]
        docids = OF_WORDS[kind](SchemeInputs(count=len(whole), documents=lambda: whole))
        return _apart(docids[len(kept) :], table)
    if is_safe and old.manifest.inputs.get("docids") == digest(kind):  # It had no --embeddings.
        if kind in QUANTISERS and table.codebook is not None and table.codebook[END].any():
            vectors = _embedded(encoder, documents)
            return _apart(schemes.codes_of(vectors, table.vocabulary, table.codebook), table)
        if kind == "semantic" and table.depth > 1 and kept:
            return _in_nearest_cluster(table, kept, documents, encoder)
    if not old.manifest.settings.tasks.trains_on("indexing"):
        raise DsiError("the index cannot place a document by its text; give --docids FILE")
    nearest = retriever.constrained().rank(retriever.model.reader.documents(new.tokens), 1)
    return [table.docid(best.row).split() for (best,) in nearest]


def _embedded(encoder: str, documents: Sequence[Document]) -> Embeddings:
    return embed_with(encoder, [document.content for document in documents], whole=False)


def _in_nearest_cluster(
    table: DocidTable, kept: Known, new: Sequence[Document], encoder: str
) -> Docids:
    """Each wants a member's docid, and so gets its cluster's next number."""
    clusters = collections.defaultdict(list)
    for name, document in kept.items():
        clusters[table.docid(table.rows[name]).rpartition(" ")[0]].append(document)
    members = [fixed_sample(own, _MEMBERS) for own in clusters.values()]
    vectors = _embedded(encoder, [*itertools.chain(*members), *new])
    *parts, added = np.split(vectors, np.cumsum([len(own) for own in members]))
    centres = np.stack([part.mean(axis=0) for part in parts])
    nearest = np.argmax(added @ centres.T - np.square(centres).sum(axis=1) / 2, axis=1)
    return [table.docid(table.rows[members[cluster][0].id]).split() for cluster in nearest]


def _by_own_code(old: StoredIndex, kept: Known, new: Sequence[Document]) -> Docids:
    """The scheme's docids for the whole corpus count only if the old documents keep theirs."""
    documents, settings, table = [*kept.values(), *new], old.manifest.settings, old.table
    made = own_code.find(old.manifest.docids)(
        SchemeInputs(
            count=len(documents),
            documents=lambda: documents,
            embeddings=lambda: _embedded(settings.clustering.encoder, documents),
            clustering=settings.clustering,
            codes=settings.codes,
            seed=old.manifest.seed,
        )
    )
    docids = [list(map(str, own)) for own in (made.docids if isinstance(made, Coded) else made)]
    is_same = docids[: len(kept)] == [table.docid(table.rows[name]).split() for name in kept]
    return docids[len(kept) :] if is_same else []


def _is_of_words(table: DocidTable, kept: Known) -> bool:
    """Whether most of the docids' tokens are words of their own documents."""
    found = [
        token.isalpha() and token in words
        for document in fixed_sample(list(kept.values()))
        for words in [set(re.findall(r"\w+", document.content.casefold()))]
        for token in table.docid(table.rows[document.id]).casefold().split()
    ]
    return 2 * sum(found) > len(found)


def _apart(docids: Docids, table: DocidTable) -> Docids:
    """A token at which another docid ends gets the new row's number: `tea#12`."""
    taken = {tuple(table.docid(row).split()) for row in range(len(table.ids))}
    return [
        [
            f"{token}#{row}" if tuple(docid[: n + 1]) in taken else token
            for n, token in enumerate(docid)
        ]
        for row, docid in enumerate(docids, len(table.ids))
    ]
