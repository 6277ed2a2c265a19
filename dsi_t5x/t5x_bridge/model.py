"""Our network, loss and beam search, in the shape that T5X trains and decodes."""

from collections.abc import Mapping
from typing import Any

import flax
import jax
import jax.numpy as jnp
import seqio
from flax.linen.partitioning import AxisMetadata
from jaxtyping import Array, Float, Int, PRNGKeyArray
from t5x import adafactor, metrics, models

from dsi_t5x import networks
from dsi_t5x.docids.trie import Trie
from dsi_t5x.evaluation.measures import DEPTH
from dsi_t5x.model.loss import Batch
from dsi_t5x.model.t5 import T5, Params
from dsi_t5x.retriever import beam_width, generate
from dsi_t5x.settings import Decoding

Variables = Mapping[str, Any]


class DsiModel(models.EncoderDecoderModel):
    """The trie travels in `flax_mutables`, so that it is no constant of the compiled program."""

    def __init__(
        self,
        network: networks.Network,
        trie: Trie,
        decoding: Decoding,
        vocabulary: seqio.Vocabulary,
    ) -> None:
        plain_axes = dict.fromkeys(("length", "stack"), adafactor.FactorDim.NONE)
        rules = adafactor.standard_logical_factor_rules().copy(plain_axes)
        optimizer = adafactor.Adafactor(
            decay_rate=0.8,
            logical_factor_rules=rules,
            multiply_by_parameter_scale=isinstance(network, T5),
        )
        super().__init__(network, vocabulary, vocabulary, optimizer)
        self.trie = trie
        self._decoding = decoding

    def get_initial_variables(
        self, rng: PRNGKeyArray, input_shapes: Any = None, input_types: Any = None
    ) -> Variables:
        """Random weights and room for the trie. `StateInitializer` fills in both."""
        arrays = self.trie.arrays()
        return flax.core.freeze(
            {
                **networks.random_variables(self.module, rng),
                "trie": jax.tree.map(jnp.zeros_like, arrays),
                "trie_axes": {f"{name}_axes": AxisMetadata(("length",)) for name in arrays},
            }
        )

    def loss_fn(
        self,
        params: Params,
        batch: Batch,
        dropout_rng: PRNGKeyArray | None,
        flax_mutables: Variables | None = None,
    ) -> tuple[Float[Array, ""], Any]:
        trie = self.trie.with_arrays(flax_mutables["trie"]) if flax_mutables else self.trie
        loss = networks.loss(self.module, params, trie, batch, dropout_rng)
        examples = jnp.array(len(batch["encoder_input_tokens"]))
        summaries = {
            "loss": metrics.AveragePerStep(total=loss),
            "timing/seqs_per_second": metrics.TimeRate.from_model_output(numerator=examples),
            "timing/steps_per_second": metrics.StepsPerTime.from_model_output(),
        }
        return loss, summaries if flax_mutables is None else (summaries, flax_mutables)

    def score_batch(self, params: Params, batch: Batch) -> Float[Array, " batch"]:
        return networks.log_probs(self.module, params, self.trie, batch)

    def predict_batch(
        self, params: Params, batch: Batch, rng: Any = None, *, flax_mutables: Variables
    ) -> Int[Array, "batch beams depth"]:
        return self.predict_batch_with_aux(params, batch, flax_mutables=flax_mutables)[0]

    def predict_batch_with_aux(
        self, params: Params, batch: Batch, rng: Any = None, *, flax_mutables: Variables
    ) -> tuple[Int[Array, "batch beams depth"], dict[str, Float[Array, "batch beams"]]]:
        """All beams, best last as T5X has it. An unfilled one is all padding, and scores -inf."""
        _, scores, tokens = generate(
            self.module,
            params,
            self.trie.with_arrays(flax_mutables["trie"]),
            batch["encoder_input_tokens"],
            num_beams=beam_width(self._decoding, self.trie, DEPTH),
            constrained=self._decoding.constrained,
        )
        ids = jnp.where(jnp.isneginf(scores)[..., None], 0, tokens + self.module.config.vocab_size)
        return ids[:, ::-1], {"scores": scores[:, ::-1]}
