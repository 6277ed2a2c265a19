"""Texts as unit vectors: for clustering, the warm start and the dual-encoder baseline."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Self

import numpy as np
from jaxtyping import Float

from dsi_t5x import console
from dsi_t5x.nn.batching import Tokens, run_batches
from dsi_t5x.nn.model_card import read_card
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.text_encoder import TextEncoder, embed, read_pretrained
from dsi_t5x.nn.tokenizer import Tokenizer

_LENGTH_STEP = 32
_WORTH_A_SHAPE = 64
"""Each length is compiled anew, which costs about as much as embedding this many texts."""

Advance = Callable[[int], object]
Vectors = Float[np.ndarray, "texts dim"]


@dataclasses.dataclass(frozen=True, eq=False)
class Embedder:
    encoder: TextEncoder
    params: Params
    tokenizer: Tokenizer
    prompt: str

    @classmethod
    def from_pretrained(cls, model: str) -> Self:
        """Returns an embedder of documents, as the model's card describes it."""
        card, tokenizer = read_card(model), Tokenizer.from_pretrained(model)
        encoder = TextEncoder(card.encoder)
        params = encoder.filled(read_pretrained(card.encoder, model, tokenizer), model)
        return cls(encoder, params, tokenizer, card.document_prompt)

    def embed(self, texts: Sequence[str]) -> Vectors:
        with console.progress_bar("Embedding", len(texts)) as bar:
            return self.embed_tokens(self.tokenizer.encode(texts), False, bar.update)

    def embed_tokens(self, texts: Iterable[Tokens], whole: bool, advance: Advance = id) -> Vectors:
        """Embeds as much of each text as the encoder takes, and tells `advance` of the progress.

        With `whole`, a longer text is the mean of all such chunks, weighted by their lengths.
        """
        limit, prompt = self.encoder.config.max_length, self.tokenizer.encode_prompt(self.prompt)
        rows, inputs, size = [], [], limit - len(prompt) - 1
        for row, ids in enumerate(texts):
            for start in range(0, max(1, len(ids)) if whole else 1, size):
                rows.append(row)
                inputs.append(np.array([*prompt, *ids[start : start + size], self.tokenizer.end]))
        vectors = np.zeros((len(set(rows)), self.encoder.pooled_dim), np.float32)
        pool = functools.partial(embed, self.encoder, self.params)
        for positions, pooled in run_batches(pool, inputs, None, _lengths(inputs, limit)):
            for i, vector in zip(positions, pooled, strict=False):
                vectors[rows[i]] += len(inputs[i]) * vector
            advance(sum(i == 0 or rows[i] != rows[i - 1] for i in positions))
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


_last_used = functools.lru_cache(maxsize=1)(Embedder.from_pretrained)


def embed_with(model: str, texts: Sequence[str], whole: bool, advance: Advance = id) -> Vectors:
    """Embeds by a model's name, which is all that a Beam worker is sent."""
    embedder = _last_used(model)
    return embedder.embed_tokens(embedder.tokenizer.encode(texts), whole, advance)


def _lengths(inputs: Sequence[Tokens], limit: int) -> list[int]:
    """Chooses the lengths to pad to: the longest, and shorter ones that enough inputs take."""
    counts = collections.Counter(min(limit, len(i) + -len(i) % _LENGTH_STEP) for i in inputs)
    return [n for n, count in counts.items() if count >= _WORTH_A_SHAPE or n == max(counts)]
