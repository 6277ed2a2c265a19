"""Before training: names the texts that the model will not be able to learn."""

import collections
from collections.abc import Sequence

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dsi_t5x import console
from dsi_t5x.corpus.records import Document, Query
from dsi_t5x.model.tokenizer import Tokenizer
from dsi_t5x.settings import Settings
from dsi_t5x.store.build_folder import fixed_sample

_ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_WORDS_TO_JUDGE_BY = 200
_LEAST_STOP_WORDS = 0.2
"""English prose is over a third stop words, and other languages share a few of them."""


def inspect_texts(
    documents: Sequence[Document],
    queries: Sequence[Query],
    tokenizer: Tokenizer,
    settings: Settings,
) -> None:
    """Counts and names empty, unreadable and indistinguishable texts. All are still indexed."""
    empty = [document.id for document in documents if not document.content]
    _report(empty, "document is", "documents are", "empty")

    unreadable = "mostly unknown to the tokenizer (choose a model for that script)"
    texts = {document.id: document.content for document in documents}
    unread = _unreadable(texts, tokenizer)
    _report(unread, "document is", "documents are", unreadable)
    questions = {query.id: query.text for query in queries}
    _report(_unreadable(questions, tokenizer), "query is", "queries are", unreadable)

    if settings.pretrained.weights == _ENGLISH_ENCODER and (unread or _is_foreign(documents)):
        console.note(
            "The encoder knows English alone, and some of this text looks like another language. "
            f"For that, use --model {_MULTILINGUAL_ENCODER}"
        )
    if settings.tasks.representation == "direct" and not settings.fast.enabled:
        length = settings.tasks.document_length
        openings = [tuple(ids[:length]) for ids in tokenizer.encode(texts.values())]
        counts = collections.Counter(openings)
        twins = [name for name, ids in zip(texts, openings, strict=True) if ids and counts[ids] > 1]
        problem = f"alike in the {length} tokens that are indexed (raise Tasks.document_length)"
        _report(twins, "document is", "documents are", problem)


def _is_foreign(documents: Sequence[Document]) -> bool:
    words = [word for d in fixed_sample(documents) for word in d.content.lower().split()]
    stop_words = sum(word in ENGLISH_STOP_WORDS for word in words)
    return len(words) >= _WORDS_TO_JUDGE_BY and stop_words < _LEAST_STOP_WORDS * len(words)


def _unreadable(texts: dict[str, str], tokenizer: Tokenizer) -> list[str]:
    shares = tokenizer.unknown_shares(texts.values())
    return [name for name, share in zip(texts, shares, strict=True) if share > 0.5]


def _report(names: Sequence[str], singular: str, plural: str, problem: str) -> None:
    if names:
        count = console.counted(len(names), singular, plural)
        console.note(f"{count} {problem}: {console.first_few(names)}")
