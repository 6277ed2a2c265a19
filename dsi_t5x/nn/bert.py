"""BERT, with no dropout. Modules are named as in Hugging Face's checkpoints.

RoBERTa and XLM-R are the same network, except that their positions begin after the padding id.
Loading leaves out the rows before that.
"""

import dataclasses
import re
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Bool, Float, Int

from dsi_t5x.errors import DsiError
from dsi_t5x.nn import hub
from dsi_t5x.nn.layers import Dense, Table, padded_rows, vector
from dsi_t5x.nn.t5_stacks import PaddingBias
from dsi_t5x.settings import BertConfig

FAMILIES = ("bert", "roberta", "xlm-roberta")
_POSITIONS = "embeddings_position_embeddings/embedding"


class Affine(Dense):
    """A matrix product with a bias."""

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch features"]:
        return super().__call__(x) + vector("bias", self.features, self.axes[1]).astype(x.dtype)


class LayerNorm(nn.Module):
    epsilon: float

    @nn.compact
    def __call__(self, x: Float[Array, "*batch dim"]) -> Float[Array, "*batch dim"]:
        scale, bias = vector("scale", x.shape[-1], "embed", 1), vector("bias", x.shape[-1], "embed")
        centred = x.astype(jnp.float32) - jnp.mean(x, -1, jnp.float32, keepdims=True)
        variance = jnp.mean(jnp.square(centred), axis=-1, keepdims=True)
        return (centred * jax.lax.rsqrt(variance + self.epsilon) * scale + bias).astype(x.dtype)


class BertLayer(nn.Module):
    config: BertConfig

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch length dim"], padding: PaddingBias
    ) -> Float[Array, "batch length dim"]:
        config, dim = self.config, self.config.hidden_size
        queries, keys, values = (
            Affine(dim, dim, ("embed", "joined_kv"), name=f"attention_self_{name}")(x)
            .reshape(*x.shape[:2], config.num_attention_heads, -1)
            .swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        logits = jnp.einsum("bhqd,bhkd->bhqk", queries * queries.shape[-1] ** -0.5, keys)
        heads = jnp.einsum("bhqk,bhkd->bhqd", nn.softmax(logits + padding).astype(x.dtype), values)
        joined = heads.swapaxes(1, 2).reshape(x.shape)
        x = self._add_and_norm(x, joined, "joined_kv", "attention_output")
        hidden = Affine(dim, config.intermediate_size, ("embed", "mlp"), name="intermediate_dense")
        return self._add_and_norm(x, nn.gelu(hidden(x), approximate=False), "mlp", "output")

    def _add_and_norm(
        self,
        x: Float[Array, "*batch dim"],
        update: Float[Array, "*batch width"],
        axis: str,
        name: str,
    ) -> Float[Array, "*batch dim"]:
        x += Affine(update.shape[-1], x.shape[-1], (axis, "embed"), name=f"{name}_dense")(update)
        return LayerNorm(self.config.layer_norm_eps, name=f"{name}_LayerNorm")(x)


class Bert(nn.Module):
    config: BertConfig
    dtype: str = "float32"

    @nn.compact
    def __call__(
        self,
        tokens: Int[Array, "batch length"],
        padding: PaddingBias,
        is_second: Bool[Array, "batch length"] | None = None,
    ) -> Float[Array, "batch length dim"]:
        """`is_second` marks the second text of a pair."""
        config, types = self.config, jnp.zeros(1, int) if is_second is None else is_second * 1
        x = jnp.zeros(())
        for name, rows, axis, ids in (
            ("word", padded_rows(config.vocab_size), "vocab", tokens),
            ("position", config.max_position_embeddings, "length", jnp.arange(tokens.shape[1])),
            ("token_type", config.type_vocab_size, "length", types),
        ):
            table = Table(
                rows, config.hidden_size, row_axis=axis, name=f"embeddings_{name}_embeddings"
            )
            x += table().take(ids, axis=0, mode="clip")
        x = LayerNorm(config.layer_norm_eps, name="embeddings_LayerNorm")(x).astype(self.dtype)
        for i in range(config.num_hidden_layers):
            x = BertLayer(config, name=f"layer_{i}")(x, padding)
        return x


def pretrained_config(model: str) -> BertConfig:
    config = hub.read_config(model, *FAMILIES)
    for key, expected in (("hidden_act", "gelu"), ("position_embedding_type", "absolute")):
        if config.get(key, expected) != expected:
            raise DsiError(f"model {model!r} has {key} {config[key]!r}; choose a standard BERT")
    if config["model_type"] != "bert":
        config["max_position_embeddings"] -= config.get("pad_token_id", 1) + 1
    fields = (field.name for field in dataclasses.fields(BertConfig))
    return BertConfig(**{name: config[name] for name in fields if name in config})


def rename(weights: Mapping[str, np.ndarray], config: BertConfig) -> dict[str, np.ndarray]:
    """Returns a Hugging Face BERT's tensors under our names, without its pooler or task heads."""
    found = {}
    for name, tensor in weights.items():
        match = re.fullmatch(
            r"(?:bert\.|roberta\.)?(?:encoder\.layer\.(\d+)\.|(?=embeddings))(.+)\.(\w+)", name
        )
        if not match or match[3] == "position_ids":
            continue
        layer, module, kind = match.groups()
        if kind in ("bias", "beta"):
            leaf = "bias"
        elif module.endswith("LayerNorm"):
            leaf = "scale"
        elif module.endswith("embeddings"):
            leaf = "embedding"
        else:
            leaf, tensor = "kernel", tensor.T
        parent = f"layer_{layer}/" if layer else ""
        path = f"{parent}{module.replace('.', '_')}/{leaf}"
        found[path] = tensor[-config.max_position_embeddings :] if path == _POSITIONS else tensor
    return found
