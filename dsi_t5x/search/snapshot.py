"""One build of an index, open for search. It outlasts any later change to the folder."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dsi_t5x import console, limits
from dsi_t5x.corpus.fields import to_query
from dsi_t5x.docids.trie import NONE, Trie
from dsi_t5x.docids.words import matches, words
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import model_class
from dsi_t5x.models.inputs import cut_notice, query_inputs
from dsi_t5x.nn.matmul import transpose_kernels
from dsi_t5x.records import Document
from dsi_t5x.search import paths
from dsi_t5x.search.filters import Catalogue, Filter
from dsi_t5x.search.hits import Hit, passage_of
from dsi_t5x.search.retriever import Retriever
from dsi_t5x.search.shapes import with_room
from dsi_t5x.store.stored_index import StoredIndex

NO_FILTER = Filter()
_FILTERS_KEPT = 8
_STEMMED_AHEAD, _CHARACTERS_AHEAD = 10_000, 4_000
"""Marking a passage is slow until the stems of most of its words have been cached."""


def checked_count(name: str, n: int) -> int:
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or not 1 <= n <= limits.K:
        raise DsiError(f"{name} is {n!r}; give a whole number from 1 to {limits.K:,}")
    return int(n)


def checked_queries(texts: Iterable[str], k: int) -> list[str]:
    checked_count("k", k)
    return [to_query(f"query {i}", i, text).text for i, text in enumerate(texts, start=1)]


class Snapshot:
    """Maps the documents and the weights into memory, and reads the weights at the first search."""

    def __init__(self, stored: StoredIndex) -> None:
        self._model_class = model_class(stored.manifest.settings)
        self.stored, self._trie, self._tokenizer = stored, stored.trie, stored.tokenizer
        self._documents = stored.files.map_documents()
        self._language = stored.manifest.settings.sets.language
        self._restricted: dict[Filter, tuple[Trie, int]] = {}
        self._read_weights = stored.map_weights() if stored.manifest.training else None

    @functools.cached_property
    def retriever(self) -> Retriever:
        if self._read_weights is None:
            raise DsiError(
                f"{self.stored.location} is prepared but not trained; "
                "run dsi index without --prepare-only"
            )
        settings = self.stored.manifest.settings
        model = self._model_class(settings, self._tokenizer)
        params = transpose_kernels(self._read_weights(), settings.network.dtype)
        return Retriever(model, params, with_room(model, self._trie))

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self._documents)

    def document(self, name: str) -> Document | None:
        return None if (row := self.catalogue.rows.get(name)) is None else self._documents[row][0]

    def warm_up(self, batch: int = 1) -> None:
        """Does now all that a first search, filter or note would have to wait for."""
        self.retriever.warm_up(batch)
        self.search(["warm"], 1, Filter(under=("",)))
        len(self._words)
        for _, document in itertools.islice(self._documents, _STEMMED_AHEAD):
            words(document.text[:_CHARACTERS_AHEAD], self._language)

    def searching(self, k: int, beam: int | None) -> tuple[Retriever, int]:
        """The retriever with that beam, and how many of `k` hits it can find."""
        retriever = self.retriever
        if retriever.model.settings.decoding.constrained:
            k = min(k, self.stored.manifest.documents)
        if beam is None:
            return retriever, k
        if (beam := checked_count("beam", beam)) < k:
            raise DsiError(f"a beam of {beam} cannot hold {k:,} hits; widen it, or ask for fewer")
        model = retriever.model.changed("decoding", beam_size=beam)
        return dataclasses.replace(retriever, model=model), k

    def search(
        self,
        texts: Sequence[str],
        k: int,
        allowed: Filter = NO_FILTER,
        label: str | None = None,
        beam: int | None = None,
    ) -> list[list[Hit]]:
        """A filter closes branches of the trie, so the beam holds allowed documents alone."""
        retriever, k = self.searching(k, beam)
        if any(allowed):
            trie, count = self._restrict(allowed)
            retriever, k = dataclasses.replace(retriever.constrained(), trie=trie), min(k, count)
        rankings = retriever.search(texts, k, label) if k else [[] for _ in texts]
        return [
            [self._hit(text, *found) for found in ranking if found.row != NONE]
            for text, ranking in zip(texts, rankings, strict=True)
        ]

    def notes(self, text: str, hits: Sequence[Hit] = ()) -> list[str]:
        """Why the hits of a query may mean little, however they score."""
        [read] = query_inputs(model := self.retriever.model, [text])
        cut = f"the query is cut: {cut_notice(model)}" if read.is_cut else None
        return [note for note in (cut, self._doubt(text, hits)) if note]

    def _doubt(self, text: str, hits: Sequence[Hit]) -> str | None:
        if not hits:
            return None
        [(_, unknown_share)] = self._tokenizer.encode_with_unknown_shares([text])
        if unknown_share > 0.5:
            return "the tokenizer cannot read most of the query, so the hits are guesses"
        own = set(words(text, self._language))
        # A word in the first hit saves reading the corpus for its words.
        is_found = "_words" not in vars(self) and any(matches(hits[0].text, own, self._language))
        if not own or not (is_found or self._has_any(own)):
            return "no word of the query is in the corpus, so the hits may be unrelated"
        return None

    def score(self, text: str, ids: Sequence[str]) -> list[float]:
        self._require(ids)
        return self.retriever.score_documents(self.stored.table, [(text, name) for name in ids])

    def embed(self, texts: Sequence[str], as_queries: bool) -> np.ndarray:
        return self.retriever.model.embedder(self.retriever.params, as_queries).embed(texts)

    def explain(self, text: str, k: int, document: str | None, beam: int | None) -> dict[str, Any]:
        table, (retriever, k) = self.stored.table, self.searching(k, beam)
        retriever = retriever.constrained()
        self._require([] if document is None else [document])
        [hits], width = retriever.widening(query_inputs(retriever.model, [text]), k)
        rows = [hit.row for hit in hits]
        watched = rows if document is None else [*rows, *table.rows_of(document)]
        (found,) = paths.follow(retriever, table, [text], np.array([watched]), width)
        named = max(found[len(rows) :], key=paths.progress, default=None)
        return {"beam": width, "hits": found[: len(rows)], "document": named}

    def _require(self, ids: Sequence[str]) -> None:
        if unknown := [name for name in ids if name not in self.stored.table.rows]:
            raise DsiError(
                f"{self.stored.location} has no document {console.first_few(unknown)}; check the id"
            )

    def _hit(self, query: str, row: int, score: float) -> Hit:
        (document, docid), spans = self._documents[row], self._trie.spans
        span = None if spans is None else tuple(np.asarray(spans)[row].tolist())
        passage: Any = functools.partial(passage_of, document, span, query, self._language)
        return Hit(
            id=document.id,
            text=document.text,
            title=document.title,
            docid=docid,
            score=score,
            passage=passage,
            fields=dict(document.fields),
        )

    def _restrict(self, allowed: Filter) -> tuple[Trie, int]:
        if (found := self._restricted.get(allowed)) is None:
            rows = firsts = self.catalogue.passing(allowed)
            if self._trie.owners is not None:
                rows = np.flatnonzero(np.isin(np.asarray(self._trie.owners), firsts))
            found = self.retriever.trie.restricted(rows), len(firsts)
            self._restricted = dict([*self._restricted.items(), (allowed, found)][-_FILTERS_KEPT:])
        return found

    def _has_any(self, own: set[int]) -> bool:
        places = np.searchsorted(self._words, np.array(list(own), np.int32))
        return not own.isdisjoint(self._words.take(places, mode="clip").tolist())

    @functools.cached_property
    def _words(self) -> np.ndarray:
        if self._trie.words is not None:
            return np.asarray(self._trie.words)
        found = {word for _, d in self._documents for word in words(d.content, self._language)}
        return np.array(sorted(found | {0}), np.int32)
