"""BERT, for inference. Modules are named as in Hugging Face's checkpoints."""

import dataclasses
import re
from typing import Self

import jax.numpy as jnp
from flax import linen as nn
from flax import traverse_util
from jaxtyping import Array, Bool, Float, Int

from dsi_t5x.errors import DsiError
from dsi_t5x.model import hub
from dsi_t5x.model.layers import mask_bias
from dsi_t5x.model.t5 import Params


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertConfig:
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12

    @classmethod
    def from_pretrained(cls, model: str) -> Self:
        config = hub.read_config(model, "bert")
        for key, expected in (("hidden_act", "gelu"), ("position_embedding_type", "absolute")):
            if config.get(key, expected) != expected:
                raise DsiError(f"model {model!r} has {key} {config[key]!r}; choose a standard BERT")
        return cls(**{f.name: config[f.name] for f in dataclasses.fields(cls) if f.name in config})


class BertLayer(nn.Module):
    config: BertConfig

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch length dim"], padding: Float[Array, "batch 1 1 length"]
    ) -> Float[Array, "batch length dim"]:
        config = self.config
        queries, keys, values = (
            nn.Dense(config.hidden_size, name=f"attention_self_{name}")(x)
            .reshape(*x.shape[:2], config.num_attention_heads, -1)
            .swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        logits = jnp.einsum("bhqd,bhkd->bhqk", queries * queries.shape[-1] ** -0.5, keys)
        heads = jnp.einsum("bhqk,bhkd->bhqd", nn.softmax(logits + padding), values)
        x = self._add_and_norm(x, heads.swapaxes(1, 2).reshape(x.shape), "attention_output")
        hidden = nn.Dense(config.intermediate_size, name="intermediate_dense")(x)
        return self._add_and_norm(x, nn.gelu(hidden, approximate=False), "output")

    def _add_and_norm(
        self, x: Float[Array, "*batch dim"], update: Float[Array, "*batch width"], name: str
    ) -> Float[Array, "*batch dim"]:
        x += nn.Dense(self.config.hidden_size, name=f"{name}_dense")(update)
        return nn.LayerNorm(self.config.layer_norm_eps, name=f"{name}_LayerNorm")(x)


class Bert(nn.Module):
    config: BertConfig

    @nn.compact
    def __call__(
        self, tokens: Int[Array, "batch length"], is_text: Bool[Array, "batch length"]
    ) -> Float[Array, "batch length dim"]:
        config = self.config
        x = jnp.zeros(())
        for name, rows, ids in (
            ("word", config.vocab_size, tokens),
            ("position", config.max_position_embeddings, jnp.arange(tokens.shape[1])),
            ("token_type", config.type_vocab_size, jnp.zeros(1, int)),
        ):
            x += nn.Embed(rows, config.hidden_size, name=f"embeddings_{name}_embeddings")(ids)
        x = nn.LayerNorm(config.layer_norm_eps, name="embeddings_LayerNorm")(x)
        padding = mask_bias(is_text)[:, None, None, :]
        for i in range(config.num_hidden_layers):
            x = BertLayer(config, name=f"layer_{i}")(x, padding)
        return x


def pretrained_bert_params(model: str) -> Params:
    """A pretrained BERT's weights, without its pooler or task heads."""
    params = {}
    for name, tensor in hub.read_weights(model).items():
        match = re.fullmatch(
            r"(?:bert\.)?(?:encoder\.layer\.(\d+)\.|(?=embeddings))(.+)\.(\w+)", name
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
        parent = (f"layer_{layer}",) if layer else ()
        params[*parent, module.replace(".", "_"), leaf] = jnp.asarray(tensor)
    return traverse_util.unflatten_dict(params)
