"""PAG's docids and first weights, in closed form: from embeddings, k-means and BM25."""

import dataclasses
import functools
import math
from collections.abc import Iterator

import numpy as np

from dsi_t5x import console
from dsi_t5x.docids.passages import sentences
from dsi_t5x.docids.quantisation import Codebooks, fit_codebooks, quantise
from dsi_t5x.docids.words import words
from dsi_t5x.models.corpus import Embeddings, Pairs, TokenizedCorpus
from dsi_t5x.models.on_encoder import ModelOnEncoder
from dsi_t5x.models.pag import word_choice
from dsi_t5x.models.pag.network import GATES
from dsi_t5x.models.pag.packing import pack
from dsi_t5x.models.pag.table import Docids
from dsi_t5x.models.pag.word_choice import Wording
from dsi_t5x.nn.layers import padded_rows
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.tokenizer import Tokenizer

_TEMPERATURE = 25.0
_LEAST_SPREAD = 0.05
_TITLE_REPEATS = 3


Asked = dict[int, list[str]]
"""Known queries, by the place of the passage that answers them."""


def asked_of(corpus: TokenizedCorpus, pairs: Pairs, tokenizer: Tokenizer) -> Asked:
    ids = {document.id for document in corpus.documents}
    pairs, asked = [(text, name) for text, name in pairs if name in ids], Asked()
    for place, (text, _) in zip(corpus.places(pairs, tokenizer), pairs, strict=True):
        asked.setdefault(place, []).append(text)
    return asked


def wordings(corpus: TokenizedCorpus, asked: Asked, language: str | None) -> Iterator[Wording]:
    read = functools.partial(words, language=language)
    for place, (_, text, title) in enumerate(d.core for d in corpus.documents):
        own = read(" ".join(asked.get(place, ())))
        yield Wording(list(map(read, sentences(text))), read(title) * _TITLE_REPEATS, own)


@dataclasses.dataclass(frozen=True, eq=False)
class Passages:
    """Passages that are to get docids, once the queries that ask for them have had their say."""

    model: ModelOnEncoder
    corpus: TokenizedCorpus
    vectors: Embeddings
    queries: Asked

    @classmethod
    def of(
        cls,
        model: ModelOnEncoder,
        encoder: Params,
        corpus: TokenizedCorpus,
        embeddings: Embeddings,
        pairs: Pairs,
    ) -> "Passages":
        """Known queries pull their passage's vector towards their mean, and add their words."""
        queries = asked_of(corpus, pairs, model.tokenizer)
        if not (queries and model.settings.pag.query_pull):
            return cls(model, corpus, embeddings, queries)
        texts = [text for own in queries.values() for text in own]
        places = np.array([place for place, own in queries.items() for _ in own])
        shares = model.settings.pag.query_pull / np.bincount(places)[places]
        vectors = embeddings.copy()
        np.add.at(vectors, places, shares[:, None] * model.embedder(encoder, True).embed(texts))
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return cls(model, corpus, vectors, queries)

    def start(self, encoder: Params, seed: int) -> tuple[Docids, Params]:
        console.note("Making their docids.")
        settings, centre = self.model.settings, self.vectors.mean(axis=0)
        books = fit_codebooks(self.vectors - centre, settings.codes, seed)
        rows, dim = books.reshape(-1, len(centre)), len(centre)
        # Some encoders crowd all texts into a narrow cone, and their cosines differ little.
        spread = max(_LEAST_SPREAD, 1 - float(centre @ centre))
        scales = _TEMPERATURE / spread, _TEMPERATURE * settings.pag.set_weight, 1
        params = {
            "encoder": encoder,
            "centre": centre,
            "code_rows": {
                "embedding": np.pad(rows, ((0, padded_rows(len(rows)) - len(rows)), (0, 0)))
            },
            "vector_out": {"kernel": np.eye(dim, dtype=np.float32)},
            "word_gates": np.ones(GATES, np.float32),
            "log_scales": np.log(scales, dtype=np.float32),
        }
        return self.after(None, params), params

    def after(self, old: Docids | None, params: Params) -> Docids:
        """The `old` docids, and then these passages'."""
        settings, corpus = self.model.settings, self.corpus
        codes = quantise(self.vectors - np.asarray(params["centre"]), self._codebooks(params))
        packs, starts = pack(codes, settings.codes.size), np.array(corpus.starts)
        spans = np.column_stack([starts, starts + [len(d.text) for d in corpus.documents]])
        old = old or Docids([], spans[:0], packs[:0], word_choice.EMPTY, len(packs))
        bags = self.words() if settings.sets.size else [Wording([]) for _ in packs]
        return old._replace(
            ids=[*old.ids, *(document.id for document in corpus.documents)],
            spans=np.concatenate([old.spans, spans]),
            codes=np.concatenate([old.codes, packs]),
            sets=word_choice.with_passages(old.sets, bags, len(old.ids), settings.sets.size),
        )

    def _codebooks(self, params: Params) -> Codebooks:
        codes = self.model.settings.codes
        shape = codes.positions, codes.size
        return np.asarray(params["code_rows"]["embedding"])[: math.prod(shape)].reshape(*shape, -1)

    def words(self) -> Iterator[Wording]:
        return wordings(self.corpus, self.queries, self.model.settings.sets.language)
