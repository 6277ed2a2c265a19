"""One update of the weights, with the batch split over every local device."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float

from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Batch, Model
from dsi_t5x.models.losses import objective
from dsi_t5x.nn.devices import DATA
from dsi_t5x.nn.params import Params
from dsi_t5x.training.optimizers import optimizer_for
from dsi_t5x.training.widths import CompiledSteps, tiled

_CPU_BATCH = 16
_PAPER_BATCH = 128


class TrainState(NamedTuple):
    params: Params
    """Those that are not frozen."""
    optimizer: optax.OptState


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


class TrainStep:
    """The compiled step, from the weights `params`. Each call gives up the state it is handed."""

    def __init__(self, model: Model, params: Params, trie: Trie, seed: int) -> None:
        self._model, self._seed = model, seed
        self._optimizer = optimizer_for(model)
        mesh = Mesh(jax.local_devices(), (DATA,))
        self._everywhere = NamedSharding(mesh, PartitionSpec())
        self._split = NamedSharding(mesh, PartitionSpec(DATA))

        def on_mesh(*arguments: Any) -> tuple[TrainState, Float[Array, ""]]:
            with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
                return self._update(*arguments)

        update = jax.jit(on_mesh, donate_argnums=0, out_shardings=self._everywhere)
        self._compiled = CompiledSteps(update)
        frozen = {name: params[name] for name in model.frozen() & params.keys()}
        reference = params if model.settings.loss.reference else None
        self._frozen, self._reference, self._trie = jax.device_put(
            (frozen, reference, trie), self._everywhere
        )
        self._start = {name: value for name, value in params.items() if name not in frozen}
        self.take_flops = self._compiled.take_flops

    def initial_state(self) -> TrainState:
        state = TrainState(self._start, self._optimizer.init(self._start))
        # A step gives up its state, and `device_put` would let that share the caller's memory.
        return jax.device_put(jax.tree.map(jnp.copy, state), self._everywhere)

    def params(self, state: TrainState) -> Params:
        return state.params | self._frozen

    def __call__(
        self, state: TrainState, batch: Batch, step: int, learning_rate: float
    ) -> tuple[TrainState, Float[Array, ""]]:
        batch = jax.device_put(batch, self._split)
        constants = self._frozen, self._reference, self._trie
        return self._compiled(state, batch, *constants, step, learning_rate)

    def _update(
        self,
        state: TrainState,
        batch: Batch,
        frozen: Params,
        reference: Params | None,
        trie: Trie,
        step: int,
        learning_rate: float,
    ) -> tuple[TrainState, Float[Array, ""]]:
        key = jax.random.fold_in(jax.random.key(self._seed), step)
        model = dataclasses.replace(self._model, reference=reference)
        loss, gradients = jax.value_and_grad(
            lambda params: objective(model, params | frozen, trie, tiled(batch), key)[0]
        )(state.params)
        # Unless the updates wait for the whole backward pass, which ends at a norm's scale, XLA
        # copies every kernel in case that pass has yet to read it.
        rate = learning_rate + 0 * sum(g.sum() for g in jax.tree.leaves(gradients) if g.ndim == 1)
        updates, optimizer = self._optimizer.update(gradients, state.optimizer, state.params)
        moved = jax.tree.map(lambda param, update: param + rate * update, state.params, updates)
        return TrainState(moved, optimizer), loss
