"""Our network, loss and beam search, in the shape that T5X trains and decodes."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import flax
import jax
import jax.numpy as jnp
from clu.metrics import Average
from flax.linen.partitioning import AxisMetadata
from jaxtyping import Array, Float, Int, PRNGKeyArray
from t5x import metrics, models, optimizers

from dsi_t5x.docids.trie import Trie
from dsi_t5x.evaluation.measures import DEPTH
from dsi_t5x.mixture.vocabularies import FEATURES, FeatureConverter
from dsi_t5x.models.base import Batch, Model, random_variables
from dsi_t5x.models.decoding import beam_width, decode
from dsi_t5x.models.losses import objective
from dsi_t5x.nn.params import Params
from dsi_t5x.t5x_bridge.optimizer import PLAIN_AXES
from dsi_t5x.training.widths import tiled

Variables = Mapping[str, Any]


class DsiModel(models.EncoderDecoderModel):
    """The trie travels in `flax_mutables`, so that it is no constant of the compiled program."""

    def __init__(
        self,
        model: Model,
        trie: Trie,
        optimizer_def: optimizers.OptimizerDef | None = None,
        hits: int = DEPTH,
        tasks: Sequence[str] = (),
    ) -> None:
        """`tasks` has the names that a batch's feature `task` counts through."""
        vocabularies = FEATURES["inputs"].vocabulary, FEATURES["targets"].vocabulary
        super().__init__(model.network(trie), *vocabularies, optimizer_def)
        self.model, self.trie, self._tasks = model, trie, tasks
        self.beams = beam_width(model, trie, hits)
        self.FEATURE_CONVERTER_CLS = functools.partial(FeatureConverter, model)

    def get_initial_variables(
        self, rng: PRNGKeyArray, input_shapes: Any = None, input_types: Any = None
    ) -> Variables:
        """Random weights, and room for the trie and any reference. `StateInitializer` fills them.

        A reference is sharded and saved as the weights are, and no optimizer can move it.
        """
        arrays, variables = self.trie.arrays(), random_variables(self.model, self.trie, rng)
        if self.model.settings.loss.reference and self.optimizer_def:
            variables |= {
                "reference": variables["params"],
                "reference_axes": variables["params_axes"],
            }
        return flax.core.freeze(
            {
                **variables,
                "trie": jax.tree.map(jnp.zeros_like, arrays),
                "trie_axes": {
                    f"{name}_axes": AxisMetadata(PLAIN_AXES[: array.ndim])
                    for name, array in arrays.items()
                },
            }
        )

    def loss_fn(
        self,
        params: Params,
        batch: Batch,
        dropout_rng: PRNGKeyArray | None,
        flax_mutables: Variables | None = None,
    ) -> tuple[Float[Array, ""], Any]:
        """T5X adds up the microbatches, so each counts for its share of the batch's tokens."""
        trie = self.trie.with_arrays(flax_mutables["trie"]) if flax_mutables else self.trie
        frozen = {n: jax.lax.stop_gradient(params[n]) for n in self.model.frozen() & set(params)}
        model = dataclasses.replace(self.model, reference=(flax_mutables or {}).get("reference"))
        params = {**params, **frozen}
        loss, summaries = objective(model, params, trie, tiled(batch), dropout_rng)
        loss *= jnp.sum(batch.get("share", 1.0))
        logged = {
            "loss": metrics.AveragePerStep(total=loss),
            "timing/steps_per_second": metrics.StepsPerTime.from_model_output(),
        }
        for name, (totals, counts) in summaries.items():
            logged.setdefault(name, Average(totals.sum(), counts.sum()))
            for number, task in enumerate(self._tasks if dropout_rng is not None else ()):
                is_own = batch.get("task", -1) == number
                logged[f"{name}/{task}"] = Average((totals * is_own).sum(), (counts * is_own).sum())
        return loss, logged if flax_mutables is None else (logged, flax_mutables)

    def eval_fn(
        self, params: Params, batch: Batch, flax_mutables: Variables | None = None
    ) -> tuple[Float[Array, ""], Any]:
        loss, logged = self.loss_fn(params, batch, None, flax_mutables)
        return loss, logged if flax_mutables is None else logged[0]

    def score_batch(self, params: Params, batch: Batch) -> Float[Array, " batch"]:
        return self.model.log_probs(params, self.trie, batch)

    def predict_batch(
        self, params: Params, batch: Batch, rng: Any = None, *, flax_mutables: Variables
    ) -> Int[Array, "batch beams depth"]:
        return self.predict_batch_with_aux(params, batch, flax_mutables=flax_mutables)[0]

    def predict_batch_with_aux(
        self, params: Params, batch: Batch, rng: Any = None, *, flax_mutables: Variables
    ) -> tuple[Int[Array, "batch beams depth"], dict[str, Float[Array, "batch beams"]]]:
        """Returns all beams, best last as T5X has it.

        An unfilled one is all padding, and scores -inf.
        """
        trie, settings = self.trie.with_arrays(flax_mutables["trie"]), self.model.settings
        _, scores, tokens = decode(self.model, self.beams, params, trie, tiled(batch))
        ids = jnp.where(jnp.isneginf(scores)[..., None], 0, tokens + settings.network.vocab_size)
        return ids[:, ::-1], {"scores": scores[:, ::-1]}
