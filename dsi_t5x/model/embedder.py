"""Texts as unit vectors: for clustering, the warm start and the dual-encoder baseline."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from dsi_t5x import console
from dsi_t5x.model.batching import run_batches
from dsi_t5x.model.model_card import read_card
from dsi_t5x.model.t5 import Params
from dsi_t5x.model.text_encoder import TextEncoder, pretrained_params
from dsi_t5x.model.tokenizer import Tokenizer
from dsi_t5x.settings import Settings

_TEXTS_A_SHARD = 4_096
_LENGTH_STEP = 32
_WORTH_A_SHAPE = 64
"""Each length is compiled anew, which costs about as much as embedding this many texts."""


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
        with console.progress_bar("Embedding", len(texts)) as bar:
            shards = [self.embed_shard(shard, whole, bar.update) for shard in in_shards(texts)]
        return np.concatenate(shards)

    def embed_shard(
        self, texts: Sequence[str], whole: bool, advance: Callable[[int], object] = id
    ) -> Float[np.ndarray, "texts dim"]:
        """`advance` is told how many more texts are done."""
        limit, prompt = self.encoder.config.max_length, self.tokenizer.encode_prompt(self.prompt)
        rows, chunks = _chunks(self.tokenizer.encode(texts), limit - len(prompt) - 1, whole)
        inputs = [[*prompt, *chunk, self.tokenizer.end] for chunk in chunks]
        batch_size = 4 if jax.default_backend() == "cpu" else 256
        vectors = np.zeros((len(texts), self.encoder.pooled_dim), np.float32)
        pool = functools.partial(_pool, self.encoder, self.params)
        for positions, pooled in run_batches(pool, inputs, batch_size, _lengths(inputs, limit)):
            for i, vector in zip(positions, pooled, strict=False):
                vectors[rows[i]] += len(inputs[i]) * vector
            advance(sum(i == 0 or rows[i] != rows[i - 1] for i in positions))
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def in_shards(texts: Iterable[str]) -> Iterator[list[str]]:
    """As many texts at a time as are sorted by length and held as tokens."""
    remaining = iter(texts)
    while shard := list(itertools.islice(remaining, _TEXTS_A_SHARD)):
        yield shard


def _chunks(
    texts: Iterable[list[int]], size: int, whole: bool
) -> tuple[list[int], list[list[int]]]:
    """Each chunk's row, and its tokens. An empty text has one empty chunk."""
    rows, chunks = [], []
    for row, ids in enumerate(texts):
        for start in range(0, max(1, len(ids)) if whole else 1, size):
            rows.append(row)
            chunks.append(ids[start : start + size])
    return rows, chunks


def _lengths(inputs: Sequence[Sequence[int]], limit: int) -> list[int]:
    """The lengths to pad to: the longest, and each shorter one that enough inputs would take."""
    counts = collections.Counter(min(limit, len(i) + -len(i) % _LENGTH_STEP) for i in inputs)
    return [n for n, count in counts.items() if count >= _WORTH_A_SHAPE or n == max(counts)]


@functools.partial(jax.jit, static_argnums=0)
def _pool(
    encoder: TextEncoder, params: Params, tokens: Int[Array, "batch length"]
) -> Float[Array, "batch dim"]:
    return encoder.bind({"params": params})(tokens)[1]
