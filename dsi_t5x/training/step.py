"""One update of the weights, with the batch split over every local device."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float

from dsi_t5x.errors import DsiError
from dsi_t5x.model.loss import Batch, cross_entropy
from dsi_t5x.model.t5 import T5, Params

_CPU_BATCH = 16
_PAPER_BATCH = 128
_LEAST_SIZE = 1e-3


class TrainState(NamedTuple):
    params: Params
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


def adafactor() -> optax.GradientTransformation:
    """T5's optimizer, before the learning rate. It moves each tensor in proportion to its size.

    This equals `optax.adafactor`, whose last stage makes a copy of every weight at each step.
    """

    def scale_by_size(update: Float[Array, "*shape"], param: Any) -> Float[Array, "*shape"]:
        return update * jnp.maximum(jnp.sqrt(jnp.mean(jnp.square(param))), _LEAST_SIZE)

    return optax.chain(
        optax.scale_by_factored_rms(),
        optax.clip_by_block_rms(1.0),
        optax.stateless_with_tree_map(scale_by_size),
    )


class TrainStep:
    """The compiled step. Each call gives up the state that it is handed."""

    def __init__(self, network: T5, seed: int) -> None:
        self._network, self._seed = network, seed
        self._optimizer = adafactor()
        mesh = Mesh(jax.local_devices(), ("data",))
        self._everywhere = NamedSharding(mesh, PartitionSpec())
        self._split = NamedSharding(mesh, PartitionSpec("data"))
        self._compiled = jax.jit(self._update, donate_argnums=0, out_shardings=self._everywhere)

    def initial_state(self, params: Params) -> TrainState:
        return jax.device_put(TrainState(params, self._optimizer.init(params)), self._everywhere)

    def __call__(
        self, state: TrainState, batch: Batch, step: int, learning_rate: float
    ) -> tuple[TrainState, Float[Array, ""]]:
        return self._compiled(state, jax.device_put(batch, self._split), step, learning_rate)

    def _update(
        self, state: TrainState, batch: Batch, step: int, learning_rate: float
    ) -> tuple[TrainState, Float[Array, ""]]:
        key = jax.random.fold_in(jax.random.key(self._seed), step)
        loss, gradients = jax.value_and_grad(cross_entropy, argnums=1)(
            self._network, state.params, batch, key
        )
        directions, optimizer = self._optimizer.update(gradients, state.optimizer, state.params)
        params = jax.tree.map(lambda p, d: p - learning_rate * d, state.params, directions)
        return TrainState(params, optimizer), loss
