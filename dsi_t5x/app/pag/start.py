"""PAG's docids and first weights, in closed form: from embeddings, k-means and BM25."""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Int

from dsi_t5x import console
from dsi_t5x.app.pag.docids import PassageDocids
from dsi_t5x.app.pag.network import GATES
from dsi_t5x.app.pag.packing import pack
from dsi_t5x.app.pag.settings import Pag
from dsi_t5x.docids.quantisation import fit_codebooks, quantise
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.methods.word_sets import word_choice
from dsi_t5x.methods.word_sets.reader import passage_words
from dsi_t5x.methods.word_sets.word_choice import PassageWords
from dsi_t5x.methods.word_sets.words import Sets
from dsi_t5x.models.growth import GrowingModel
from dsi_t5x.models.passages import Embeddings, Pairs, TokenizedCorpus
from dsi_t5x.nn.layers import padded_rows
from dsi_t5x.nn.params import Params

_TEMPERATURE = 25.0
_LEAST_SPREAD = 0.05


@dataclasses.dataclass(frozen=True, eq=False)
class EmbeddedPassages:
    """Passages that are to get docids, with the known queries that ask for them."""

    model: GrowingModel
    corpus: TokenizedCorpus
    vectors: Embeddings
    pairs: Pairs

    def pulled(self, encoder: Params) -> Self:
        """Known queries pull their passage's vector towards their mean, and add their words."""
        model, queries = self.model, self.corpus.queries(self.pairs, self.model.tokenizer)
        if not (queries and model.settings[Pag].query_pull):
            return self
        texts = [text for own in queries.values() for text in own]
        places = np.array([place for place, own in queries.items() for _ in own])
        shares = model.settings[Pag].query_pull / np.bincount(places)[places]
        vectors = self.vectors.copy()
        asked = model.embedder({"encoder": encoder}, for_queries=True).embed(texts)
        np.add.at(vectors, places, shares[:, None] * asked)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return dataclasses.replace(self, vectors=vectors)

    def start(self, encoder: Params, seed: int) -> tuple[DocidTable, Params]:
        console.note("Making their docids.")
        settings, centre = self.model.settings, self.vectors.mean(axis=0)
        books = fit_codebooks(self.vectors - centre, settings.codes, seed)
        rows, dim = books.reshape(-1, len(centre)), len(centre)
        # Some encoders crowd all texts into a narrow cone, and their cosines differ little.
        spread = max(_LEAST_SPREAD, 1 - float(centre @ centre))
        scales = _TEMPERATURE / spread, _TEMPERATURE * settings[Pag].set_weight, 1
        padding = (0, padded_rows(len(rows)) - len(rows)), (0, 0)
        params = {
            "encoder": encoder,
            "centre": centre,
            "code_rows": {"embedding": np.pad(rows, padding)},
            "vector_out": {"kernel": np.eye(dim, dtype=np.float32)},
            "word_gates": np.ones(GATES, np.float32),
            "log_scales": np.log(scales, dtype=np.float32),
        }
        return self.after(None, params)

    def after(self, old: PassageDocids | None, params: Params) -> tuple[DocidTable, Params]:
        """The `old` docids and then these passages', and the weights for them all."""
        settings, corpus, codes = self.model.settings, self.corpus, self._codes(params)
        packs, spans = pack(codes, settings.codes.size), corpus.spans
        old = old or PassageDocids([], spans[:0], packs[:0], word_choice.EMPTY, len(packs))
        words = passage_words(self.model, corpus, self.pairs)
        bags = words if settings[Sets].size else [PassageWords([]) for _ in packs]
        docids = old._replace(
            ids=[*old.ids, *(document.id for document in corpus.documents)],
            spans=np.concatenate([old.spans, spans]),
            codes=np.concatenate([old.codes, packs]),
            sets=word_choice.with_passages(old.sets, bags, len(old.ids), settings[Sets].size),
        )
        return docids.table(settings.codes), params

    def _codes(self, params: Params) -> Int[np.ndarray, "passages positions"]:
        codes, rows = self.model.settings.codes, np.asarray(params["code_rows"]["embedding"])
        books = rows[: codes.positions * codes.size].reshape(codes.positions, codes.size, -1)
        return quantise(self.vectors - np.asarray(params["centre"]), books)
