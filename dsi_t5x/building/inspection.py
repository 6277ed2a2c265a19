"""Before training: names the texts that the model will not be able to learn."""

import collections
from collections.abc import Sequence

from dsi_t5x import console
from dsi_t5x.corpus.records import Document, Query
from dsi_t5x.model.tokenizer import Tokenizer
from dsi_t5x.settings import Tasks


def inspect_texts(
    documents: Sequence[Document], queries: Sequence[Query], tokenizer: Tokenizer, tasks: Tasks
) -> None:
    """Counts and names empty, unreadable and indistinguishable texts. All are still indexed."""
    empty = [document.id for document in documents if not document.content]
    _report(empty, "document is", "documents are", "empty")

    unreadable = "mostly unknown to the tokenizer (choose a model for that script)"
    texts = {document.id: document.content for document in documents}
    _report(_unreadable(texts, tokenizer), "document is", "documents are", unreadable)
    questions = {query.id: query.text for query in queries}
    _report(_unreadable(questions, tokenizer), "query is", "queries are", unreadable)

    if tasks.representation == "direct":
        length = tasks.document_length
        openings = [tuple(ids[:length]) for ids in tokenizer.encode(texts.values())]
        counts = collections.Counter(openings)
        twins = [name for name, ids in zip(texts, openings, strict=True) if ids and counts[ids] > 1]
        problem = f"alike in the {length} tokens that are indexed (raise Tasks.document_length)"
        _report(twins, "document is", "documents are", problem)


def _unreadable(texts: dict[str, str], tokenizer: Tokenizer) -> list[str]:
    shares = tokenizer.unknown_shares(texts.values())
    return [name for name, share in zip(texts, shares, strict=True) if share > 0.5]


def _report(names: Sequence[str], singular: str, plural: str, problem: str) -> None:
    if names:
        count = console.counted(len(names), singular, plural)
        console.note(f"{count} {problem}: {console.first_few(names)}")
