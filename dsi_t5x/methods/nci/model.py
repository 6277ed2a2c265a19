"""NCI's settings, consistency loss, initial weights and growth."""

from typing import Annotated

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.nci.network import AdaptiveT5
from dsi_t5x.models.base import Batch, acting, random_params_except, shapes
from dsi_t5x.models.choice import MODELS
from dsi_t5x.models.growth import GrowingModel
from dsi_t5x.models.losses import cross_entropy, summarise
from dsi_t5x.models.t5.model import T5Model
from dsi_t5x.nn.layers import mask_bias
from dsi_t5x.nn.params import Params, Tensors, matching
from dsi_t5x.sections import NonNegative, Scope, Scopes, Size, scopes_of, section
from dsi_t5x.settings import Clustering, Codes, Docids, Loss, Ranking, Settings, T5Config

_MOST_MATRICES = 2_048


@section("nci", Scope.RUN)
class Nci:
    """These set the depth of the adaptor, and the weight of the loss between two dropout passes."""

    adaptor_layers: Annotated[Size, Scope.RUN | Scope.PER_RUN | Scope.PER_MODEL] = 1
    consistency_weight: NonNegative = 0.15


class NciModel(T5Model):
    def __post_init__(self) -> None:
        if self.settings.tasks.writes_text or self.settings.docids.as_text:
            raise DsiError("nci writes docid tokens and no text; use --recipe paper or qg")
        super().__post_init__()

    @classmethod
    def scopes(cls, settings: Settings, docids: str) -> Scopes:
        sections = Docids, Clustering, Codes, T5Config, Loss, Ranking, Nci
        return acting(settings, docids, scopes_of(*sections))

    def network(self, trie: Trie) -> AdaptiveT5:
        if trie.num_tokens * trie.depth > _MOST_MATRICES:
            raise DsiError(
                f"nci has a square matrix for each of {trie.num_tokens:,} docid tokens at each of "
                f"{trie.depth} positions, and takes {_MOST_MATRICES:,} in all; use semantic docids"
            )
        layers = self.settings[Nci].adaptor_layers
        return AdaptiveT5(
            self.settings.network, trie.num_tokens, depth=trie.depth, adaptor_layers=layers
        )

    def token_loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        """Averages the cross-entropy of two dropout passes, and adds their consistency loss."""
        weight = self.settings[Nci].consistency_weight
        if key is None or not (weight and self.settings.network.dropout_rate):
            return super().token_loss(params, trie, batch, key)
        network = self.network(trie).bind({"params": params}, rngs={"dropout": key})
        twice = lambda side: jnp.repeat(batch[f"{side}_input_tokens"], 2, axis=0)
        logits, states = network.logits_and_states(twice("encoder"), twice("decoder"), True)
        weights = jnp.asarray(batch["decoder_loss_weights"])
        labels, counts = jnp.repeat(self.docids(batch), 2, 0), weights.sum(axis=1)

        def by_example(values: Float[Array, "passes targets"]) -> Float[Array, " batch"]:
            return (values.reshape(len(weights), 2, -1).mean(axis=1) * weights).sum(axis=1)

        entropy = by_example(cross_entropy(logits, labels, self.settings.loss))
        apart = by_example(consistency(states.astype(jnp.float32), jnp.repeat(weights, 2, 0)))
        summarise("loss", entropy, counts)
        summarise("consistency", apart, counts)
        summarise("accuracy", by_example((logits.argmax(-1) == labels).astype(float)), counts)
        return (entropy + weight * apart).sum() / counts.sum()

    def first_weights(self, pretrained: Tensors, table: DocidTable, seed: int) -> Params:
        """Each position's rows start as the paper's shared ones do, and the adaptor at random."""
        if not pretrained:
            return self.random_params(table.trie, seed)
        if "adaptor_memory/embedding" in pretrained:  # They are from a checkpoint of this model.
            name = str(self.settings.pretrained.weights)
            return matching(shapes(self, table.trie), pretrained, name)
        plain = T5Model(self.settings, self.tokenizer).first_weights(pretrained, table, seed)
        rows = plain.pop("docid_logits", plain["docid_embedder"])
        plain |= {f"rows_{position}": rows for position in range(table.depth)}
        return plain | random_params_except(self, table.trie, seed, plain)

    grow = GrowingModel.grow  # New tokens and new positions get random weights.


def consistency(
    states: Float[Array, "passes targets dim"], weights: Int[Array, "passes targets"]
) -> Float[Array, "passes targets"]:
    """Returns, at each position, the cross-entropy of finding a state's twin among the others.

    Rows `2i` and `2i + 1` are the two passes of one example. A docid that has ended is no rival.
    """
    rows = jnp.arange(len(states))
    logits = jnp.einsum("apd,bpd->apb", states, states) / states.shape[-1]
    logits += mask_bias((rows[:, None, None] != rows) & (weights.T > 0))
    return -jax.nn.log_softmax(logits)[rows, :, rows ^ 1]


MODELS["nci"] = NciModel
