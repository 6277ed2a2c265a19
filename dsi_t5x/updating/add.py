"""Adds documents: each gets a docid beside its nearest neighbour's, and the weights learn it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from flax import traverse_util
from jaxtyping import Float

from dsi_t5x import networks
from dsi_t5x.building.inspection import inspect_texts
from dsi_t5x.corpus.columns import Columns
from dsi_t5x.corpus.generated import Generated, read_generated_for
from dsi_t5x.corpus.reader import PathLike, Source, is_path
from dsi_t5x.corpus.records import Changes, Document
from dsi_t5x.corpus.sources import Corpus, read_corpus
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie, node_paths
from dsi_t5x.model.embedder import Embedder
from dsi_t5x.model.t5 import Params
from dsi_t5x.store import start
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.training.budget import Length
from dsi_t5x.updating.revision import revise
from dsi_t5x.warm_start.weights import WarmStart


class _Placed(NamedTuple):
    neighbours: list[int]
    """For each new document, the row of the old one that it is most like."""
    embeddings: Float[np.ndarray, "new dim"] | None = None


def add(
    old: Prepared,
    source: Source,
    columns: Columns | None,
    generated_queries: PathLike | None,
    length: Length,
) -> Changes:
    settings, stored = old.manifest.settings, old.files.read_documents(old.table)
    corpus, known = (
        read_addition(old, source, columns),
        {document.id: document for document in stored},
    )
    given = generated_queries and read_generated_for(Path(generated_queries), corpus.places)
    new = [d for d in corpus.documents if known.get(d.id) != d]
    changes = Changes(
        added=[d.id for d in new if d.id not in known],
        replaced=[d.id for d in new if d.id in known],
        unchanged=[d.id for d in corpus.documents if known.get(d.id) == d],
    )
    if not new:
        return changes

    inspect_texts(new, (), old.tokenizer, settings)
    params = old.read_weights()
    placed = (_by_embedding if settings.fast.enabled else _by_search)(old, params, new)
    replaced = set(changes.replaced)
    table = old.table.without(replaced).with_siblings([d.id for d in new], placed.neighbours)
    documents = [*(d for d in stored if d.id not in replaced), *new]

    def weights(prepared: Prepared, generated: Generated) -> Params:
        generated |= given or {}
        if placed.embeddings is None:
            grown = _with_docid_rows(old, params, table)
        else:
            warm_start = WarmStart(
                documents, table, old.tokenizer, settings.fast, old.manifest.seed
            )
            grown = warm_start.extend(params, placed.embeddings)
            if length.steps is None and length.minutes is None:
                return grown
        from dsi_t5x.updating.replay import train_with_replay  # It imports TensorFlow.

        return train_with_replay(prepared, grown, documents, new, generated, length)

    revise(old, table, documents, weights, corpus.text_root)
    return changes


def read_addition(old: Prepared, source: Source, columns: Columns | None = None) -> Corpus:
    """Reads the source so that no id made from a path or a position is another source's."""
    numbers = [int(name) for name in old.table.rows if name.isdecimal() and len(name) < 19]
    first_number = max(len(old.table.ids), max(numbers, default=0) + 1)
    corpus = read_corpus(source, columns, old.manifest.text_root, first_number)
    if corpus.text_root != old.manifest.text_root and is_path(source):
        # The index's first text files. Their folder's name sets them apart from the other ids.
        return read_corpus(source, columns, str(Path(str(corpus.text_root)).parent))
    return corpus


def _by_embedding(old: Prepared, params: Params, new: Sequence[Document]) -> _Placed:
    embedder = Embedder.of(old.manifest.settings, params["encoder"], old.tokenizer)
    embeddings = embedder.embed([document.content for document in new], whole=True)
    rows = list(old.table.rows.values())
    leaves = np.asarray(params["node_rows"]["embedding"])[
        node_paths(old.table.tokens)[rows].max(axis=1)
    ]
    return _Placed([rows[np.argmax(leaves @ vector)] for vector in embeddings], embeddings)


def _by_search(old: Prepared, params: Params, new: Sequence[Document]) -> _Placed:
    """A T5 places a document where it already looks for that text."""
    retriever = old.retriever(params).constrained()
    tasks, texts = retriever.tasks, (document.content for document in new)
    inputs = old.tokenizer.encode_inputs(tasks.document_prompt, texts, tasks.document_length)
    return _Placed([best.row for (best,) in retriever.rank(inputs, 1)])


def _with_docid_rows(old: Prepared, params: Params, table: DocidTable) -> Params:
    """A T5's weights, with a row for each docid token that is new."""
    tensors = {
        name: np.asarray(tensor)[: len(old.table.vocabulary) if name.startswith("docid_") else None]
        for name, tensor in traverse_util.flatten_dict(params, sep="/").items()
    }
    network = networks.create(old.manifest.settings, Trie.of(table), old.tokenizer)
    return start.from_tensors(
        network, old.location, tensors, table, old.tokenizer, old.manifest.seed
    )
