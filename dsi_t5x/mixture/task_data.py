"""The data folder and the model that SeqIO's tasks read. They ask only when they are used."""

import contextlib
import contextvars
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import gin

from dsi_t5x import bindings, console, recipes
from dsi_t5x.errors import DsiError
from dsi_t5x.mixture.run_settings import run_settings
from dsi_t5x.mixture.span_corruption import longest_spans
from dsi_t5x.models.base import NEGATIVES, Model
from dsi_t5x.models.choice import model_for
from dsi_t5x.models.losses import reads_teacher
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn.batching import Tokens
from dsi_t5x.records import Query
from dsi_t5x.settings import Run, Settings
from dsi_t5x.store import remote
from dsi_t5x.store.build_files import CACHE, CORPUS
from dsi_t5x.store.data_folder import DataFolder

_GENERATED_COUNTED = 50_000
"""One generator writes them all, so the first tell whether they are too long."""


@dataclasses.dataclass(frozen=True, eq=False)
class TaskData:
    stored: DataFolder
    model: Model
    cache_dir: str | None = None
    corpus: TokenizedCorpus | None = None
    """The passages to train on, if they are in memory. One that is there twice counts twice."""
    asked: dict[str, list[Query]] = dataclasses.field(default_factory=dict)
    """Queries that the folder does not hold, as splits of their own."""
    given_lengths: Mapping[str, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, stored: DataFolder) -> Self:
        """Returns a folder's data, under its own settings."""
        return cls(stored, model_for(stored.manifest.settings, stored))

    @property
    def settings(self) -> Settings:
        return self.model.settings

    @property
    def first_docid(self) -> int:
        """The id of docid token 0, which follows the text tokens."""
        return self.settings.network.vocab_size

    @functools.cached_property
    def passages(self) -> TokenizedCorpus:
        if self.corpus:
            return self.corpus
        documents = self.stored.files_with(CORPUS).read_documents(self.stored.table)
        return TokenizedCorpus.stored(documents, self.stored.table, self.stored.tokenizer)

    def tokens_of(self, texts: Iterable[str]) -> Iterable[Tokens]:
        """Returns the tokens of passages' texts. Those in memory are not tokenised again."""
        if not self.corpus:
            return self.stored.tokenizer.encode(texts)
        return (self._tokens.get(text, ()) for text in texts)

    @functools.cached_property
    def _tokens(self) -> Mapping[str, Tokens]:
        texts = (document.content for document in self.passages.documents)
        return dict(zip(texts, self.passages.tokens, strict=True))

    def prompt(self, kind: str) -> list[int]:
        """Returns the tokens before a `document`, a `docid` or a `query`."""
        return self.model.tokenizer.encode_prompt(getattr(self.settings.tasks, f"{kind}_prompt"))

    @functools.cached_property
    def lengths(self) -> dict[str, int]:
        needed = feature_lengths(self.model, self.stored.trie.depth)
        return {name: self.given_lengths.get(name, length) for name, length in needed.items()}

    def count_cut(self) -> int:
        """Returns how many of the queries that a run trains on are cut. It says so if any are."""
        tasks = self.settings.tasks
        texts = [query.text for query in self.stored.trained_on(tasks).queries]
        generated = list(itertools.islice(self.stored.generated_for(tasks), _GENERATED_COUNTED))
        count = self.model.reader.count_cut(texts + generated, training=True)
        if count and len(generated) == _GENERATED_COUNTED:
            console.note(f"Of the generated queries, the first {len(generated):,} were counted.")
        return count


def feature_lengths(model: Model, depth: int) -> dict[str, int]:
    """Returns the features that a model trains on, each with a length that cuts no example."""
    tasks, prompt = model.settings.tasks, model.tokenizer.encode_prompt
    text = tasks.document_length
    document, docid = (
        len(prompt(tasks.document_prompt)) + text,
        len(prompt(tasks.docid_prompt)) + depth,
    )
    inputs, targets = {
        "inputs2targets": (document, 0),
        "targets2inputs": (docid, text + 1),
        "bidirectional": (max(document, docid), text + 1),
        "span_corruption": (document + depth, longest_spans(depth + text) + 1),
    }[tasks.indexing_method]
    inputs = max(inputs, document * tasks.trains_on("chunks")) + 1
    lengths = {"inputs": max(inputs, model.reader.framed_length(tasks.query_length))}
    lengths |= {"targets": max(targets, depth), "is_document": 1, **model.reader.features}
    teacher = {"negatives": NEGATIVES * depth, "margins": NEGATIVES}
    return lengths | teacher if reads_teacher(model) else lengths


_current = contextvars.ContextVar[TaskData | None]("data", default=None)


use = _current.set
"""Has the tasks read this data from now on, in this thread."""


@contextlib.contextmanager
def using(data: TaskData) -> Iterator[None]:
    """Within this, the tasks read `data`, whatever gin binds."""
    token = use(data)
    try:
        yield
    finally:
        _current.reset(token)


def current() -> TaskData:
    """Returns the data in use, or else that of gin's `DATA_DIR`."""
    return _current.get() or _from_gin()


def cache_dir_of(data_dir: str, cache_dir: str | None) -> str:
    return cache_dir or remote.join(data_dir, CACHE)


@bindings.cached
def _from_gin() -> TaskData:
    if not gin.get_bindings(Run):
        raise DsiError("the tasks have no data; include gin/runs/defaults.gin, and bind DATA_DIR")
    stored = DataFolder.open((run := recipes.bound(Run)).data_dir)
    model = model_for(run_settings(recipes.bound_values(), stored), stored)
    cache_dir = cache_dir_of(run.data_dir, run.cache_dir) if run.use_cache else None
    return TaskData(stored, model, cache_dir)
