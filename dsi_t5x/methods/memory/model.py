"""The model memory: its network, reader, loss, optimizer and growth."""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from flax.linen.partitioning import param_with_axes
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from dsi_t5x.decoding.beam_search import Level, Scorer
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.memory import layer
from dsi_t5x.methods.memory.settings import Memory
from dsi_t5x.methods.warm import model as warm
from dsi_t5x.methods.warm.network import NodeT5, unit
from dsi_t5x.methods.warm.scoring import Reading, node_scorer
from dsi_t5x.methods.word_sets.reader import PointingReader
from dsi_t5x.methods.word_sets.words import Sets
from dsi_t5x.models.base import Batch, acting
from dsi_t5x.models.choice import MODELS
from dsi_t5x.models.growth import Addition
from dsi_t5x.models.losses import summarise
from dsi_t5x.nn.layers import mask_bias, padded_rows, vector
from dsi_t5x.nn.params import Params
from dsi_t5x.sections import Scopes, scopes_of
from dsi_t5x.settings import Settings
from dsi_t5x.training.optimizers import OPTIMIZERS

_ADDED = "memory", "word_gate"
_FIRST_ACCUMULATOR = 0.3
_GATE_TEMPERATURE, _GATE_WEIGHT = 5, 0.02
"""The memory has learned the training queries too, so only a soft loss has errors to mend."""


class MemoryT5(NodeT5):
    num_blocks: int = 0

    def setup(self) -> None:
        super().setup()
        shape = (self.num_blocks, layer.BLOCK)
        self.memory = param_with_axes(
            "memory", nn.initializers.zeros, shape, axes=("vocab", "embed")
        )
        self.word_gate = vector("word_gate", self.config.emb_dim, "embed")


class MemoryModel(warm.WarmModel):
    def __post_init__(self) -> None:
        if not (self.settings[Memory].weight or self.settings[Memory].t5_weight):
            raise DsiError("Memory.weight and Memory.t5_weight are both 0; raise one of them")
        super().__post_init__()

    @classmethod
    def scopes(cls, settings: Settings, docids: str) -> Scopes:
        added = acting(settings, docids, scopes_of(Memory, Sets, without={"Sets.size"}))
        return added | super().scopes(settings, docids)

    @functools.cached_property
    def reader(self) -> PointingReader:
        return PointingReader(self.settings, self.tokenizer)

    def network(self, trie: Trie, kind: Callable[..., NodeT5] = MemoryT5) -> NodeT5:
        if trie.num_tokens > layer.BLOCK:
            raise DsiError(
                f"the docids have {trie.num_tokens:,} distinct tokens, and a row of the memory "
                f"holds {layer.BLOCK:,}; index the whole corpus anew, with --docids semantic"
            )
        return super().network(trie, functools.partial(kind, num_blocks=self._num_blocks(trie)))

    def _num_blocks(self, trie: Trie) -> int:
        memory = self.settings[Memory]
        wanted = padded_rows(len(trie.token)) * memory.weights_per_node
        power = min((wanted - 1).bit_length(), memory.max_weights.bit_length() - 1)
        return padded_rows(math.ceil(2**power / layer.BLOCK))

    def frozen(self) -> set[str]:
        """A part that is left out costs no update."""
        if not self.settings[Memory].t5_weight:
            return {"token_embedder", "encoder", "decoder", "node_rows"}
        return set() if self.settings[Memory].weight else {"memory"}

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        memory, words, parts = self.settings[Memory], jnp.asarray(batch["words"]), []
        gates = (words != layer.EMPTY).astype(float)
        if memory.t5_weight:
            reading = self._read(params, trie, batch, self.training_key)
            gates = self._gates(params, reading.encoded, batch)
            parts.append((memory.t5_weight, node_scorer(reading, trie)))
        if memory.weight:
            parts.append((memory.weight, layer.memory_scorer(params["memory"], words, gates, trie)))
        return _summed(parts)

    def _gates(
        self, params: Params, encoded: Float[Array, "batch inputs dim"], batch: Batch
    ) -> Float[Array, "batch words"]:
        """Weighs each word by the encoder's state at its first token. The weights average 1."""
        prompt = len(self.tokenizer.encode_prompt(self.settings.tasks.query_prompt))
        by_token = unit(encoded.astype(float)) @ params["word_gate"]
        is_word = jnp.asarray(batch["words"]) != layer.EMPTY
        logits = jnp.take_along_axis(by_token, prompt + batch["positions"], axis=1, mode="clip")
        return jax.nn.softmax(logits + mask_bias(is_word)) * is_word.sum(axis=1, keepdims=True)

    def _gate_loss(
        self, params: Params, reading: Reading, trie: Trie, batch: Batch
    ) -> Float[Array, ""]:
        """Sums the queries' cross-entropy under the gated memory. It trains the gate alone."""
        table, encoded = jax.lax.stop_gradient((params["memory"], reading.encoded))
        gates = self._gates(params, encoded, batch) / _GATE_TEMPERATURE
        scorer = layer.memory_scorer(table, jnp.asarray(batch["words"]), gates, trie)
        is_query = batch["is_document"][:, 0] == 0
        return -jnp.sum(self._among_beams(scorer, trie, batch)[:, -1] * is_query)

    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        """Each part has its own cross-entropy. A joint one would leave the T5 little to learn."""
        memory, loss = self.settings[Memory], jnp.zeros(())
        if memory.weight:
            # A chunk seldom has more words than tokens, so this drops little but padding.
            read = jnp.asarray(batch["words"])[:, : self.settings.tasks.document_length]
            totals = layer.cross_entropy(params["memory"], read, self.docids(batch), trie)
            counts = 1 + jnp.count_nonzero(read, axis=1)
            summarise("memory_loss", totals, counts)
            # A rare word's step must not shrink as the batch grows, so the gradient is the sum's.
            loss += optax.scale_gradient(totals.sum() / read.size, read.size)
        if memory.t5_weight:
            few = batch if key is None else _one_in(memory.t5_every, batch, key)
            loss += self._losses(reading := self._read(params, trie, few, key), trie, few).mean()
        if memory.weight and memory.t5_weight:
            loss += _GATE_WEIGHT * self._gate_loss(params, reading, trie, few)
        return loss

    def grow(self, params: Params, addition: Addition) -> tuple[DocidTable, Params]:
        """A memory that doubles is repeated, which leaves every row as it was."""
        copies = self._num_blocks(addition.table().trie) // len(params["memory"])
        return super().grow(params | {"memory": np.tile(params["memory"], (copies, 1))}, addition)


def _summed(parts: Sequence[tuple[float, Scorer]]) -> Scorer:
    """Returns the scorer whose every step is the weighted sum of these scorers' steps."""

    def score_children(
        nodes: Int[Array, "batch beams"],
        children: Int[Array, "#batch beams width"],
        level: Level,
        cache: PyTree,
    ) -> tuple[Float[Array, "batch beams width"], PyTree]:
        total, caches = jnp.zeros(()), list(cache)
        for part, (weight, scorer) in enumerate(parts):
            gains, caches[part] = scorer.score_children(nodes, children, level, caches[part])
            total += weight * gains
        return total, caches

    return Scorer(parts[0][1].tree, score_children, [scorer.cache for _, scorer in parts])


def _one_in(count: int, batch: Batch, key: PRNGKeyArray) -> Batch:
    """Draws an example from each run of `count`, so that every device keeps some of its own."""
    runs = max(1, (size := len(batch["encoder_input_tokens"])) // count)
    places = size // runs * jnp.arange(runs) + jax.random.randint(key, (runs,), 0, size // runs)
    return {name: jnp.asarray(rows)[places] for name, rows in batch.items()}


def optimizer(model: MemoryModel) -> optax.GradientTransformation:
    """The memory and its gate get Adagrad, in which a rare word keeps a high rate."""
    adagrad = optax.adagrad(model.settings[Memory].rate_factor, _FIRST_ACCUMULATOR)
    is_memory = lambda tree: jax.tree.map_with_path(lambda path, _: path[0].key in _ADDED, tree)
    return optax.partition({True: adagrad, False: warm.optimizer(model)}, is_memory)


MODELS["memory"] = MemoryModel
OPTIMIZERS["memory"] = optimizer
