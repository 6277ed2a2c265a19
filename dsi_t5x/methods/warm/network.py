"""A T5 whose outputs are the trie's nodes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dsi_t5x.models.t5.network import DocidT5
from dsi_t5x.nn.layers import Dense, KeysValues, Table, padded_rows, vector
from dsi_t5x.nn.t5 import EncodedInputs
from dsi_t5x.nn.t5_stacks import Position, padding_bias

_STATE_LENGTH, _DECODER_LENGTH = 30.0, 1.0
"""The first lengths of the two vectors whose sum meets the rows, which start at length 1."""


def unit(vectors: Float[Array, "*shape dim"]) -> Float[Array, "*shape dim"]:
    """Scales each vector to length 1. A vector of zeros stays as it is."""
    return vectors * jax.lax.rsqrt(jnp.square(vectors).sum(axis=-1, keepdims=True) + 1e-12)


class NodeT5(DocidT5):
    """A node's logit is its row times the sum of the input's pooled state and the decoder's."""

    num_nodes: int = 0
    encoder_weight: float = 0.0

    def setup(self) -> None:
        super().setup()
        config, dim = self.config, self.config.emb_dim
        self.node_rows = Table(padded_rows(self.num_nodes), dim, init_stddev=0.0)
        self.token_weights = vector("token_weights", config.vocab_size, "vocab", 1.0)
        self.centre = vector("centre", dim, "embed")
        self.whitening = Dense(dim, dim, ("embed", "mlp"))
        self.state_gate = vector("state_gate", dim, "embed", _STATE_LENGTH)
        self.decoder_gate = vector("decoder_gate", dim, "embed", _DECODER_LENGTH)

    def __call__(
        self,
        inputs: Int[Array, "batch inputs"],
        decoder_inputs: Int[Array, "batch targets"],
        *,
        enable_dropout: bool = False,
    ) -> Float[Array, "batch targets nodes"]:
        """Returns every node's logit at each target. Search computes only those that it needs."""
        rate = self.config.dropout_rate * enable_dropout
        encoded = self.encode(inputs, rate)
        hidden = self.decoder(self._embed(decoder_inputs), encoded, padding_bias(inputs), rate)
        states = self.state(inputs, encoded)[:, None] + self.decoder_gate * unit(hidden)
        return states @ self.node_rows().T

    def pool(
        self, inputs: Int[Array, "batch inputs"], encoded: Float[Array, "batch inputs dim"]
    ) -> Float[Array, "batch dim"]:
        """Sums the tokens' embeddings and states, each token at its own weight."""
        weights = self.token_weights.take(inputs, mode="clip") * (inputs != 0)
        pooled = unit(jnp.einsum("bi,bid->bd", weights, self._embed(inputs)))
        if self.encoder_weight:
            pooled += self.encoder_weight * unit(jnp.einsum("bi,bid->bd", weights, encoded))
        return pooled

    def whiten(self, pooled: Float[Array, "batch dim"]) -> Float[Array, "batch dim"]:
        return unit(self.whitening(pooled - self.centre))

    def state(
        self, inputs: Int[Array, "batch inputs"], encoded: Float[Array, "batch inputs dim"]
    ) -> Float[Array, "batch dim"]:
        return self.state_gate * self.whiten(self.pool(inputs, encoded))

    def advance(
        self,
        tokens: Int[Array, "batch beams"],
        position: Position,
        attended: EncodedInputs,
        cache: list[KeysValues],
    ) -> tuple[Float[Array, "batch beams dim"], list[KeysValues]]:
        """Feeds each beam its token at `position`, and returns the decoder's gated state."""
        hidden, cache = self.decoder.step(self._embed(tokens), *attended, cache, position)
        return self.decoder_gate * unit(hidden.astype(jnp.float32)), cache
