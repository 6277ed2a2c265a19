"""A cross-encoder: a BERT that reads a query and a passage together, and gives one score."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int

from dsi_t5x.errors import DsiError
from dsi_t5x.nn import bert, hub
from dsi_t5x.nn.batching import Tokens, run_batches
from dsi_t5x.nn.params import Params, matching
from dsi_t5x.nn.t5_stacks import padding_bias
from dsi_t5x.nn.text_encoder import read_pretrained
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.settings import BertConfig, Encoder

_QUERY_TOKENS, _LENGTH_STEP = 64, 64


class _Network(nn.Module):
    config: BertConfig
    separator: int

    @nn.compact
    def __call__(self, tokens: Int[Array, "batch length"]) -> Float[Array, " batch"]:
        is_passage = jnp.arange(tokens.shape[1]) > (tokens == self.separator).argmax(1)[:, None]
        states = bert.Bert(self.config, name="bert")(tokens, padding_bias(tokens), is_passage)
        dim, axes = self.config.hidden_size, ("embed", "mlp")
        pooled = jnp.tanh(bert.Affine(dim, dim, axes, name="pooler")(states[:, 0]))
        return bert.Affine(dim, 1, axes, name="classifier")(pooled)[:, 0]


@dataclasses.dataclass(frozen=True, eq=False)
class CrossEncoder:
    network: _Network
    params: Params
    tokenizer: Tokenizer

    @classmethod
    def from_pretrained(cls, model: str) -> Self:
        hub.read_config(model, "bert")
        weights, tokenizer = hub.read_weights(model), Tokenizer.from_pretrained(model)
        if len(weights.get("classifier.weight", ())) != 1:
            raise DsiError(
                f"model {model!r} gives no single score for a pair of texts; choose a "
                "cross-encoder, such as cross-encoder/ms-marco-MiniLM-L6-v2"
            )
        network = _Network(bert.pretrained_config(model), tokenizer.end)
        tensors = dict(read_pretrained(Encoder(bert=network.config), model, tokenizer))
        for ours, theirs in {"pooler": "bert.pooler.dense", "classifier": "classifier"}.items():
            tensors[f"{ours}/kernel"] = weights[f"{theirs}.weight"].T
            tensors[f"{ours}/bias"] = weights[f"{theirs}.bias"]
        shapes = jax.eval_shape(network.init, jax.random.key(0), np.ones((1, 1), np.int32))
        return cls(network, jax.device_put(matching(shapes["params"], tensors, model)), tokenizer)

    def score(self, queries: Sequence[str], passages: Sequence[str]) -> Float[np.ndarray, " pairs"]:
        """Returns the logit of each pair. A passage that does not fit is cut."""
        tokenizer, limit = self.tokenizer, self.network.config.max_position_embeddings
        asked = tokenizer.frame("", tokenizer.encode(queries), _QUERY_TOKENS)
        inputs: list[Tokens] = [
            [*[*query, *text][: limit - 1], tokenizer.end]
            for query, text in zip(asked, tokenizer.encode(passages), strict=True)
        ]
        scores, lengths = np.zeros(len(inputs)), [*range(_LENGTH_STEP, limit, _LENGTH_STEP), limit]
        program = functools.partial(_score, self.network, self.params)
        for positions, logits in run_batches(program, inputs, None, lengths):
            scores[positions] = logits[: len(positions)]
        return scores


@functools.partial(jax.jit, static_argnums=0)
def _score(
    network: _Network, params: Params, tokens: Int[Array, "batch length"]
) -> Float[Array, " batch"]:
    return network.bind({"params": params})(tokens)
