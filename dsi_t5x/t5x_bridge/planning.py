"""Compiles a pod's real steps with the TPU compiler, which needs no TPU."""

import dataclasses
import functools
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import gin
import jax
from jax.experimental import topologies
from t5x import partitioning, train, trainer, utils

from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.mixture.task_data import feature_lengths
from dsi_t5x.models.base import Model
from dsi_t5x.t5x_bridge import run
from dsi_t5x.t5x_bridge.model import DsiModel
from dsi_t5x.t5x_bridge.partitioner import Partitioner
from dsi_t5x.t5x_bridge.slices import Slice, batch_shapes


@dataclasses.dataclass(frozen=True)
class StepPlan:
    """What one step takes. Where the compiler refused it, `refusal` says why."""

    name: str
    batch_size: int
    bytes_per_chip: int = 0
    flops: float = 0.0
    """Of one core. The compiler counts a loop's body once."""
    refusal: str | None = None


class SlicePartitioner(Partitioner):
    """The run's partitioner, over a description of a slice in place of this machine's devices."""

    def __init__(self, tpu: Slice) -> None:
        super().__init__(model_parallel_submesh=tpu.submesh)
        self._tpu = tpu

    @functools.cached_property
    def mesh(self) -> jax.sharding.Mesh:
        if importlib.util.find_spec("libtpu") is None:
            raise DsiError(
                "the TPU compiler is missing; run: pip install -c constraints.txt '.[tpu]'"
            )
        devices: list[Any] = topologies.get_topology_desc(self._tpu.topology, "tpu").devices
        first_host = [d for d in devices if d.process_index == devices[0].process_index]
        return partitioning.get_mesh(self._tpu.submesh, devices, first_host)


def configured_model(
    files: Sequence[str], bindings: Sequence[str], made_up: tuple[Model, Trie] | None
) -> DsiModel:
    """Reads gin as `t5x.train` does. A `made_up` model and its docids replace the data folder."""
    vars(sys.modules["__main__"])["train"] = train.train  # The gin files look for it there.
    gin.parse_config_files_and_bindings(files, bindings, finalize_config=False)
    if made_up is None:
        return gin.query_parameter("train.model").scoped_configurable_fn()
    gin.bind_parameter("of_the_recipe.model", made_up[0])
    return DsiModel(*made_up, gin.query_parameter("model.optimizer_def").scoped_configurable_fn())


def plan(model: DsiModel, partitioner: Partitioner) -> Iterator[StepPlan]:
    """Compiles the training step and then the decoding step of the run that gin describes."""
    initializer = utils.TrainStateInitializer(
        model.optimizer_def, model.get_initial_variables, {}, partitioner
    )
    state, axes = initializer.global_train_state_shape, initializer.train_state_axes
    lengths, size = feature_lengths(model.model, model.trie.depth), run.settings().batch_size
    training = gin.get_configurable(trainer.Trainer)(
        model, state, partitioner, [], None, axes, jax.random.PRNGKey(0)
    )
    step = training._partitioned_train_step
    yield _compile("training", size, step.lower(state, batch_shapes(lengths, size)))

    size = run.decoding_batch_size(model, partitioner)
    step = partitioner.partition(
        lambda params, batch, mutables: model.predict_batch_with_aux(
            params, batch, flax_mutables=mutables
        ),
        in_axis_resources=(axes.params, partitioner.data_partition_spec, axes.flax_mutables),
        out_axis_resources=None,
    )
    batch = batch_shapes(lengths, size)
    yield _compile("decoding", size, step.lower(state.params, batch, state.flax_mutables))


def _compile(name: str, batch_size: int, lowered: Any) -> StepPlan:
    try:
        compiled = lowered.compile()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return StepPlan(name, batch_size, refusal=str(error).partition("\n")[0])
    memory = compiled.memory_analysis()
    total = (
        memory.argument_size_in_bytes
        + memory.output_size_in_bytes
        - memory.alias_size_in_bytes
        + memory.temp_size_in_bytes
        + memory.generated_code_size_in_bytes
    )
    return StepPlan(name, batch_size, total, (compiled.cost_analysis() or {}).get("flops", 0.0))
