"""Before training: names the texts that the model will not be able to learn."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from operator import eq

from dsi_t5x import console
from dsi_t5x.app.corpus import teacher
from dsi_t5x.app.corpus.training_data import TrainingData
from dsi_t5x.app.indexing.contents import Contents
from dsi_t5x.app.store.build_folder import fixed_sample
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.summary import trained_on
from dsi_t5x.methods.tiger import reads_histories
from dsi_t5x.methods.word_sets.words import STOP_WORDS
from dsi_t5x.models.base import Model
from dsi_t5x.models.losses import reads_teacher, require_callable
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.records import Document, Query

_ENGLISH_ENCODERS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "ibm-granite/granite-embedding-30m-english",
)
_MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_UNREADABLE = "mostly unknown to the tokenizer (choose a model for that script)"
_WORDS_TO_JUDGE_BY = 200
_MOST_UNREAD = 0.05
_LEAST_STOP_WORDS = 0.1
"""English prose is about a third stop words, and other languages share a few of them."""


def require_trainable(model: Model, data: TrainingData) -> None:
    require_callable(model.settings.loss)
    if data.teacher_scores and not reads_teacher(model):
        raise DsiError(
            "this model learns from no teacher; use pag, or paper, qg or keywords with "
            "Ranking.t5_weight above 0"
        )


def inspect_queries(contents: Contents, model: Model) -> None:
    """Counts and names the queries that are unreadable, or both trained on and watched."""
    data, queries = contents.data, contents.data.train.queries
    if not reads_histories(model.settings):
        encoded = model.tokenizer.encode_with_unknown_shares(query.text for query in queries)
        unread = _unreadable(queries, (share for _, share in encoded))
        _report(unread, "query is", "queries are", _UNREADABLE)
    generated = itertools.chain.from_iterable(data.generated.values())
    trained_on(data.dev.queries, queries, generated, model)
    if data.teacher_scores:
        teacher.require_usable(data.teacher_scores, data.train, data.generated, contents.by_id)


def inspect_documents(corpus: TokenizedCorpus, model: Model, most: int | None = None) -> None:
    """Counts and names empty, unreadable and indistinguishable texts. All are still indexed.

    The last two kinds are looked for among the first `most` documents.
    """
    documents, settings = corpus.documents, model.settings
    if reads_histories(settings) and not settings.tasks.trains_on("indexing"):
        return
    empty = [document.id for document in documents if not document.content]
    _report(empty, "document is", "documents are", "empty")

    if most and len(documents) > most:
        console.note(f"Checking the tokens of the first {most:,} documents.")
        documents = (corpus := corpus.take(range(most))).documents
    unread = _unreadable(documents, corpus.unknown_shares)
    _report(unread, "document is", "documents are", _UNREADABLE)
    is_unread = len(unread) > _MOST_UNREAD * len(documents)
    if settings.pretrained.weights in _ENGLISH_ENCODERS and (is_unread or _is_foreign(documents)):
        console.note(
            "The encoder knows English alone, and some of this text looks like another language. "
            f"For that, use --model {_MULTILINGUAL_ENCODER}"
        )
    if settings.tasks.representation == "direct" and not model.settings.pretrained.retrieves:
        twins = [documents[place].id for own in _twins(corpus, model) for place in own]
        length = settings.tasks.document_length
        problem = f"alike in the {length} tokens that are indexed (raise Tasks.document_length)"
        _report(twins, "document is", "documents are", problem)


def told_from_twins(corpus: TokenizedCorpus, model: Model) -> TokenizedCorpus:
    """A document that begins as an older one does is indexed from where the two part.

    Once added, it is shown far more often than the old one, whose place it would otherwise take.
    """
    documents, tokens = list(corpus.documents), list(corpus.tokens)
    corpus = dataclasses.replace(corpus, documents=documents, tokens=tokens)
    pairs = dict[str, str]()
    while twins := [(first, place) for first, *later in _twins(corpus, model) for place in later]:
        for first, place in twins:
            name, text = documents[place].id, documents[place].content
            shared = len(list(itertools.takewhile(bool, map(eq, tokens[first], tokens[place]))))
            start = [*model.tokenizer.token_starts(text)[shared:], len(text)][0]
            documents[place], tokens[place] = Document(name, text[start:]), tokens[place][shared:]
            pairs.setdefault(name, f"{name}, after {documents[first].id}")
    problem = "as an older one does, so only what follows is indexed"
    _report(list(pairs.values()), "document begins", "documents begin", problem)
    return corpus


def _twins(corpus: TokenizedCorpus, model: Model) -> list[list[int]]:
    """The places of different documents whose indexed tokens are the same, in groups."""
    groups, length = collections.defaultdict(list), model.settings.tasks.document_length
    for place, ids in enumerate(corpus.tokens):
        if len(ids) and not corpus.numbers[place]:
            groups[ids[:length].tobytes()].append(place)
    return [places for places in groups.values() if places[1:]]


def _is_foreign(documents: Sequence[Document]) -> bool:
    """Names, numbers and code belong to no language, so only plain lower-case words count."""
    every = " ".join(document.content for document in fixed_sample(documents)).split()
    words = [word for word in every if word.isalpha() and word == word.lower()]
    stop_words = sum(word in STOP_WORDS for word in words)
    return len(words) >= _WORDS_TO_JUDGE_BY and stop_words < _LEAST_STOP_WORDS * len(words)


def _unreadable(texts: Sequence[Document | Query], shares: Iterable[float]) -> list[str]:
    return [text.id for text, share in zip(texts, shares, strict=True) if share > 0.5]


def _report(names: Sequence[str], singular: str, plural: str, problem: str) -> None:
    if names:
        count = console.counted(len(names), singular, plural)
        console.note(f"{count} {problem}: {console.first_few(names)}")
