"""One build of an index, open for search. It outlasts any later change to the folder."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from dsi_t5x import console, limits
from dsi_t5x.app.corpus.fields import to_id, to_query
from dsi_t5x.app.search import paths
from dsi_t5x.app.search.filters import Catalogue, Filter
from dsi_t5x.app.search.hits import Hit, Passage, matching_spans, passage_of
from dsi_t5x.app.search.retriever import Candidate, HasVectors, Retriever
from dsi_t5x.app.search.shapes import input_lengths, with_room
from dsi_t5x.app.store.documents import MappedDocuments
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.docids.trie import NONE, OWNERS, Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.tiger import reads_histories
from dsi_t5x.methods.word_sets.words import Sets, matches, words
from dsi_t5x.models.choice import model_for
from dsi_t5x.models.reader import Input
from dsi_t5x.nn.matmul import transpose_kernels
from dsi_t5x.records import Document, history, items_of

Asked = str | Sequence[str | int]
"""A text, or for the recipe `tiger` the ids of a history's items, oldest first."""
NO_FILTER = Filter()
_FILTERS_KEPT = 8
_LONG_WORDS = 1_024, 2_048, 4_096, 8_192
"""A long query's words are padded to one of these, if it has 4,096 characters at most."""
_STEMMED_AHEAD, _CHARACTERS_AHEAD = 10_000, 4_000
"""Marking a passage is slow until the stems of most of its words have been cached."""


def checked_count(name: str, n: int) -> int:
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or not 1 <= n <= limits.K:
        raise DsiError(f"{name} is {n!r}; give a whole number from 1 to {limits.K:,}")
    return int(n)


def checked_queries(queries: Iterable[Asked], k: int, are_histories: bool = False) -> list[str]:
    def checked(place: str, query: Asked) -> str:
        if are_histories and isinstance(query, Iterable) and not isinstance(query, str | bytes):
            query = history(to_id(place, item) for item in query)
        return to_query(place, place, query).text

    checked_count("k", k)
    return [checked(f"query {i}", query) for i, query in enumerate(queries, start=1)]


class Snapshot:
    """Maps the documents and the weights into memory, and reads the weights at the first search."""

    def __init__(self, stored: StoredIndex) -> None:
        self._model = model_for(settings := stored.manifest.settings, stored)
        self.stored, self._trie, self._tokenizer = stored, stored.trie, stored.tokenizer
        self._documents = MappedDocuments(stored.files.path)
        self._language = settings[Sets].language
        self._restricted: dict[Filter, tuple[Trie, int, int]] = {}
        self._read_weights = stored.map_weights() if stored.manifest.training else None

    @functools.cached_property
    def retriever(self) -> Retriever:
        if self._read_weights is None:
            raise DsiError(
                f"{self.stored.location} is prepared but not trained; "
                "run dsi index without --prepare-only"
            )
        model = self._model
        params = transpose_kernels(self._read_weights(), model.settings.network.dtype)
        return Retriever(model, params, with_room(model, self._trie))

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self._documents)

    def document(self, name: str) -> Document | None:
        return None if (row := self.catalogue.rows.get(name)) is None else self._documents[row][0]

    def required(self, name: str) -> Document:
        if (document := self.document(name)) is None:
            raise DsiError(f"there is no document {name!r}; give an id that search returned")
        return document

    def can_find(self, name: str) -> bool:
        return (row := self.stored.table.rows.get(name)) is not None and row not in self._empty

    def _require(self, text: str, ids: Sequence[str]) -> None:
        if unknown := [name for name in ids if name not in self.stored.table.rows]:
            raise DsiError(f"the index has no document {console.first_few(unknown)}; check the id")
        self.require_items([text])

    def require_items(self, texts: Sequence[str]) -> None:
        """Refuses a history that names an unknown item."""
        for text in texts if reads_histories(self._model.settings) else ():
            if unknown := [name for name in items_of(text) if name not in self.stored.table.rows]:
                raise DsiError(
                    f"the index has no item {console.first_few(unknown)}; give a history as ids "
                    "with spaces between, oldest first"
                )

    def is_long(self, text: str) -> bool:
        """Whether the retriever runs this query alone."""
        return self.retriever.are_long(self._model.reader.queries([text]))[0]

    def warm_up(self, batch: int = 1) -> None:
        """Does now all that a first search, filter, cosine or note would have to wait for."""
        retriever, end = self.retriever, [self._tokenizer.end]
        retriever.warm_up(batch)
        if not retriever.model.settings.decoding.constrained:  # A filter constrains it.
            retriever.constrained().warm_up(batch)
        features = self._model.reader.features
        long = [Input(end, dict.fromkeys(features, [1] * n)) for n in _LONG_WORDS if features]
        most = max(limits.K, 0 if self._trie.owners is None else len(self._trie.owners))
        widths = {retriever.beams(2**n) for n in range((most - 1).bit_length() + 1)}
        for query, width in itertools.product(long, widths):
            retriever.rank([query], width)
        if isinstance(retriever.model, HasVectors):
            for query in [long[0], *(Input(end * n) for n in input_lengths(retriever.model))]:
                retriever.query_vector(query)
        self.search([history([next(iter(self.catalogue.rows))])], 1, Filter(under=("",)))
        len(self._words)
        for _, document in itertools.islice(self._documents, _STEMMED_AHEAD):
            words(document.text[:_CHARACTERS_AHEAD], self._language)

    def searching(
        self, k: int, beam: int | None, allowed: Filter = NO_FILTER, passages: bool = False
    ) -> tuple[Retriever, int]:
        """The retriever for such a search, and how many of `k` hits it can find.

        A filter closes branches of the trie, so the beam holds allowed documents alone. Those
        of empty documents are always closed.
        """
        retriever, manifest = self.retriever, self.stored.manifest
        trie, documents, rows = retriever.trie, manifest.documents, manifest.passages
        if any(allowed) or self._empty:
            trie, documents, rows = self._restrict(allowed)
        retriever = retriever.constrained() if any(allowed) else retriever
        if passages and trie.owners is not None:  # Each row owns itself, in the same shapes.
            owners = jax.device_put(np.arange(len(trie.owners), dtype=np.int32))
            trie, documents = trie.with_arrays(trie.arrays() | {OWNERS: owners}), rows
        if (model := retriever.model).settings.decoding.constrained:
            k = min(k, documents)
        if beam is not None:
            if (beam := checked_count("beam", beam)) < k:
                raise DsiError(
                    f"a beam of {beam} cannot hold {k:,} hits; widen it, or ask for fewer"
                )
            model = model.changed("decoding", beam_size=beam)
        return dataclasses.replace(retriever, model=model, trie=trie), k

    def search(
        self,
        texts: Sequence[str],
        k: int,
        allowed: Filter = NO_FILTER,
        label: str | None = None,
        beam: int | None = None,
        passages: bool = False,
    ) -> list[list[Hit]]:
        self.require_items(texts)
        retriever, count = self.searching(k, beam, allowed, passages)
        rankings = retriever.search(texts, count, label) if count else [[] for _ in texts]
        return [
            list(itertools.islice(self._hits(text, ranking, passages), k))
            for text, ranking in zip(texts, rankings, strict=True)
        ]

    def best_passage(self, text: str, name: str) -> Hit:
        """The hit that a search gives for this document, if it finds it."""
        trie = self.retriever.trie.restricted(np.array(self.stored.table.rows_of(name)))
        [ranking] = dataclasses.replace(self.retriever.constrained(), trie=trie).search([text], 1)
        return next(self._hits(text, ranking))

    def notes(self, text: str, hits: Sequence[Hit] = (), allowed: Filter = NO_FILTER) -> list[str]:
        """Why the hits of a query may mean little, however they score."""
        [read] = (model := self.retriever.model).reader.queries([text])
        cut = f"the query is cut: {model.reader.cut_notice()}" if read.is_cut else None
        return [note for note in (cut, self._doubt(text, hits, allowed)) if note]

    def _doubt(self, text: str, hits: Sequence[Hit], allowed: Filter) -> str | None:
        if not hits:
            return "no document passes the filter" if any(allowed) else None
        if reads_histories(self._model.settings):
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

    def passage(self, document: Document, text: str) -> Passage:
        """The passage that a query's words choose, with no search."""
        return passage_of(document, None, text, self._language)

    def score(self, text: str, ids: Sequence[str]) -> list[float]:
        self._require(text, ids)
        return self.retriever.score_documents(self.stored.table, [(text, name) for name in ids])

    def embed(self, texts: Sequence[str], as_queries: bool) -> np.ndarray:
        return self.retriever.model.embedder(self.retriever.params, as_queries).embed(texts)

    def explain(self, text: str, k: int, ids: Sequence[str], beam: int | None) -> dict[str, Any]:
        self._require(text, ids)
        retriever, k = self.searching(k, beam)
        return paths.explain(retriever, self.stored.table, text, k, ids)

    def _hits(self, text: str, ranking: list[Candidate], several: bool = False) -> Iterator[Hit]:
        """Where a docid stands for a whole document, the query's words choose its passages."""
        retriever, language, known = self.retriever, self._language, self._trie.spans
        query = lambda: retriever.query_vector(*retriever.model.reader.queries([text]))
        vector = functools.cache(query)
        for row, score in (found for found in ranking if found.row != NONE):
            document, docid = self._documents[row]
            cosine: Any = functools.partial(retriever.cosine, vector, row)
            spans: Any = [None] if known is None else [tuple(np.asarray(known)[row].tolist())]
            if several and known is None:
                spans = matching_spans(document.text, text, language)
            for span in spans:
                passage: Any = functools.partial(passage_of, document, span, text, language)
                yield Hit(
                    id=document.id,
                    text=document.text,
                    title=document.title,
                    docid=docid,
                    score=score,
                    passage=passage,
                    cosine=cosine,
                    fields=dict(document.fields),
                )

    def _restrict(self, allowed: Filter) -> tuple[Trie, int, int]:
        """The trie of what passes, and how many documents and rows that is."""
        if (found := self._restricted.get(allowed)) is None:
            firsts = self.catalogue.passing(allowed) if any(allowed) else self._documents.first_rows
            rows = firsts = np.setdiff1d(firsts, self._empty, assume_unique=True)
            if self._trie.owners is not None:
                rows = np.flatnonzero(np.isin(np.asarray(self._trie.owners), firsts))
            found = self.retriever.trie.restricted(rows), len(firsts), len(rows)
            self._restricted = dict([*self._restricted.items(), (allowed, found)][-_FILTERS_KEPT:])
        return found

    @functools.cached_property
    def _empty(self) -> list[int]:
        """The rows that are never hits. Items, and a corpus of ids alone, need no text."""
        rows = [] if reads_histories(self._model.settings) else self._documents.empty_rows()
        return rows if len(rows) < self.stored.manifest.documents else []

    def _has_any(self, own: set[int]) -> bool:
        places = np.searchsorted(self._words, np.array(list(own), np.int32))
        return not own.isdisjoint(self._words.take(places, mode="clip").tolist())

    @functools.cached_property
    def _words(self) -> np.ndarray:
        if self._trie.words is not None:
            return np.asarray(self._trie.words)
        found = {word for _, d in self._documents for word in words(d.content, self._language)}
        return np.array(sorted(found | {0}), np.int32)
