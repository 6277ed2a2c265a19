"""A T5 whose docid tokens differ by position, and whose output rows depend on the prefix."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dsi_t5x.models.t5.network import DocidT5
from dsi_t5x.nn.layers import Dense, KeysValues, Table, padded_rows
from dsi_t5x.nn.t5 import EncodedInputs
from dsi_t5x.nn.t5_stacks import DecoderStack, Position, padding_bias

Memory = tuple[EncodedInputs, EncodedInputs]
Cache = tuple[list[KeysValues], list[KeysValues]]
"""Like a `Memory`, it has the decoder's part and then the adaptor's."""


class AdaptiveT5(DocidT5):
    """This is the prefix-aware weight-adaptive (PAWA) decoder.

    The adaptor is a second decoder, which reads the prefix and never the query. If its state at
    position `p` is `a`, token `t` has the output row `rows[p][t] + generators[p][t] @ a`.
    """

    depth: int = 1
    adaptor_layers: int = 1

    def setup(self) -> None:
        super().setup()
        config, positions, tokens = self.config, range(self.depth), self.num_docid_tokens
        width, is_tied = config.emb_dim, config.logits_via_embedding
        self.adaptor = DecoderStack(
            dataclasses.replace(config, num_decoder_layers=self.adaptor_layers)
        )
        self.adaptor_memory = Table(1, width, row_axis="length")
        self.rows = [
            Table(padded_rows(tokens), width, 1 if is_tied else width**-0.5) for _ in positions
        ]
        self.generators = [
            Dense(width, tokens * width, ("embed", "vocab"), 1 / width) for _ in positions
        ]

    def __call__(
        self,
        inputs: Int[Array, "batch inputs"],
        decoder_inputs: Int[Array, "batch targets"],
        *,
        enable_dropout: bool = False,
    ) -> Float[Array, "batch targets outputs"]:
        return self.logits_and_states(inputs, decoder_inputs, enable_dropout)[0]

    def logits_and_states(
        self,
        inputs: Int[Array, "batch inputs"],
        decoder_inputs: Int[Array, "batch targets"],
        enable_dropout: bool,
    ) -> tuple[Float[Array, "batch targets outputs"], Float[Array, "batch targets dim"]]:
        rate, positions = self.config.dropout_rate * enable_dropout, range(decoder_inputs.shape[1])
        prefix = self._embed_prefix(decoder_inputs, jnp.array(positions))
        states = self.decoder(prefix, self.encode(inputs, rate), padding_bias(inputs), rate)
        adapted = self.adaptor(prefix, *self._constant(len(inputs)), rate)
        heads = self._heads()
        return jnp.stack([heads[p](states[:, p], adapted[:, p]) for p in positions], 1), states

    def start_decoding(  # type: ignore[override]
        self, inputs: Int[Array, "batch inputs"], max_length: int
    ) -> tuple[Memory, Cache]:
        memory, cache = super().start_decoding(inputs, max_length)
        constant, padding = self._constant(len(inputs))
        memories = memory, EncodedInputs(self.adaptor.memorise(constant), padding)
        return memories, (cache, self.adaptor.empty_cache(len(inputs), max_length))

    def decode_step(  # type: ignore[override]
        self, tokens: Int[Array, "batch beams"], position: Position, memory: Memory, cache: Cache
    ) -> tuple[Float[Array, "batch beams outputs"], Cache]:
        is_later = jnp.minimum(jnp.arange(tokens.shape[1]), 1)
        prefix = self._embed_prefix(tokens, jnp.asarray(is_later if position is None else position))
        states, of_decoder = self.decoder.step(prefix, *memory[0], cache[0], position)
        adapted, of_adaptor = self.adaptor.step(prefix, *memory[1], cache[1], position)
        heads = self._heads()
        if position is not None:
            return jax.lax.switch(position, heads, states, adapted), (of_decoder, of_adaptor)
        first, later = (heads[p](states, adapted) for p in (0, 1))
        return jnp.where(is_later[:, None], later, first), (of_decoder, of_adaptor)

    def _embed_prefix(
        self, ids: Int[Array, "batch n"], positions: Int[Array, "*#n"]
    ) -> Float[Array, "batch n dim"]:
        """The input at a position is the token of the position before, and at first padding."""
        tokens, embedded = ids - self.config.vocab_size, self._embed(ids)
        for position, rows in enumerate(self.rows[:-1], start=1):
            is_here = ((positions == position) & (tokens >= 0))[..., None]
            taken = rows().take(tokens, axis=0, mode="clip").astype(embedded.dtype)
            embedded = jnp.where(is_here, taken, embedded)
        return embedded

    def _constant(
        self, batch: int
    ) -> tuple[Float[Array, "batch 1 dim"], Float[Array, "batch 1 1 1"]]:
        """The adaptor attends to one learned vector, with no padding, in place of a query."""
        vector = self.adaptor_memory().astype(self.config.dtype)
        return jnp.tile(vector, (batch, 1, 1)), jnp.zeros((batch, 1, 1, 1))

    def _heads(self) -> list[functools.partial[Array]]:
        """Returns each position's function from the two decoders' states to the logits."""
        scale = self.config.emb_dim**-0.5 if self.config.logits_via_embedding else 1
        return [
            functools.partial(_logits, rows()[: self.num_docid_tokens], generator.product(), scale)
            for rows, generator in zip(self.rows, self.generators, strict=True)
        ]


def _logits(
    rows: Float[Array, "outputs dim"],
    generate: Callable[[Array], Array],
    scale: float,
    states: Float[Array, "*shape dim"],
    adapted: Float[Array, "*shape dim"],
) -> Float[Array, "*shape outputs"]:
    made = generate(adapted).reshape(*adapted.shape[:-1], *rows.shape)
    return ((rows + made) * states[..., None, :]).sum(axis=-1) * scale
