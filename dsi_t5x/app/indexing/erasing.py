"""Takes out of an index what was made from a removed or replaced document's text."""

import re
from collections.abc import Sequence

from dsi_t5x import console
from dsi_t5x.app.corpus.sources import Known
from dsi_t5x.app.corpus.training_data import TrainingData
from dsi_t5x.docids.table import RETIRED, DocidTable
from dsi_t5x.methods.word_sets.words import telling_words, words
from dsi_t5x.records import Document

_WORD = re.compile(r"[^\W\d_]+|\d{4,}")
"""In a docid, a shorter number says where a document stands, and nothing of its text."""


def without_queries_of(
    gone: Sequence[Document], data: TrainingData, kept: Known, language: str | None
) -> TrainingData:
    """A query goes with its last document, or if it holds a word that has left the corpus with one.

    So redacting a word removes the queries that spell it, and mending a typo removes none.
    """
    ids, read = {document.id for document in gone}, lambda t: {*words(t, language), *words(t, None)}
    asked = {
        query.text: telling_words(query.text, language) | telling_words(query.text, None)
        for split in data.splits.values()
        for query, _ in split.pairs(ids)
    }
    vanished = set().union(*asked.values()) & read(" ".join(d.content for d in gone))
    for document in kept.values():
        vanished -= read(document.content) if vanished else set()
    left = data.without(ids - kept.keys(), ids, {t for t, own in asked.items() if own & vanished})
    if lost := len(data.train.queries) - len(left.train.queries):
        count = console.counted(lost, "training query", "training queries")
        console.note(f"Removed {count} that asked for text that is gone.")
    return left


def without_words_of(gone: Sequence[Document], table: DocidTable, kept: Known) -> DocidTable:
    """Respells the tokens of retired docids, but for those that a document has in its own right.

    A document has no right to a word of the removed text that it only took from a neighbour.
    """
    read = lambda text: set(_WORD.findall(text.casefold()))
    docids = [(name, table.docid(row).split()) for row, name in enumerate(table.ids)]
    retired = {token for name, docid in docids if name == RETIRED for token in docid}
    removed = read(" ".join(document.content for document in gone))
    for name, docid in docids:
        for token in retired.intersection(docid) if name != RETIRED else ():
            if not (taken := read(token) & removed) or taken <= read(kept[name].content):
                retired.remove(token)
    return table.without_tokens(retired)
