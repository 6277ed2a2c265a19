"""Takes out of an index what was made from a removed or replaced document's text."""

import dataclasses
import re
from collections.abc import Sequence

from dsi_t5x import console
from dsi_t5x.docids.schemes import OF_WORDS, SCHEMES
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.words import telling_words, words
from dsi_t5x.indexing.contents import Contents
from dsi_t5x.records import Document

_POSITION = re.compile(r"#t?\d+|\d{1,3}|\.\.\.")
"""A docid token that says where a document stands, and nothing of its text."""


def without_queries_of(gone: Sequence[Document], before: Contents, after: Contents) -> Contents:
    """A query goes with its last document, or if it holds a word that has left the corpus with one.

    So redacting a word removes the queries that spell it, and mending a typo removes none.
    """
    if not gone:
        return after
    ids, language = {document.id for document in gone}, after.settings.sets.language
    asked = {
        query.text: telling_words(query.text, language)
        for split in after.data.splits.values()
        for query, _ in split.pairs(ids)
    }
    vanished = {word for document in gone for word in words(document.content, language)}
    vanished &= set().union(*asked.values())
    for document in after.documents:
        if not vanished:
            break
        vanished.difference_update(words(document.content, language))
    texts = {text for text, own in asked.items() if own & vanished}

    data = after.data.without(ids - after.by_id.keys(), ids, texts)
    # Queries that came with the new text were not made from the old.
    brought = {name: after.data.generated.get(name, []) for name in ids & after.by_id.keys()}
    brought = {n: own[len(before.data.generated.get(n, ())) :] for n, own in brought.items()}
    data = data.with_generated({name: own for name, own in brought.items() if own})
    if lost := len(after.data.train.queries) - len(data.train.queries):
        count = console.counted(lost, "training query", "training queries")
        console.note(f"Removed {count} that asked for text that is gone.")
    return dataclasses.replace(after, data=data)


def without_words_of(gone: Sequence[Document], table: DocidTable, after: Contents) -> DocidTable:
    """Respells the docid tokens that only removed text accounts for.

    Those are the tokens of retired rows alone, and words that a document took from its neighbour.
    """
    if not gone or (after.docids in SCHEMES and after.docids not in OF_WORDS):
        return table
    text = " ".join(document.content for document in gone).casefold()
    kept = {token for token in table.vocabulary if not token or _POSITION.fullmatch(token)}
    from_gone = set(re.findall(r"[^\W_]+|\S+", text)) | set(text.split())
    for row in table.live:
        own = after.by_id[table.ids[row]]
        for token in set(table.docid(row).split()) - kept:
            if token.casefold() not in from_gone or token.casefold() in own.content.casefold():
                kept.add(token)
    return table.without_tokens(set(table.vocabulary) - kept)
