"""What a model reads of a query or a document, under both runners and in search."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

from dsi_t5x import console
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.nn.batching import Tokens
from dsi_t5x.nn.rows import Lists, Rows
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.records import Query
from dsi_t5x.settings import Settings
from dsi_t5x.store.splits import plain


class Input(NamedTuple):
    tokens: list[int]
    """The prompt, the text and the end."""
    features: Mapping[str, Sequence[int]] = {}
    is_cut: bool = False


@dataclasses.dataclass(frozen=True)
class Reader:
    """Reads the first tokens of a text. A model that needs more of it has a subclass."""

    settings: Settings
    tokenizer: Tokenizer
    table: Callable[[], DocidTable] | None = None

    features: ClassVar[Mapping[str, int]] = {}
    """What an input has beside its tokens, each with its width in training."""
    measure: ClassVar[str] = "hits@1"
    """The score on `dev` by which the best checkpoint is chosen."""

    def limit(self, training: bool = False) -> int:
        """Returns how many tokens of a query are read."""
        return self.settings.tasks.query_length

    def tokenize(self, texts: Iterable[str]) -> Iterator[list[int]]:
        """Returns all of each query's tokens, as the cache holds them."""
        return self.tokenizer.encode(texts)

    def cut(self, queries: Lists, limit: int) -> Rows:
        """Returns the part of each query that the encoder reads."""
        return queries.rows(limit)

    def query_features(self, text: str) -> Mapping[str, Sequence[int]]:
        return {}

    def token_features(self, tokens: Sequence[int]) -> Mapping[str, Sequence[int]]:
        """Returns the features of an input that is no query, such as a chunk, from its tokens."""
        return {}

    def queries(self, texts: Sequence[str], training: bool = False) -> list[Input]:
        limit, whole = self.limit(training), Lists.of(self.tokenize(texts))
        rows = self.cut(whole, min(limit, whole.lengths.max(initial=0))).tolist()
        kept = (row[:length] for row, length in zip(rows, whole.lengths, strict=True))
        framed, inputs = self.tokenizer.frame(self.settings.tasks.query_prompt, kept, limit), []
        for text, tokens, length in zip(texts, framed, whole.lengths.tolist(), strict=True):
            features = self.query_features(text)
            is_wide = training and any(len(v) > self.features[n] for n, v in features.items())
            inputs.append(Input(tokens, features, length > limit or is_wide))
        return inputs

    def documents(self, texts: Iterable[Tokens]) -> list[Input]:
        tasks = self.settings.tasks
        framed = self.tokenizer.frame(tasks.document_prompt, texts, tasks.document_length)
        return [Input(tokens, self.token_features(tokens)) for tokens in framed]

    def framed_length(self, length: int) -> int:
        """Returns the length of a query of so many tokens, with its prompt and its end."""
        return len(self.tokenizer.encode_prompt(self.settings.tasks.query_prompt)) + length + 1

    def identities(self, query: Query) -> set[object]:
        """Two queries that share one of these count as the same query."""
        return {("id", query.id), plain(query.text)}

    def cut_notice(self, training: bool = False) -> str:
        """Returns what becomes of a query that is too long."""
        return f"the model reads only the first {self.limit(training)} tokens (Tasks.query_length)"

    def count_cut(self, texts: Sequence[str], training: bool = False) -> int:
        """Returns how many of these queries are cut. It says so if any are."""
        if count := sum(query.is_cut for query in self.queries(texts, training)):
            kind, notice = "training queries" if training else "queries", self.cut_notice(training)
            console.note(f"{count:,} of {len(texts):,} {kind} are cut: {notice}.")
        return count


READERS: dict[str, type[Reader]] = {"texts": Reader}
"""The values of `Tasks.queries`. A method adds its own."""


def feature_lists(
    features: Sequence[Mapping[str, Sequence[int]]], names: Iterable[str]
) -> dict[str, Lists]:
    """Returns some inputs' features as columns. An input that lacks one has an empty list."""
    return {name: Lists.of(example.get(name, ()) for example in features) for name in names}
