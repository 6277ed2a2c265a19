"""Texts as unit vectors, for clustering and for the dual-encoder baseline."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dsi_t5x import console
from dsi_t5x.model import hub
from dsi_t5x.model.batching import padded_batches
from dsi_t5x.model.bert import Bert, BertConfig, pretrained_bert_params
from dsi_t5x.model.t5 import Params
from dsi_t5x.model.tokenizer import load_tokenizer_file

_LENGTHS = (32, 128, 192, 256)
_TEXTS_AT_ONCE = 8_192
_NO_TOKEN = -1


class Embedder:
    """A pretrained BERT's mean output over the first 256 tokens, scaled to length one."""

    def __init__(self, model: str) -> None:
        self._bert = Bert(BertConfig.from_pretrained(model))
        self._params = pretrained_bert_params(model)
        limit = self._bert.config.max_position_embeddings
        self._lengths = [min(length, limit) for length in _LENGTHS]
        self._tokenizer = load_tokenizer_file(hub.model_file(model, "tokenizer.json"))
        self._tokenizer.enable_truncation(self._lengths[-1])

    def embed(self, texts: Sequence[str]) -> Float[np.ndarray, "texts dim"]:
        vectors = np.empty((len(texts), self._bert.config.hidden_size), np.float32)
        batch_size = 8 if jax.default_backend() == "cpu" else 256
        with console.progress_bar("Embedding", len(texts)) as bar:
            for start in range(0, len(texts), _TEXTS_AT_ONCE):
                chunk = slice(start, start + _TEXTS_AT_ONCE)
                ids = [e.ids for e in self._tokenizer.encode_batch_fast(list(texts[chunk]))]
                for rows, tokens in padded_batches(ids, batch_size, self._lengths, _NO_TOKEN):
                    pooled = np.asarray(_pool(self._bert, self._params, tokens))
                    vectors[chunk][rows] = pooled[: len(rows)]
                    bar.update(len(rows))
        return vectors


@functools.partial(jax.jit, static_argnums=0)
def _pool(
    bert: Bert, params: Params, tokens: Int[Array, "batch length"]
) -> Float[Array, "batch dim"]:
    is_text = tokens != _NO_TOKEN
    states = jnp.asarray(bert.apply({"params": params}, tokens * is_text, is_text))
    total = jnp.sum(states * is_text[..., None], axis=1)
    return total / jnp.maximum(jnp.linalg.norm(total, axis=-1, keepdims=True), 1e-12)
