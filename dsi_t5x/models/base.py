"""The interface through which training and search see a model. `growth.py` has the other one."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from dsi_t5x.decoding.beam_search import Scorer
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import END, Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.models.passages import Embeddings, TokenizedCorpus
from dsi_t5x.nn.embedder import Embedder
from dsi_t5x.nn.params import Params, Tensors, matching
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.settings import Bindings, Settings

Batch = Mapping[str, Array | np.ndarray]
"""SeqIO's encoder-decoder features, and the model's own. Search gives none of the decoder's.

In the decoder's features, docid token `t` has the id `settings.network.vocab_size + t`.
"""
QUERY_WORDS = 64
"""The width of the feature `words` in training."""
NEGATIVES, MARGIN_UNIT = 4, 1_000
"""The feature `negatives` has that many docids, padded with END. `margins` has how far a teacher
puts the right docid above each, in thousandths."""


@dataclasses.dataclass(frozen=True)
class Model(abc.ABC):
    """A model needs the four abstract methods. It holds no weights, so it is static under jit."""

    settings: Settings
    tokenizer: Tokenizer
    training_key: PRNGKeyArray | None = dataclasses.field(default=None, compare=False, repr=False)
    """In a training step, its key for dropout. `log_probs` then reads a batch as `loss` does."""

    table: DocidTable | None = dataclasses.field(default=None, compare=False, repr=False)
    """Where queries are histories, the docids that their items are read as."""

    warm_starts: ClassVar[bool] = False
    """Whether its first weights retrieve already. Training is then undone if it does harm."""
    starts_from_corpus: ClassVar[bool] = False
    """Whether those weights are computed with the docids, and so are kept in a prepared folder."""
    reads_document_words: ClassVar[bool] = False
    """Whether the indexing task has the feature `words`, as queries have."""
    scales_updates: ClassVar[bool] = True
    """Whether Adafactor moves each tensor in proportion to its size, so that zeros stay zero."""
    own_docids: ClassVar[str | None] = None
    """The name of its docids, if it computes them from each passage's text and takes no others."""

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
        """A module whose call, on encoder and decoder tokens, touches every parameter."""

    @abc.abstractmethod
    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        """Reads the inputs, and returns the way to score any node's children."""

    @abc.abstractmethod
    def log_probs(self, params: Params, trie: Trie, batch: Batch) -> Float[Array, " batch"]:
        """The log-probability of each example's targets."""

    @abc.abstractmethod
    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        """The model's own loss. `key` is for dropout."""

    @property
    def features(self) -> tuple[str, ...]:
        """What its loss reads of the mixture, beside the inputs and targets."""
        is_ranked = self.settings.ranking.t5_weight or self.settings.loss.function
        return ("is_document", "negatives", "margins") if is_ranked else ()

    def docids(self, batch: Batch) -> Int[Array, "batch targets"]:
        """Each example's docid, as the trie's tokens."""
        return jnp.maximum(batch["decoder_target_tokens"] - self.settings.network.vocab_size, END)

    def frozen(self) -> set[str]:
        """The top-level parameters that training leaves as they are, where there are such."""
        return set()

    def embedder(self, params: Params, for_queries: bool) -> Embedder:
        """The network's encoder, as it reads a query or a document."""
        raise DsiError("this model has no encoder to embed with")

    # First weights.

    @classmethod
    def implied_settings(cls, pretrained: str) -> Bindings:
        """The settings that come with a model on the Hugging Face hub or in a folder."""
        return {}

    def read_pretrained(self) -> Tensors:
        """The tensors of `Pretrained.weights`, which is such a model, under the network's names."""
        weights = self.settings.pretrained.weights
        raise DsiError(f"this model cannot start from {weights!r}; bind Pretrained.weights = None")

    def random_params(self, trie: Trie, seed: int, without: tuple[str, ...] = ()) -> Params:
        return _random_params(self, trie, jax.random.key(seed), without)

    def first_weights(self, pretrained: Tensors, table: DocidTable, seed: int) -> Params:
        """The weights before any warm start. With no pretrained ones, they are random."""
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
        """The first weights, with whatever can be computed from the corpus."""
        return params


def random_variables(model: Model, trie: Trie, key: PRNGKeyArray) -> PyTree:
    """The parameters, and their logical axes."""
    tokens = np.ones((1, 1), np.int32)
    return model.network(trie).init(key, tokens, tokens)


def shapes(model: Model, trie: Trie) -> Params:
    return jax.eval_shape(lambda: random_variables(model, trie, jax.random.key(0)))["params"]


@functools.partial(jax.jit, static_argnums=(0, 3))
def _random_params(model: Model, trie: Trie, key: PRNGKeyArray, without: tuple[str, ...]) -> Params:
    params = random_variables(model, trie, key)["params"]
    return {name: value for name, value in params.items() if name not in without}
