"""Texts as unit vectors: for clustering, the warm start and the dual-encoder baseline."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Self

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from dsi_t5x import console
from dsi_t5x.model.batching import padded_batches
from dsi_t5x.model.model_card import read_card
from dsi_t5x.model.t5 import Params
from dsi_t5x.model.text_encoder import TextEncoder, pretrained_params
from dsi_t5x.model.tokenizer import Tokenizer
from dsi_t5x.settings import Settings

_SHORTER_LENGTHS = (32, 128, 192)
_TEXTS_AT_ONCE = 8_192


@dataclasses.dataclass(frozen=True, eq=False)
class Embedder:
    encoder: TextEncoder
    params: Params
    tokenizer: Tokenizer
    prompt: str

    @classmethod
    def from_pretrained(cls, model: str) -> Self:
        """An embedder of documents, as the model's card describes it."""
        card, tokenizer = read_card(model), Tokenizer.from_pretrained(model)
        encoder = TextEncoder(card.encoder)
        params = jax.device_put(pretrained_params(encoder, model, tokenizer))
        return cls(encoder, params, tokenizer, card.document_prompt)

    @classmethod
    def of(cls, settings: Settings, params: Params, tokenizer: Tokenizer) -> Self:
        """An embedder of documents, from the weights of a fast network's encoder."""
        encoder = TextEncoder(settings.encoder)
        return cls(encoder, jax.device_put(params), tokenizer, settings.tasks.document_prompt)

    def embed(self, texts: Sequence[str], *, whole: bool = False) -> Float[np.ndarray, "texts dim"]:
        """Embeds as much of each text as the encoder takes at once.

        With `whole`, a longer text is the mean of all such chunks, weighted by their lengths.
        """
        vectors = np.zeros((len(texts), self.encoder.pooled_dim), np.float32)
        limit, prompt = self.encoder.config.max_length, self.tokenizer.encode_prompt(self.prompt)
        lengths = [*(n for n in _SHORTER_LENGTHS if n < limit), limit]
        batch_size = 8 if jax.default_backend() == "cpu" else 256
        numbered = enumerate(self.tokenizer.encode(texts))
        with console.progress_bar("Embedding", len(texts)) as bar:
            while some := list(itertools.islice(numbered, _TEXTS_AT_ONCE)):
                rows, chunks = _chunks(some, limit - len(prompt) - 1, whole)
                inputs = [[*prompt, *chunk, self.tokenizer.end] for chunk in chunks]
                bar.total += len(inputs) - len(some)
                for positions, tokens in padded_batches(inputs, batch_size, lengths):
                    pooled = np.asarray(_pool(self.encoder, self.params, tokens))
                    for i, vector in zip(positions, pooled, strict=False):
                        vectors[rows[i]] += len(inputs[i]) * vector
                    bar.update(len(positions))
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def _chunks(
    texts: Iterable[tuple[int, list[int]]], size: int, whole: bool
) -> tuple[list[int], list[list[int]]]:
    """Each chunk's row, and its tokens. An empty text has one empty chunk."""
    rows, chunks = [], []
    for row, ids in texts:
        for start in range(0, max(1, len(ids)) if whole else 1, size):
            rows.append(row)
            chunks.append(ids[start : start + size])
    return rows, chunks


@functools.partial(jax.jit, static_argnums=0)
def _pool(
    encoder: TextEncoder, params: Params, tokens: Int[Array, "batch length"]
) -> Float[Array, "batch dim"]:
    return encoder.bind({"params": params})(tokens)[1]
