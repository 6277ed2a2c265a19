"""The one interface through which building, training and search see a model."""

import abc
import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Container, Mapping, Sequence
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
from dsi_t5x.models.corpus import Addition, Beginning, Embeddings, Pairs, TokenizedCorpus
from dsi_t5x.models.pretrained import hub_model
from dsi_t5x.nn.batching import Features
from dsi_t5x.nn.embedder import Embedder, embed_with
from dsi_t5x.nn.layers import padded_rows
from dsi_t5x.nn.params import Params, Tensors, matching
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.settings import Bindings, Settings
from dsi_t5x.store.embeddings import EmbeddingShards
from dsi_t5x.store.run_record import RunRecord
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.store.t5x_checkpoint import read_tensors

Batch = Mapping[str, Array | np.ndarray]
"""SeqIO's encoder-decoder features, and the model's own. Search gives none of the decoder's.

In the decoder's features, docid token `t` has the id `settings.network.vocab_size + t`.
"""
QUERY_WORDS = 32
"""The width of the feature `words`."""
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

    warm_starts: ClassVar[bool] = False
    """Whether its first weights retrieve already. Training is then undone if it does harm."""
    scales_updates: ClassVar[bool] = True
    """Whether Adafactor moves each tensor in proportion to its size, so that zeros stay zero."""
    own_docids: ClassVar[str | None] = None
    """The name of its docids, if it makes them itself and takes no others."""
    unused_settings: ClassVar[tuple[str, ...]] = ()
    """The sections of `Settings` that it ignores."""
    beams_at_once: ClassVar[int] = 320
    """The beams of all the queries in a batch, at which a CPU searches fastest."""

    @property
    def features(self) -> tuple[str, ...]:
        """What it reads of the mixture beside the inputs and targets, such as `is_document`."""
        return ()

    def changed(self, section: str, **values: object) -> Self:
        return dataclasses.replace(self, settings=self.settings.changed(section, **values))

    # Settings.

    @classmethod
    def implied_settings(cls, settings: Settings) -> Bindings:
        """The settings that come with the pretrained weights. Refuses any that it cannot follow."""
        return {}

    def require_fit(self) -> None:
        """Refuses a tokenizer that the network cannot read, and a loss that it cannot call."""
        if reference := self.settings.loss.function:
            try:
                signature = inspect.signature(own_code.find(reference))
                signature.bind(*range(5), **dict(self.settings.loss.arguments))
            except TypeError as error:
                raise DsiError(
                    f"{reference} must take model, params, trie, batch, key and Loss.arguments "
                    f"({error})"
                ) from error
        elif self.settings.loss.arguments:
            raise DsiError("Loss.arguments are for a loss of your own; bind Loss.function too")
        if self.tokenizer.size > (size := self.settings.network.vocab_size):
            raise DsiError(
                f"the tokenizer has {self.tokenizer.size:,} tokens and the network {size:,}; "
                "choose the model's own tokenizer, or raise T5Config.vocab_size"
            )

    def require_suited(self, stored: StoredIndex) -> None:
        """Refuses a folder that was prepared for another kind of run."""
        if self.settings.generation.per_document and not stored.manifest.generated_pairs:
            raise DsiError(
                f"{stored.location} holds no generated queries; prepare it with this run's "
                "--recipe, or with --generated-queries"
            )
        self.require_fit()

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

    def objective(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        """What training minimises: the user's loss if there is one, and otherwise `loss`."""
        if not (own := self.settings.loss).function:
            return self.loss(params, trie, batch, key)
        return own_code.find(own.function)(self, params, trie, batch, key, **dict(own.arguments))

    def docids(self, batch: Batch) -> Int[Array, "batch targets"]:
        """Each example's docid, as the trie's tokens."""
        return jnp.maximum(batch["decoder_target_tokens"] - self.settings.network.vocab_size, END)

    def query_features(self, texts: Sequence[str]) -> Features:
        """What it reads of queries beside their tokens, such as `words`."""
        return {}

    def document_features(self, inputs: Sequence[Sequence[int]]) -> Features:
        """The same of the indexing task's inputs."""
        return {}

    def for_training(self) -> Self:
        """The model as it reads a training query, which its first weights may have seen."""
        return self

    def quantisation_errors(
        self,
        params: Params,
        table: DocidTable,
        texts: Sequence[str],
        rows: Sequence[int],
        embed: Callable[[], Embeddings],
    ) -> Float[np.ndarray, " texts"]:
        """How much more each text would score its row by the row's embedding than by its docid."""
        return np.zeros(len(texts))

    def usual_beam(self, nodes: int) -> int:
        """The width where none is set. It grows in steps, as the square root of the trie's size."""
        steps = max(1, round(math.sqrt(nodes / _NODES_OF_ONE_STEP)))
        return min(_BEAM_STEP * steps, _WIDEST_BEAM)

    def with_room(self, trie: Trie) -> Trie:
        """The trie in shapes that a few more documents seldom change, since each is compiled."""
        return trie.padded(padded_rows)

    def known_words(self, trie: Trie) -> np.ndarray | None:
        """The corpus's words in ascending order, if the docids hold them."""
        return None

    def frozen(self) -> set[str]:
        """The top-level parameters that training leaves as they are, where there are such."""
        return set()

    def sparse_table(self) -> str | None:
        """A top-level `Table` with a row for each text token, if it is only ever looked up."""
        return None

    def precomputer(self, params: Params) -> Callable[[Batch], Batch]:
        """Adds to a batch what the frozen weights make of it, so that it is not made twice."""
        return lambda batch: batch

    # First weights.

    def passages(self, corpus: TokenizedCorpus) -> TokenizedCorpus:
        """The texts that each get a docid."""
        return corpus

    def begin(self, beginning: Beginning) -> tuple[DocidTable, Callable[[], Params]]:
        """A new index's docids, and the way to its first weights."""
        table, corpus, seed = beginning.chosen_table(), beginning.corpus, beginning.seed

        def weights() -> Params:
            params = self.first_weights(beginning.pretrained(), table, seed)
            return self.warm_start(params, corpus, table, beginning.embed, seed)

        return table, weights

    def random_variables(self, trie: Trie, key: PRNGKeyArray) -> PyTree:
        tokens = np.ones((1, 1), np.int32)
        return self.network(trie).init(key, tokens, tokens)

    def random_params(self, trie: Trie, seed: int, without: tuple[str, ...] = ()) -> Params:
        return self._random_params(trie, jax.random.key(seed), without)

    @functools.partial(jax.jit, static_argnums=(0, 3))
    def _random_params(self, trie: Trie, key: PRNGKeyArray, without: tuple[str, ...]) -> Params:
        params = self.random_variables(trie, key)["params"]
        return {name: value for name, value in params.items() if name not in without}

    def shapes(self, trie: Trie) -> Params:
        return jax.eval_shape(lambda: self.random_variables(trie, jax.random.key(0)))["params"]

    def read_pretrained(self) -> Tensors:
        if name := hub_model(self.settings):
            return self.read_hugging_face(name)
        return read_tensors(weights) if (weights := self.settings.pretrained.weights) else {}

    def read_hugging_face(self, name: str) -> Tensors:
        raise DsiError(f"this model cannot start from {name!r}; bind Pretrained.weights = None")

    def first_weights(self, pretrained: Tensors, table: DocidTable, seed: int) -> Params:
        """The weights before any warm start. With no pretrained ones, they are random."""
        if not (weights := self.settings.pretrained.weights):
            return self.random_params(table.trie, seed)
        if record := RunRecord.beside(weights):
            record.require_data(weights, table.fingerprint, self.tokenizer.digest)
        return self.from_tensors(pretrained, table, seed)

    def from_tensors(self, tensors: Tensors, table: DocidTable, seed: int) -> Params:
        return matching(self.shapes(table.trie), tensors, str(self.settings.pretrained.weights))

    def embed(
        self, pretrained: Callable[[], Tensors], corpus: TokenizedCorpus, folder: str
    ) -> Embeddings:
        """The vectors that docid schemes and the warm start ask for. `folder` keeps the work."""
        encoder = self.settings.clustering.encoder
        shards = EmbeddingShards(folder, encoder, functools.partial(embed_with, encoder))
        return shards.embed((d.content for d in corpus.documents), len(corpus.documents))

    def embedder_of(self, params: Params, for_queries: bool) -> Embedder:
        """The index's own encoder, as it reads a document or a query."""
        raise DsiError("this model has no encoder to embed with")

    def embed_passages(self, params: Params, corpus: TokenizedCorpus) -> Embeddings:
        """By the index's own weights."""
        raise DsiError("this recipe has no retrieval encoder; use pag, ripor or fast")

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

    def weights_for_run(self, stored: StoredIndex, seed: int) -> Params:
        """Where a run on a prepared folder starts."""
        return self.first_weights(self.read_pretrained(), stored.table, seed)

    def after_training(self, start: Callable[[], Params], trained: Params) -> Params:
        """The weights that an index keeps, of those that a run began and ended with."""
        return trained

    # Growth.

    def grow(self, params: Params, addition: Addition) -> tuple[DocidTable, Params]:
        """Docids for the new documents, and weights that have room for them, in random rows."""
        table = addition.table_beside(addition.search())
        fresh = self.random_params(table.trie, addition.seed)
        placed = lambda new, old: jax.lax.dynamic_update_slice(new, old, [0] * new.ndim)
        return table, jax.tree.map(placed, fresh, params)

    def unlearn(
        self, params: Params, table: DocidTable, gone: TokenizedCorpus, pairs: Pairs
    ) -> Params:
        """Takes out of shared weights what these passages, which are still in `table`, put in."""
        return params

    def retire(self, table: DocidTable, ids: Container[str]) -> DocidTable:
        """The table without these documents."""
        return table.without(ids)

    def forget(self, params: Params, table: DocidTable) -> Params:
        """Wipes any weights that belong to removed documents alone."""
        return params
