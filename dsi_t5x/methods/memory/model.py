"""The model memory: its network, reader, loss, optimizer and growth."""

import functools
import math
from collections.abc import Mapping, Sequence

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
from dsi_t5x.methods.warm.network import NodeT5
from dsi_t5x.methods.warm.settings import Warm
from dsi_t5x.methods.word_sets.reader import WordReader
from dsi_t5x.methods.word_sets.words import Sets, words
from dsi_t5x.models.base import Batch, acting
from dsi_t5x.models.choice import MODELS
from dsi_t5x.models.growth import Addition
from dsi_t5x.models.losses import summarise
from dsi_t5x.nn.layers import padded_rows
from dsi_t5x.nn.params import Params
from dsi_t5x.sections import Scopes, scopes_of
from dsi_t5x.settings import Settings
from dsi_t5x.training.optimizers import OPTIMIZERS

_FIRST_ACCUMULATOR = 0.3


class ChunkReader(WordReader):
    """Reads the words of a document's chunk, as well as those of a query."""

    def token_features(self, tokens: Sequence[int]) -> Mapping[str, Sequence[int]]:
        found = words(self.tokenizer.decode(filter(None, tokens)), self.settings[Sets].language)
        return {"words": list(dict.fromkeys(found))}


class MemoryT5(NodeT5):
    num_blocks: int = 0

    def setup(self) -> None:
        super().setup()
        shape = (self.num_blocks, layer.BLOCK)
        self.memory = param_with_axes(
            "memory", nn.initializers.zeros, shape, axes=("vocab", "embed")
        )


class MemoryModel(warm.WarmModel):
    def __post_init__(self) -> None:
        if not (self.settings[Memory].weight or self.settings[Memory].t5_weight):
            raise DsiError("Memory.weight and Memory.t5_weight are both 0; raise one of them")
        super().__post_init__()

    @classmethod
    def scopes(cls, settings: Settings, docids: str) -> Scopes:
        own = acting(settings, docids, scopes_of(Memory, Sets, without={"Sets.size"}))
        return own | super().scopes(settings, docids)

    @functools.cached_property
    def reader(self) -> ChunkReader:
        return ChunkReader(self.settings, self.tokenizer)

    def network(self, trie: Trie) -> MemoryT5:
        if trie.num_tokens > layer.BLOCK:
            raise DsiError(
                f"the docids have {trie.num_tokens:,} distinct tokens, and a row of the memory "
                f"holds {layer.BLOCK:,}; index the whole corpus anew, with --docids semantic"
            )
        return MemoryT5(
            self.settings.network,
            trie.num_tokens,
            num_nodes=len(trie.token),
            encoder_weight=self.settings[Warm].encoder_weight,
            num_blocks=self._num_blocks(trie),
        )

    def _num_blocks(self, trie: Trie) -> int:
        own = self.settings[Memory]
        wanted = padded_rows(len(trie.token)) * own.weights_per_node
        power = min((wanted - 1).bit_length(), own.max_weights.bit_length() - 1)
        return padded_rows(math.ceil(2**power / layer.BLOCK))

    def frozen(self) -> set[str]:
        """A part that is left out costs no update."""
        own, of_t5 = self.settings[Memory], {"token_embedder", "encoder", "decoder", "node_rows"}
        return set() if own.weight and own.t5_weight else of_t5 if own.weight else {"memory"}

    def scorer(self, params: Params, trie: Trie, batch: Batch) -> Scorer:
        own, parts = self.settings[Memory], []
        if own.weight:
            memory = layer.memory_scorer(params["memory"], jnp.asarray(batch["words"]), trie)
            parts.append((own.weight, memory))
        if own.t5_weight:
            parts.append((own.t5_weight, super().scorer(params, trie, batch)))
        return _summed(parts)

    def loss(
        self, params: Params, trie: Trie, batch: Batch, key: PRNGKeyArray | None
    ) -> Float[Array, ""]:
        """Each part has its own cross-entropy. A joint one would leave the T5 little to learn."""
        own, loss = self.settings[Memory], jnp.zeros(())
        if own.weight:
            # A chunk seldom has more words than tokens, so this drops little but padding.
            read = jnp.asarray(batch["words"])[:, : self.settings.tasks.document_length]
            totals = layer.cross_entropy(params["memory"], read, self.docids(batch), trie)
            counts = 1 + jnp.count_nonzero(read, axis=1)
            summarise("memory_loss", totals, counts)
            # A rare word's step must not shrink as the batch grows, so the gradient is the sum's.
            loss += optax.scale_gradient(totals.sum() / read.size, read.size)
        if own.t5_weight:
            few = batch if key is None else _one_in(own.t5_every, batch, key)
            loss += self._losses(params, trie, few, key).mean()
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
    """Adagrad for the memory, in which a rare word keeps a high rate, and warm's for the T5."""
    adagrad = optax.adagrad(model.settings[Memory].rate_factor, _FIRST_ACCUMULATOR)
    is_memory = lambda tree: jax.tree.map_with_path(lambda path, _: path[0].key == "memory", tree)
    return optax.partition({True: adagrad, False: warm.optimizer(model)}, is_memory)


MODELS["memory"] = MemoryModel
OPTIMIZERS["memory"] = optimizer
