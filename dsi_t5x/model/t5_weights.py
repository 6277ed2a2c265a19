"""The weights that training starts from: a Hugging Face T5's, or random ones."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import Float, PRNGKeyArray

from dsi_t5x.errors import DsiError
from dsi_t5x.model import hub
from dsi_t5x.model.t5 import T5, Params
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
    """The `T5Config` fields that a pretrained model's `config.json` states."""
    config = hub.read_config(model, "t5")
    feed_forward = config.get("feed_forward_proj", "relu")
    if feed_forward not in _ACTIVATIONS:
        raise DsiError(f"model {model!r} uses {feed_forward!r}; choose a T5 1.0 or 1.1 model")
    sizes = {ours: config[theirs] for ours, theirs in _SIZES.items() if config.get(theirs)}
    # Transformers 5 saves every T5 as tied, and records T5 1.1 by its unscaled outputs instead.
    tied = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    return {
        "num_decoder_layers": config.get("num_layers"),
        "mlp_activations": _ACTIVATIONS[feed_forward],
        "logits_via_embedding": tied,
        **sizes,
    }


def random_params(network: T5, key: PRNGKeyArray) -> Params:
    tokens = np.ones((1, 1), np.int32)
    return dict(network.init(key, tokens, tokens)["params"])


def read_hugging_face(model: str, config: T5Config) -> dict[str, np.ndarray]:
    """A Hugging Face T5's tensors, under our names and in our orientation."""
    weights = hub.read_weights(model)
    found = rename(weights, config)
    if (output_rows := weights.get("lm_head.weight", weights.get("shared.weight"))) is not None:
        found["logits_dense/kernel"] = output_rows.T
    return found


def pretrained_params(
    network: T5,
    model: str,
    tensors: Mapping[str, np.ndarray],
    spellings: Sequence[Sequence[int]] = (),
    seed: int = 0,
) -> Params:
    """The network's weights from the `tensors` of `model`, with the docid rows that it lacks.

    `spellings[t]` holds the text tokens that spell docid token `t`.
    """
    found = dict(tensors)
    spellings = list(itertools.islice(itertools.cycle(spellings), network.docid_rows))
    if spellings:
        text_tables = {"docid_embedder/embedding": found.get("token_embedder/embedding")}
        if (kernel := found.get("logits_dense/kernel")) is not None:
            text_tables["docid_logits/embedding"] = kernel.T
        elif "docid_logits/embedding" in found:  # A network that writes no text keeps no such rows.
            text_tables["docid_logits/embedding"] = np.zeros_like(found["token_embedder/embedding"])
        for name, text_rows in text_tables.items():
            if text_rows is not None:
                old = found.get(name, text_rows[:0])
                new = _docid_rows(text_rows, spellings, seed)[len(old) :]
                found[name] = np.concatenate([old, new])

    return matching(jax.eval_shape(lambda: random_params(network, jax.random.key(0))), found, model)


def matching(shapes: Params, found: Mapping[str, np.ndarray], model: str) -> Params:
    """The tree of `shapes`, filled from the tensors `found` in `model`."""
    params = {}
    for name, wanted in traverse_util.flatten_dict(shapes, sep="/").items():
        if name not in found or found[name].shape != wanted.shape:
            has = f"has shape {found[name].shape}" if name in found else "has none"
            raise DsiError(
                f"the network needs {name} of shape {wanted.shape}, and model {model!r} {has}; "
                "choose a whole model, and leave its sizes as they are"
            )
        params[name] = found[name]
    return traverse_util.unflatten_dict(params, sep="/")


def rename(weights: Mapping[str, np.ndarray], config: T5Config) -> dict[str, np.ndarray]:
    """Those tensors of a Hugging Face T5's stacks and word table that `weights` has."""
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
    found = {
        ours: weights[f"{theirs}.weight"].T
        for ours, theirs in names.items()
        if f"{theirs}.weight" in weights
    }
    if (
        rows := weights.get("shared.weight", weights.get("encoder.embed_tokens.weight"))
    ) is not None:
        found["token_embedder/embedding"] = rows
    return found


def _docid_rows(
    text_rows: Float[np.ndarray, "vocab dim"], spellings: Sequence[Sequence[int]], seed: int
) -> Float[np.ndarray, "docid_tokens dim"]:
    """Starts each docid token as the text that spells it, so that "7" is T5's own "7".

    A token of several pieces gets their mean, and noise for the variance that the mean has lost.
    The noise also parts tokens whose pieces are the same.
    """
    rng = np.random.default_rng(seed)
    rows = np.stack([text_rows[list(pieces)].mean(axis=0) for pieces in spellings])
    lost = np.array([1 - 1 / len(pieces) for pieces in spellings], np.float32)
    noise = rng.standard_normal(rows.shape, np.float32) * text_rows.std(axis=0)
    return rows + np.sqrt(lost)[:, None] * noise
