"""A pretrained text encoder of either family, pooled to one unit vector."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int

from dsi_t5x.errors import DsiError
from dsi_t5x.nn import bert, hub, t5_stacks, t5_weights
from dsi_t5x.nn.layers import Table, padded_rows
from dsi_t5x.nn.model_card import projection_folder
from dsi_t5x.nn.params import Params, Tensors, matching
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.settings import BertConfig, Encoder, T5Config

_WORD_TABLES = ("bert/embeddings_word_embeddings/embedding", "token_embedder/embedding")


class TextEncoder(nn.Module):
    config: Encoder
    dtype: str = "float32"

    @property
    def sizes(self) -> BertConfig | T5Config:
        if (sizes := self.config.bert or self.config.t5) is None:
            raise DsiError(
                "this network starts from a pretrained encoder on the hub or in a folder; "
                "choose one with --model, or use --recipe paper"
            )
        return sizes

    @property
    def vocab_size(self) -> int:
        return padded_rows(self.sizes.vocab_size)

    @property
    def state_dim(self) -> int:
        sizes = self.sizes
        return sizes.hidden_size if isinstance(sizes, BertConfig) else sizes.emb_dim

    @property
    def pooled_dim(self) -> int:
        return self.config.projection or self.state_dim

    @nn.nowrap
    def filled(self, tensors: Tensors, model: str) -> Params:
        """Returns the encoder's weights, from the tensors of `model`."""
        shapes = jax.eval_shape(self.init, jax.random.key(0), np.ones((1, 1), np.int32))
        return jax.device_put(matching(shapes["params"], tensors, model))

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch length"]
    ) -> tuple[Float[Array, "batch length state_dim"], Float[Array, "batch pooled_dim"]]:
        """Returns each token's state, and the text's embedding."""
        is_text = tokens != 0
        sizes, padding = self.sizes, t5_stacks.padding_bias(tokens)
        if isinstance(sizes, BertConfig):
            states = bert.Bert(sizes, self.dtype, name="bert")(tokens, padding)
        else:
            x = Table(self.vocab_size, sizes.emb_dim, name="token_embedder")()[tokens]
            stack = t5_stacks.EncoderStack(sizes, name="encoder")
            states = stack(x.astype(self.dtype), padding, 0.0)

        weights = is_text / jnp.maximum(is_text.sum(axis=1, keepdims=True), 1)
        pooled = jnp.sum(states * weights[..., None], axis=1)
        if self.config.pooling == "cls":
            pooled = states[:, 0].astype(jnp.float32)
        if self.config.projection:
            axes = ("embed", "mlp")
            pooled = bert.Affine(self.state_dim, self.pooled_dim, axes, name="projection")(pooled)
            pooled = jnp.tanh(pooled) if self.config.projection_tanh else pooled
        return states, pooled * jax.lax.rsqrt(jnp.sum(pooled**2, axis=-1, keepdims=True) + 1e-24)


@functools.partial(jax.jit, static_argnums=0)
def embed(
    encoder: TextEncoder, params: Params, tokens: Int[Array, "batch length"]
) -> Float[Array, "batch pooled_dim"]:
    return encoder.bind({"params": params})(tokens)[1]


def read_pretrained(config: Encoder, model: str, tokenizer: Tokenizer) -> Tensors:
    """Returns the tensors of `model`, with its word table in the order of `tokenizer`'s ids."""
    weights, sizes = hub.read_weights(model), TextEncoder(config).sizes
    if isinstance(sizes, BertConfig):
        found = {f"bert/{name}": tensor for name, tensor in bert.rename(weights, sizes).items()}
    else:
        found = t5_weights.rename(weights, sizes)
    for name in found.keys() & _WORD_TABLES:
        table = np.pad(found[name], ((0, -len(found[name]) % padded_rows(1)), (0, 0)))
        table[[0, tokenizer.original_pad]] = table[[tokenizer.original_pad, 0]]
        found[name] = table
    if config.projection:
        linear = hub.read_weights(model, f"{projection_folder(model)}/model.safetensors")
        found["projection/kernel"] = linear["linear.weight"].T
        found["projection/bias"] = linear.get("linear.bias", np.zeros(config.projection, "f4"))
    return found
