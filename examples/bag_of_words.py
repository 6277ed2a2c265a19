"""A model: dsi index CORPUS --out DIR --gin "Architecture.name='examples/bag_of_words.py:Bag'" """

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dsi_t5x.extending import (
    Batch,
    DocidTable,
    Model,
    Params,
    Scorer,
    Table,
    Trie,
    hold_paths,
    padded_rows,
)

DIM = 64


class Network(nn.Module):
    """The sum of a text's word rows, times a row for each node of the trie."""

    words: int
    nodes: int

    @nn.compact
    def __call__(
        self, inputs: Int[Array, "batch inputs"], _: object = None
    ) -> Float[Array, "batch nodes"]:
        rows = Table(self.words, DIM, 0.1, name="words")()[inputs] * (inputs != 0)[..., None]
        return rows.sum(axis=1) @ Table(self.nodes, DIM, 0.1, name="nodes")().T


class Bag(Model):
    scales_updates = False

    def network(self, trie: Trie) -> Network:
        return Network(self.settings.network.vocab_size, padded_rows(len(trie.token)))

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        inputs = jnp.asarray(batch["encoder_input_tokens"])
        logits = self.network(trie).bind({"params": params})(inputs)
        queries = jnp.arange(len(logits))[:, None, None]
        return Scorer(trie, lambda nodes, children, level, _: (logits[queries, children], ()), ())

    def log_probs(self, params: Params, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
        paths = trie.walk(self.docids(batch))[:, None]
        held = hold_paths(self.scorer(params, trie, batch), paths, num_beams=8)
        return held.log_probs.sum(axis=(1, 2))

    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        return -self.log_probs(params, trie, batch).mean()

    def read_pretrained(self) -> dict[str, np.ndarray]:
        """It takes the tokenizer of `Pretrained.weights`, and nothing else."""
        return {}

    def first_weights(self, pretrained: object, table: DocidTable, seed: int) -> Params:
        return self.random_params(table.trie, seed)
