"""One update of the weights, with the batch split over every local device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float

from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Batch, Model
from dsi_t5x.nn.params import Params
from dsi_t5x.training import word_rows

_CPU_BATCH = 16
_PAPER_BATCH = 128
_LEAST_SIZE = 1e-3
_WIDE_INPUTS = 64


class TrainState(NamedTuple):
    params: Params
    """Those that are not frozen."""
    optimizer: optax.OptState
    words: word_rows.Moments | None
    """The optimizer of the word table, if that is trained by rows."""


def choose_batch_size(requested: int | None) -> int:
    """The paper's batch on accelerators. On a CPU a smaller one, for more updates a minute."""
    devices = jax.local_device_count()
    if requested is None:
        usual = _CPU_BATCH if jax.default_backend() == "cpu" else _PAPER_BATCH
        return max(1, round(usual / devices)) * devices
    if requested % devices:
        raise DsiError(
            f"a batch of {requested} does not divide among {devices} devices; "
            f"set Training.batch_size to a multiple of {devices}"
        )
    return requested


def adafactor(by_size: bool = True) -> optax.GradientTransformation:
    """T5's optimizer, before the learning rate. It moves each tensor in proportion to its size.

    This equals `optax.adafactor`, whose last stage makes a copy of every weight at each step.
    Without `by_size` all tensors move alike, so that those which start at zero can grow.
    """
    return optax.chain(
        optax.scale_by_factored_rms(),
        optax.clip_by_block_rms(1.0),
        optax.stateless_with_tree_map(_scale_by_size) if by_size else optax.identity(),
    )


class TrainStep:
    """The compiled step, from the weights `params`. Each call gives up the state it is handed."""

    def __init__(
        self,
        model: Model,
        params: Params,
        trie: Trie,
        seed: int,
        precompute: Callable[[Batch], Batch] = dict,
    ) -> None:
        self._model, self._seed, self._precompute = model, seed, precompute
        self._by_rows = word_rows.table_name(model)
        self._optimizer = adafactor(by_size=model.scales_updates)
        mesh = Mesh(jax.local_devices(), ("data",))
        self._everywhere = NamedSharding(mesh, PartitionSpec())
        self._split = NamedSharding(mesh, PartitionSpec("data"))
        self._compiled = jax.jit(self._update, donate_argnums=0, out_shardings=self._everywhere)
        frozen = {name: params[name] for name in model.frozen() & params.keys()}
        self._frozen, self._trie = jax.device_put((frozen, trie), self._everywhere)
        self._start = {name: value for name, value in params.items() if name not in frozen}

    def initial_state(self) -> TrainState:
        others, words = dict(self._start), None
        if self._by_rows:
            words = word_rows.Moments.start(others.pop(self._by_rows)["embedding"])
        state = TrainState(self._start, self._optimizer.init(others), words)
        return jax.device_put(state, self._everywhere, may_alias=False)

    def params(self, state: TrainState) -> Params:
        return state.params | self._frozen

    def __call__(
        self, state: TrainState, batch: Batch, step: int, learning_rate: float
    ) -> tuple[TrainState, Float[Array, ""]]:
        batch = jax.device_put(self._precompute(_trimmed(batch)), self._split)
        return self._compiled(state, self._frozen, self._trie, batch, step, learning_rate)

    def _update(
        self,
        state: TrainState,
        frozen: Params,
        trie: Trie,
        batch: Batch,
        step: int,
        learning_rate: float,
    ) -> tuple[TrainState, Float[Array, ""]]:
        model, params, words = self._model, dict(state.params), state.words
        if words:
            ids, model, batch = word_rows.narrow(model, batch)
            table = params[self._by_rows]["embedding"]
            params[self._by_rows] = {"embedding": table.take(ids, axis=0, mode="clip")}
        key = jax.random.fold_in(jax.random.key(self._seed), step)
        loss, gradients = jax.value_and_grad(
            lambda p: model.objective(p | frozen, trie, batch, key)
        )(params)
        # Unless the updates wait for the whole backward pass, which ends at a norm's scale, XLA
        # copies every kernel in case that pass has yet to read it.
        rate = learning_rate + 0 * sum(g.sum() for g in jax.tree.leaves(gradients) if g.ndim == 1)
        moved = {}
        if words:
            del params[self._by_rows]
            rows, words = words.update(ids, gradients.pop(self._by_rows)["embedding"])
            table = table.at[ids].add(-rate * _scale_by_size(rows, table), mode="drop")
            moved[self._by_rows] = {"embedding": table}
        directions, optimizer = self._optimizer.update(gradients, state.optimizer, params)
        moved |= jax.tree.map(lambda p, d: p - rate * d, params, directions)
        return TrainState(moved, optimizer, words), loss


def _scale_by_size(update: Float[Array, "*shape"], param: Any) -> Float[Array, "*shape"]:
    return update * jnp.maximum(jnp.sqrt(jnp.mean(jnp.square(param))), _LEAST_SIZE)


def _trimmed(batch: Batch) -> Batch:
    """Cuts wide inputs to half their width if the rest is all padding. That makes two shapes."""
    inputs = batch["encoder_input_tokens"]
    half = inputs.shape[1] // 2
    if inputs.shape[1] < _WIDE_INPUTS or inputs[:, half:].any():
        return batch
    return {**batch, "encoder_input_tokens": inputs[:, :half]}
