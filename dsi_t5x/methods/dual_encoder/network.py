"""One T5 encoder for both queries and documents, as in Sentence-T5 (Ni et al. 2022)."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from dsi_t5x.nn.layers import Dense, Table
from dsi_t5x.nn.t5_stacks import EncoderStack, padding_bias
from dsi_t5x.settings import T5Config


class SentenceT5(nn.Module):
    """The table `document_vectors` is computed by the encoder, and is not learned."""

    config: T5Config
    num_rows: int

    def setup(self) -> None:
        width = self.config.emb_dim
        self.token_embedder = Table(self.config.vocab_size, width)
        self.encoder = EncoderStack(self.config)
        self.projection = Dense(width, width, ("embed", "mlp"))
        self.document_vectors = Table(self.num_rows, width)

    def __call__(
        self, inputs: Int[Array, "batch inputs"], _targets: object = None
    ) -> Float[Array, "batch rows"]:
        """Returns each input's cosine with every document's stored vector."""
        return self.embed(inputs, 0.0) @ self.document_vectors().T

    def embed(
        self, inputs: Int[Array, "batch inputs"], dropout_rate: float
    ) -> Float[Array, "batch dim"]:
        """Returns the mean of the encoder's states, projected and scaled to length 1."""
        embedded = self.token_embedder().take(inputs, axis=0, mode="clip").astype(self.config.dtype)
        states = self.encoder(embedded, padding_bias(inputs), dropout_rate).astype(jnp.float32)
        is_token = (inputs != 0)[..., None]
        vectors = self.projection((states * is_token).sum(1) / jnp.maximum(is_token.sum(1), 1))
        return vectors * jax.lax.rsqrt(jnp.square(vectors).sum(axis=1, keepdims=True) + 1e-12)
