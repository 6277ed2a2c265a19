"""Reads a text's words beside its tokens, for a model whose docids are sets of words."""

import bisect
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from dsi_t5x.docids import passages
from dsi_t5x.methods.word_sets.word_choice import PassageWords
from dsi_t5x.methods.word_sets.words import Sets, words
from dsi_t5x.models.base import Model
from dsi_t5x.models.passages import Pairs, TokenizedCorpus
from dsi_t5x.models.reader import Reader
from dsi_t5x.sections import Scope, Scopes

_WORDS = 64
_T5_POSITIONS = 512
"""A T5 has no limit of its own, and was pretrained on this many."""
_TITLE_REPEATS = 3


class WordReader(Reader):
    """Adds a query's distinct words, and reads as many tokens in search as the encoder takes."""

    features: ClassVar[Mapping[str, int]] = {"words": _WORDS}

    def limit(self, training: bool = False) -> int:
        bert, trained = self.settings.encoder.bert, super().limit()
        positions = bert.max_position_embeddings if bert else _T5_POSITIONS
        return trained if training else max(trained, positions - self.framed_length(0))

    def query_features(self, text: str) -> Mapping[str, Sequence[int]]:
        return {"words": list(self._first_places(text))}

    def cut_notice(self, training: bool = False) -> str:
        if training:
            return super().cut_notice(training)
        rest = "" if "positions" in self.features else ", though every word is looked up"
        return f"the encoder reads only the first {self.limit()} tokens{rest}"

    def _first_places(self, text: str) -> dict[int, int]:
        """Returns each word, with the character at which it first stands."""
        found: dict[int, int] = {}
        language = self.settings[Sets].language
        for chunk in re.finditer(r"\S+", text):
            for word in words(chunk[0], language):
                found.setdefault(word, chunk.start())
        return found


class PointingReader(WordReader):
    """Adds the token at which each word first stands, and reads the words of documents too."""

    features: ClassVar[Mapping[str, int]] = {"words": _WORDS, "positions": _WORDS}

    def query_features(self, text: str) -> Mapping[str, Sequence[int]]:
        return self._located(text, self.tokenizer.token_starts(text))

    def token_features(self, tokens: Sequence[int]) -> Mapping[str, Sequence[int]]:
        """A chunk may begin within a word, so its text would be tokenised in another way."""
        first = len(self.tokenizer.encode_prompt(self.settings.tasks.document_prompt))
        pieces = self.tokenizer.pieces(filter(None, tokens[first:]))
        starts = list(itertools.accumulate(map(len, pieces[:-1]), initial=0))
        return {
            name: values[:_WORDS] for name, values in self._located("".join(pieces), starts).items()
        }

    def _located(self, text: str, token_starts: Sequence[int]) -> dict[str, list[int]]:
        places = self._first_places(text)
        positions = [max(0, bisect.bisect(token_starts, at) - 1) for at in places.values()]
        return {"words": list(places), "positions": positions}


def passage_words(model: Model, corpus: TokenizedCorpus, pairs: Pairs) -> Iterator[PassageWords]:
    """Yields the words of each passage's sentences, of its title and of its queries."""
    language, queries = model.settings[Sets].language, corpus.queries(pairs, model.tokenizer)
    for place, document in enumerate(corpus.documents):
        sentences = [words(sentence, language) for sentence in passages.sentences(document.text)]
        asked = words(" ".join(queries.get(place, ())), language)
        yield PassageWords(sentences, words(document.heading, language) * _TITLE_REPEATS, asked)


def rate_scopes() -> Scopes:
    """Queries that are trained on give their words to the sets, so their rates act there too."""
    return dict.fromkeys(("Tasks.retrieval_rate", "Tasks.generated_rate"), Scope.DATA | Scope.RUN)
