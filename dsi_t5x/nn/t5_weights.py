"""A Hugging Face T5's sizes and tensors, under our names."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dsi_t5x.errors import DsiError
from dsi_t5x.nn import hub
from dsi_t5x.settings import T5Config

_ACTIVATIONS = {"relu": ("relu",), "gated-gelu": ("gelu", "linear")}
_SIZES = {
    "vocab_size": "vocab_size",
    "emb_dim": "d_model",
    "num_heads": "num_heads",
    "head_dim": "d_kv",
    "mlp_dim": "d_ff",
    "num_encoder_layers": "num_layers",
    "num_decoder_layers": "num_decoder_layers",
    "relative_buckets": "relative_attention_num_buckets",
    "relative_max_distance": "relative_attention_max_distance",
}
# Our sublayers in order, each as (its norm, itself, its name in a Hugging Face block).
_MLP = ("pre_mlp_layer_norm", "mlp", "DenseReluDense")
_SUBLAYERS = {
    "encoder": [("pre_attention_layer_norm", "attention", "SelfAttention"), _MLP],
    "decoder": [
        ("pre_self_attention_layer_norm", "self_attention", "SelfAttention"),
        ("pre_cross_attention_layer_norm", "encoder_decoder_attention", "EncDecAttention"),
        _MLP,
    ],
}
_KERNELS = {"query": "q", "key": "k", "value": "v", "out": "o"} | {
    name: name for name in ("wi", "wi_0", "wi_1", "wo")
}


def pretrained_sizes(model: str) -> dict[str, Any]:
    """Returns the `T5Config` fields that a pretrained model's `config.json` states."""
    config = hub.read_config(model, "t5", "mt5")
    feed_forward = config.get("feed_forward_proj", "relu")
    if feed_forward not in _ACTIVATIONS:
        raise DsiError(f"model {model!r} uses {feed_forward!r}; choose a T5 1.0 or 1.1 model")
    sizes = {ours: config[theirs] for ours, theirs in _SIZES.items() if config.get(theirs)}
    # Transformers 5 saves every T5 as tied, and records T5 1.1 by its unscaled outputs instead.
    tied = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    tied = tied and config["model_type"] == "t5"  # No mT5 is tied, whatever it says.
    return {
        "num_decoder_layers": config.get("num_layers"),
        "mlp_activations": _ACTIVATIONS[feed_forward],
        "logits_via_embedding": tied,
        **sizes,
    }


def their_sizes(config: T5Config) -> dict[str, Any]:
    """Returns the fields of a Hugging Face `config.json` for these sizes."""
    kinds = {activations: name for name, activations in _ACTIVATIONS.items()}
    if config.mlp_activations not in kinds:
        raise DsiError(f"Transformers has no T5 with the activations {config.mlp_activations}")
    sizes = {theirs: getattr(config, ours) for ours, theirs in _SIZES.items()}
    return sizes | {"feed_forward_proj": kinds[config.mlp_activations]}


def read_hugging_face(model: str, config: T5Config) -> dict[str, np.ndarray]:
    """Returns a Hugging Face T5's tensors, under our names and in our orientation."""
    weights = hub.read_weights(model)
    found = rename(weights, config)
    if (output_rows := weights.get("lm_head.weight", weights.get("shared.weight"))) is not None:
        found["logits_dense/kernel"] = output_rows.T
    return found


def their_names(config: T5Config) -> dict[str, str]:
    """Returns the module of each tensor in a Hugging Face T5's stacks, by our name for it."""
    names = {}
    for stack, layers in (
        ("encoder", config.num_encoder_layers),
        ("decoder", config.num_decoder_layers),
    ):
        names[f"{stack}/{stack}_norm/scale"] = f"{stack}.final_layer_norm"
        names[f"{stack}/relpos_bias/rel_embedding"] = (
            f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"
        )
        for layer in range(layers):
            for i, (norm, sublayer, their_sublayer) in enumerate(_SUBLAYERS[stack]):
                ours, theirs = f"{stack}/layers_{layer}", f"{stack}.block.{layer}.layer.{i}"
                names[f"{ours}/{norm}/scale"] = f"{theirs}.layer_norm"
                for kernel, their_kernel in _KERNELS.items():
                    names[f"{ours}/{sublayer}/{kernel}/kernel"] = (
                        f"{theirs}.{their_sublayer}.{their_kernel}"
                    )
    return names


def rename(weights: Mapping[str, np.ndarray], config: T5Config) -> dict[str, np.ndarray]:
    """Returns those tensors of a Hugging Face T5's stacks and word table that `weights` has."""
    found = {
        ours: weights[f"{theirs}.weight"].T
        for ours, theirs in their_names(config).items()
        if f"{theirs}.weight" in weights
    }
    rows = weights.get("shared.weight", weights.get("encoder.embed_tokens.weight"))
    return found if rows is None else found | {"token_embedder/embedding": rows}
