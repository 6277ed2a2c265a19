"""The encoder-decoder that both tasks share: T5, with docid tokens after its text tokens."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from dsi_t5x.model.layers import Dense, KeysValues, Table, mask_bias, padded_rows
from dsi_t5x.model.t5_stacks import Decoder, Encoder, PaddingBias, Position
from dsi_t5x.settings import Settings, T5Config

Params = dict[str, Any]


class Memory(NamedTuple):
    """What the decoder reads of the inputs: one copy a query, however many beams it has."""

    layers: list[KeysValues]
    padding: PaddingBias


class T5(nn.Module):
    """T5 1.0 or 1.1 over a joint vocabulary, in which docid token `t` has id `vocab_size + t`.

    Logit `i` belongs to id `first_output + i`. Unless the network `writes_text`, the text tokens'
    logits are never computed, which leaves about a hundred rows of 32,000.
    """

    config: T5Config
    num_docid_tokens: int
    writes_text: bool = False

    @classmethod
    def create(cls, settings: Settings, num_docid_tokens: int) -> Self:
        return cls(settings.network, num_docid_tokens, settings.tasks.writes_text)

    @property
    def docid_rows(self) -> int:
        return padded_rows(self.num_docid_tokens)

    @property
    def first_output(self) -> int:
        return 0 if self.writes_text else self.config.vocab_size

    def setup(self) -> None:
        config = self.config
        self.token_embedder = Table(config.vocab_size, config.emb_dim)
        self.docid_embedder = Table(self.docid_rows, config.emb_dim)
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        if not config.logits_via_embedding:
            self.logits_dense = Dense(config.emb_dim, config.vocab_size, ("embed", "vocab"))
            self.docid_logits = Table(self.docid_rows, config.emb_dim, config.emb_dim**-0.5)

    def __call__(
        self,
        encoder_input_tokens: Int[Array, "batch inputs"],
        decoder_input_tokens: Int[Array, "batch targets"],
        *,
        enable_dropout: bool = False,
    ) -> Float[Array, "batch targets outputs"]:
        encoded = self.encode(encoder_input_tokens, enable_dropout=enable_dropout)
        return self.decode(
            encoded, encoder_input_tokens, decoder_input_tokens, enable_dropout=enable_dropout
        )

    def encode(
        self, encoder_input_tokens: Int[Array, "batch inputs"], *, enable_dropout: bool = False
    ) -> Float[Array, "batch inputs dim"]:
        rate = self.config.dropout_rate * enable_dropout
        return self.encoder(self._embed(encoder_input_tokens), _padding(encoder_input_tokens), rate)

    def decode(
        self,
        encoded: Float[Array, "batch inputs dim"],
        encoder_input_tokens: Int[Array, "batch inputs"],
        decoder_input_tokens: Int[Array, "batch targets"],
        *,
        enable_dropout: bool = False,
    ) -> Float[Array, "batch targets outputs"]:
        hidden = self.decoder(
            self._embed(decoder_input_tokens),
            encoded,
            _padding(encoder_input_tokens),
            self.config.dropout_rate * enable_dropout,
        )
        return self._logits(hidden)

    def start_decoding(
        self, encoder_input_tokens: Int[Array, "batch inputs"], max_length: int
    ) -> tuple[Memory, list[KeysValues]]:
        """Encodes the inputs, and returns them with an empty key/value cache for one beam."""
        layers = self.decoder.memorise(self.encode(encoder_input_tokens))
        cache = self.decoder.empty_cache(len(encoder_input_tokens), max_length)
        return Memory(layers, _padding(encoder_input_tokens)), cache

    def decode_step(
        self,
        tokens: Int[Array, "batch beams"],
        position: Position,
        memory: Memory,
        cache: list[KeysValues],
    ) -> tuple[Float[Array, "batch beams outputs"], list[KeysValues]]:
        """Feeds each beam its token at `position`, and returns the logits of the next."""
        hidden, cache = self.decoder.step(self._embed(tokens), *memory, cache, position)
        return self._logits(hidden), cache

    def _embed(self, ids: Int[Array, "*shape"]) -> Float[Array, "*shape dim"]:
        docid_tokens = ids - self.config.vocab_size
        rows = jnp.where(
            docid_tokens[..., None] < 0,
            self.token_embedder().take(ids, axis=0, mode="clip"),
            self.docid_embedder().take(docid_tokens, axis=0, mode="clip"),
        )
        return rows.astype(self.config.dtype)

    def _logits(self, hidden: Float[Array, "*shape dim"]) -> Float[Array, "*shape outputs"]:
        hidden = hidden.astype(jnp.float32)
        tied = self.config.logits_via_embedding
        if tied:
            hidden *= self.config.emb_dim**-0.5
        docids = hidden @ (self.docid_embedder() if tied else self.docid_logits()).T
        docids = docids[..., : self.num_docid_tokens]
        if not self.writes_text:
            return docids
        text = hidden @ self.token_embedder().T if tied else self.logits_dense(hidden)
        return jnp.concatenate([text, docids], axis=-1)


def _padding(tokens: Int[Array, "batch inputs"]) -> PaddingBias:
    return mask_bias(tokens != 0)[:, None, None, :]
