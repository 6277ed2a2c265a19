"""The interface through which training and search see a model. `growth.py` has the other one."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable, Container, Mapping
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from dsi_t5x import own_code
from dsi_t5x.decoding.beam_search import Scorer
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import END, Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.models.passages import Embeddings, TokenizedCorpus
from dsi_t5x.models.reader import READERS, Reader
from dsi_t5x.nn.params import Params, Tensors, matching
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.sections import DECLARED, SECTIONS, Bindings, Scopes, scopes_of
from dsi_t5x.settings import (
    Architecture,
    Decoding,
    Generation,
    Loss,
    Optimizer,
    Pretrained,
    Settings,
    Tasks,
    Training,
)

Batch = Mapping[str, Array | np.ndarray]
"""SeqIO's encoder-decoder features, and the model's own. Search gives none of the decoder's.

In the decoder's features, docid token `t` has the id `settings.network.vocab_size + t`.
"""
NEGATIVES, MARGIN_UNIT = 4, 1_000
"""The feature `negatives` has that many docids, padded with END. `margins` has how far a teacher
puts the right docid above each, in thousandths."""
_BEAM_STEP, _NODES_OF_ONE_STEP, _WIDEST_BEAM = 16, 10_000, 64
"""Memory sets the widest: under T5X, each beam of a whole batch holds its children's rows."""


@dataclasses.dataclass(frozen=True)
class Model(abc.ABC):
    """A model needs the four abstract methods. It holds no weights, so it is static under jit."""

    settings: Settings
    tokenizer: Tokenizer
    training_key: PRNGKeyArray | None = dataclasses.field(default=None, compare=False, repr=False)
    """In a training step, its key for dropout. `log_probs` then reads a batch as `loss` does."""

    reference: Params | None = dataclasses.field(default=None, compare=False, repr=False)
    """In a training step with `Loss.reference`, the weights that the run began with."""

    table: Callable[[], DocidTable] | None = dataclasses.field(
        default=None, compare=False, repr=False
    )
    """Gives the docids, for a reader whose queries name documents."""

    scales_updates: ClassVar[bool] = True
    """Whether Adafactor moves each tensor in proportion to its size, so that zeros stay zero."""

    def __post_init__(self) -> None:
        if self.tokenizer.size > (size := self.settings.network.vocab_size):
            raise DsiError(
                f"the tokenizer has {self.tokenizer.size:,} tokens and the network {size:,}; "
                "choose the model's own tokenizer, or raise T5Config.vocab_size"
            )

    def changed(self, section: str, **values: object) -> Self:
        return dataclasses.replace(self, settings=self.settings.changed(section, **values))

    # The network.

    @abc.abstractmethod
    def network(self, trie: Trie) -> nn.Module:
        """Returns a module whose call, on encoder and decoder tokens, touches every parameter."""

    @abc.abstractmethod
    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        """Reads the inputs, and returns the way to score any node's children."""

    @abc.abstractmethod
    def log_probs(self, params: Params, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
        """Returns the log-probability of each example's targets."""

    @abc.abstractmethod
    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        """Returns the model's own loss. `key` is for dropout."""

    @functools.cached_property
    def reader(self) -> Reader:
        """What it reads of a query."""
        kind = own_code.choose(self.settings.tasks.queries, READERS, "kind of query")
        return kind(self.settings, self.tokenizer, self.table)

    def docids(self, batch: Batch) -> Int[Array, "batch targets"]:
        """Returns each example's docid, as the trie's tokens."""
        return jnp.maximum(batch["decoder_target_tokens"] - self.settings.network.vocab_size, END)

    def beam_size(self, nodes: int) -> int:
        """Returns the beam for a trie of this size, if `Decoding.beam_size` leaves it open."""
        steps = max(1, round(math.sqrt(nodes / _NODES_OF_ONE_STEP)))
        return min(_BEAM_STEP * steps, _WIDEST_BEAM)

    def frozen(self) -> set[str]:
        """Names the top-level parameters that training leaves as they are."""
        return set()

    def refreshed(self, params: Params, trie: Trie) -> Params:
        """Computes again any frozen parameters that follow from the others, and returns those.

        Both runners call it before trained weights are searched or saved. It must trace under jit.
        """
        return {}

    # Its settings and first weights.

    @classmethod
    def scopes(cls, settings: Settings, docids: str) -> Scopes:
        """Returns the settings that act on this model with these docids, and where each does."""
        return scopes_of(*SECTIONS.values(), without={"Architecture.module"})

    @classmethod
    def implied_settings(cls, pretrained: str) -> Bindings:
        """Returns the settings that come with a model on the Hugging Face hub or in a folder."""
        return {}

    def read_pretrained(self) -> Tensors:
        """Reads the tensors of `Pretrained.weights`, under the network's names."""
        weights = self.settings.pretrained.weights
        raise DsiError(f"this model cannot start from {weights!r}; bind Pretrained.weights = None")

    def random_params(self, trie: Trie, seed: int) -> Params:
        return _random_params(self, trie, jax.random.key(seed))

    def first_weights(self, pretrained: Tensors, table: DocidTable, seed: int) -> Params:
        """Returns the initial weights, before any warm start.

        Without pretrained ones, they are random.
        """
        if not pretrained:
            return self.random_params(table.trie, seed)
        return matching(shapes(self, table.trie), pretrained, str(self.settings.pretrained.weights))

    def warm_start(
        self,
        params: Params,
        corpus: TokenizedCorpus,
        table: DocidTable,
        embed: Callable[[], Embeddings],
        seed: int,
    ) -> Params:
        """Adds to the initial weights whatever can be computed from the corpus before training."""
        return params


def random_variables(model: Model, trie: Trie, key: PRNGKeyArray) -> PyTree:
    """Returns the parameters, and their logical axes."""
    tokens = np.ones((1, 1), np.int32)
    return model.network(trie).init(key, tokens, tokens)


def shapes(model: Model, trie: Trie) -> Params:
    return jax.eval_shape(lambda: random_variables(model, trie, jax.random.key(0)))["params"]


def random_params_except(model: Model, trie: Trie, seed: int, names: Container[str]) -> Params:
    """Draws the other top-level parameters. Under jit, those that are left out cost nothing."""
    drawn = lambda trie: {
        n: v for n, v in model.random_params(trie, seed).items() if n not in names
    }
    return jax.jit(drawn)(trie)


@functools.partial(jax.jit, static_argnums=0)
def _random_params(model: Model, trie: Trie, key: PRNGKeyArray) -> Params:
    return random_variables(model, trie, key)["params"]


def acting(settings: Settings, docids: str, scopes: Scopes) -> Scopes:
    """Returns the `scopes` whose conditions hold, and those that every model applies."""
    common = Architecture, Pretrained, Tasks, Generation, Loss, Optimizer, Training, Decoding
    optional = {"Architecture.module", "Tasks.queries", "Tasks.docid_prompt"}
    optional |= {"Loss.z_loss", "Loss.label_smoothing"}
    every = scopes_of(*common, without=optional) | scopes
    return {
        name: scope for name, scope in every.items() if DECLARED[name].when.holds(settings, docids)
    }
