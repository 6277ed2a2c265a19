"""Before training: names the texts that the model will not be able to learn."""

import collections
from collections.abc import Iterable, Sequence

from dsi_t5x import console
from dsi_t5x.docids.words import STOP_WORDS
from dsi_t5x.models.base import Model
from dsi_t5x.models.corpus import TokenizedCorpus
from dsi_t5x.records import Document, Query
from dsi_t5x.store.build_folder import fixed_sample

_ENGLISH_ENCODERS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "ibm-granite/granite-embedding-30m-english",
)
_MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_WORDS_TO_JUDGE_BY = 200
_MOST_UNREAD = 0.05
_LEAST_STOP_WORDS = 0.1
"""English prose is about a third stop words, and other languages share a few of them."""


def inspect_texts(corpus: TokenizedCorpus, queries: Sequence[Query], model: Model) -> None:
    """Counts and names empty, unreadable and indistinguishable texts. All are still indexed."""
    documents, settings = corpus.documents, model.settings
    empty = [document.id for document in documents if not document.content]
    _report(empty, "document is", "documents are", "empty")

    unreadable = "mostly unknown to the tokenizer (choose a model for that script)"
    unread = _unreadable(documents, corpus.unknown_shares)
    _report(unread, "document is", "documents are", unreadable)
    encoded = model.tokenizer.encode_with_unknown_shares(query.text for query in queries)
    _report(_unreadable(queries, (s for _, s in encoded)), "query is", "queries are", unreadable)

    is_unread = len(unread) > _MOST_UNREAD * len(documents)
    if settings.pretrained.weights in _ENGLISH_ENCODERS and (is_unread or _is_foreign(documents)):
        console.note(
            "The encoder knows English alone, and some of this text looks like another language. "
            f"For that, use --model {_MULTILINGUAL_ENCODER}"
        )
    if settings.tasks.representation == "direct" and not model.warm_starts:
        length = settings.tasks.document_length
        openings = [ids[:length].tobytes() for ids in corpus.tokens]
        counts = collections.Counter(openings)
        twins = [d.id for d, o in zip(documents, openings, strict=True) if o and counts[o] > 1]
        problem = f"alike in the {length} tokens that are indexed (raise Tasks.document_length)"
        _report(twins, "document is", "documents are", problem)


def _is_foreign(documents: Sequence[Document]) -> bool:
    words = [word for d in fixed_sample(documents) for word in d.content.lower().split()]
    stop_words = sum(word in STOP_WORDS for word in words)
    return len(words) >= _WORDS_TO_JUDGE_BY and stop_words < _LEAST_STOP_WORDS * len(words)


def _unreadable(texts: Sequence[Document | Query], shares: Iterable[float]) -> list[str]:
    return [text.id for text, share in zip(texts, shares, strict=True) if share > 0.5]


def _report(names: Sequence[str], singular: str, plural: str, problem: str) -> None:
    if names:
        count = console.counted(len(names), singular, plural)
        console.note(f"{count} {problem}: {console.first_few(names)}")
