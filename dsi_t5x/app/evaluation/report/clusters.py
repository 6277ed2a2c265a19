"""The top of the docid tree, with the words that set each cluster apart."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from dsi_t5x.app.store.build_folder import fixed_sample
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.records import Document

SAMPLE = 20_000
_CHARACTERS, _WORDS, _LEVELS = 2_000, 6, 3
_CLUSTERS, _DOCUMENTS = 1_500, 24
"""The most clusters on the page, and documents in each, however large the corpus."""


class Cluster(NamedTuple):
    docid: str
    size: int
    words: list[str]
    clusters: list["Cluster"]
    documents: list[tuple[str, Document]]
    """Some of those that are not in `clusters`, with their docids."""

    @property
    def unlisted(self) -> int:
        return self.size - sum(cluster.size for cluster in self.clusters) - len(self.documents)


def docid_tree(documents: Sequence[Document], table: DocidTable) -> Cluster:
    """A telling word is one whose mean TF-IDF in a cluster most exceeds that in its parent."""
    docids = {d.id: table.docid(table.rows[d.id]).split() for d in documents}
    sample = fixed_sample(documents, SAMPLE)
    position = {document.id: i for i, document in enumerate(sample)}
    vectorizer = TfidfVectorizer(
        stop_words="english", token_pattern=r"\b[^\W\d_]{2,}\b", sublinear_tf=True
    )
    # The last text keeps the vocabulary from being empty.
    weights = vectorizer.fit_transform([*(d.content[:_CHARACTERS] for d in sample), "word"])
    words = vectorizer.get_feature_names_out()

    def describe(members: Sequence[Document], level: int, parent: np.ndarray, room: int) -> Cluster:
        rows = [position[d.id] for d in members if d.id in position]
        mean = np.asarray(weights[rows].sum(axis=0))[0] / max(1, len(rows))
        (telling,) = np.nonzero(mean > parent)
        telling = telling[np.argsort((parent - mean)[telling], kind="stable")[:_WORDS]]

        groups = collections.defaultdict(list)
        for document in members:
            if len(docid := docids[document.id]) > level + 1 and level < _LEVELS:
                groups[docid[level]].append(document)
        shown = sorted(groups.values(), key=len, reverse=True)[:room]
        spare = (room - len(shown)) // max(1, len(shown))
        listed = {document.id for group in shown for document in group}
        others = [(" ".join(docids[d.id]), d) for d in members if d.id not in listed]
        return Cluster(
            docid=" ".join(docids[members[0].id][:level]),
            size=len(members),
            words=words[telling].tolist(),
            clusters=[describe(group, level + 1, mean, spare) for group in shown],
            documents=others[:_DOCUMENTS],
        )

    return describe(documents, 0, np.zeros(len(words)), _CLUSTERS)
