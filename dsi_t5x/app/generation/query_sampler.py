"""Samples queries for documents from a pretrained T5."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from dsi_t5x.nn import t5_weights
from dsi_t5x.nn.batching import padded_batches
from dsi_t5x.nn.layers import KeysValues
from dsi_t5x.nn.params import Params, matching
from dsi_t5x.nn.t5 import T5
from dsi_t5x.nn.tokenizer import EOS, Tokenizer
from dsi_t5x.records import Document
from dsi_t5x.settings import Generation, T5Config
from dsi_t5x.store.training_queries import GeneratedQueries

_PER_WINDOW = 5
"""Samples share one pass of the encoder, as beams do. Each five get their own window of text."""


class _State(NamedTuple):
    position: Int[Array, ""]
    tokens: Int[Array, "batch samples length+1"]
    ended: Bool[Array, "batch samples"]
    cache: list[KeysValues]


@dataclasses.dataclass(frozen=True, eq=False)
class Sampler:
    settings: Generation
    network: T5
    params: Params
    tokenizer: Tokenizer

    @classmethod
    def load(cls, settings: Generation) -> Self:
        model = settings.model
        config = T5Config(**t5_weights.pretrained_sizes(model))
        network, tokens = T5(config), np.ones((1, 1), np.int32)
        shapes = jax.eval_shape(network.init, jax.random.key(0), tokens, tokens)["params"]
        params = matching(shapes, t5_weights.read_hugging_face(model, config), model)
        return cls(settings, network, jax.device_put(params), Tokenizer.from_pretrained(model))

    def queries(self, documents: Sequence[Document], key: PRNGKeyArray) -> GeneratedQueries:
        """Up to `per_document` queries for each document that has text."""
        settings, prompt = self.settings, self.tokenizer.encode_prompt(self.settings.prompt)
        length, windows = settings.document_length, math.ceil(settings.per_document / _PER_WINDOW)
        owners, inputs = [], []
        texts = self.tokenizer.encode(document.content for document in documents)
        for document, ids in zip(documents, texts, strict=True):
            for start in np.linspace(0, max(0, len(ids) - length), windows * bool(ids), dtype=int):
                owners.append(document.id)
                inputs.append([*prompt, *ids[start : start + length], EOS])

        generated: dict[str, list[str]] = {document.id: [] for document in documents}
        batch_size = 16 if jax.default_backend() == "cpu" else 128
        samples = math.ceil(settings.per_document / windows)
        lengths = [len(prompt) + n + 1 for n in (length // 2, length)]
        for positions, tokens in padded_batches(inputs, batch_size, lengths):
            key, batch_key = jax.random.split(key)
            written = _sample(self.network, settings, samples, self.params, tokens, batch_key)
            for position, rows in zip(positions, written.tolist(), strict=False):
                generated[owners[position]] += filter(None, map(self.tokenizer.decode, rows))
        return {name: queries[: settings.per_document] for name, queries in generated.items()}


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _sample(
    network: T5,
    settings: Generation,
    samples: int,
    params: Params,
    inputs: Int[Array, "batch inputs"],
    key: PRNGKeyArray,
) -> Int[Array, "batch samples length"]:
    """Draws each token from the `top_k` likeliest. Padding follows the end of a sequence."""
    length = settings.query_length
    memory, cache = network.bind({"params": params}).start_decoding(inputs, length)

    def step(state: _State) -> _State:
        position, tokens, ended, cache = state
        logits, cache = network.bind({"params": params}).decode_step(
            tokens[..., position], position, memory, cache
        )
        best, candidates = jax.lax.top_k(logits, settings.top_k)
        drawn = jax.random.categorical(jax.random.fold_in(key, position), best)
        token = jnp.where(ended, 0, jnp.take_along_axis(candidates, drawn[..., None], -1)[..., 0])
        return _State(
            position + 1, tokens.at[..., position + 1].set(token), ended | (token == EOS), cache
        )

    start = _State(
        position=jnp.array(0),
        tokens=jnp.zeros((len(inputs), samples, length + 1), jnp.int32),
        ended=jnp.repeat(inputs[:, :1] == 0, samples, axis=1),
        cache=jax.tree.map(lambda rows: jnp.repeat(rows, samples, axis=1), cache),
    )
    last = jax.lax.while_loop(lambda s: (s.position < length) & ~s.ended.all(), step, start)
    return last.tokens[..., 1:]
