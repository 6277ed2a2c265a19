"""Compiles a pod's real steps with the TPU compiler, which needs no TPU."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import seqio
from jax.experimental import topologies
from t5x import partitioning, trainer, utils

from dsi_t5x.t5x_bridge.model import DsiModel
from dsi_t5x.t5x_bridge.slices import Slice


@dataclasses.dataclass(frozen=True)
class StepPlan:
    """What one step takes. Where the compiler refused it, `refusal` says why."""

    name: str
    bytes_per_chip: int = 0
    flops: float = 0.0
    """Over all chips. The compiler counts one core's share, and a loop's body once."""
    refusal: str | None = None


class _SlicePartitioner(partitioning.PjitPartitioner):
    """T5X's partitioner, over a description of a slice in place of this machine's devices."""

    def __init__(self, tpu: Slice) -> None:
        super().__init__(model_parallel_submesh=tpu.submesh)
        self._tpu = tpu

    @functools.cached_property
    def mesh(self) -> jax.sharding.Mesh:
        devices: list[Any] = topologies.get_topology_desc(self._tpu.topology, "tpu").devices
        first_host = [d for d in devices if d.process_index == devices[0].process_index]
        return partitioning.get_mesh(self._tpu.submesh, devices, first_host)


def plan(
    model: DsiModel, tpu: Slice, batch_size: int, lengths: Mapping[str, int]
) -> Iterator[StepPlan]:
    """The training step, then the decoding step as it runs beside the training state."""
    partitioner = _SlicePartitioner(tpu)
    initializer = utils.TrainStateInitializer(
        model.optimizer_def, model.get_initial_variables, {}, partitioner
    )
    state, axes = initializer.global_train_state_shape, initializer.train_state_axes
    widths = {name: n for name, n in lengths.items() if name not in ("inputs", "targets")}
    widths |= seqio.EncDecFeatureConverter(pack=False).get_model_feature_lengths(lengths)
    batch = {name: jax.ShapeDtypeStruct((batch_size, n), jnp.int32) for name, n in widths.items()}
    rate = utils.create_learning_rate_scheduler("constant")
    training = trainer.Trainer(
        model, state, partitioner, [], None, axes, jax.random.PRNGKey(0), rate, None
    )
    yield _compile("training", training._partitioned_train_step.lower(state, batch), tpu)

    decode = partitioner.partition(
        lambda params, batch, mutables: model.predict_batch_with_aux(
            params, batch, flax_mutables=mutables
        ),
        in_axis_resources=(axes.params, partitioner.data_partition_spec, axes.flax_mutables),
        out_axis_resources=None,
    )
    yield _compile("decoding", decode.lower(state.params, batch, state.flax_mutables), tpu)


def _compile(name: str, lowered: Any, tpu: Slice) -> StepPlan:
    try:
        compiled = lowered.compile()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return StepPlan(name, refusal=str(error).partition("\n")[0])
    memory = compiled.memory_analysis()
    total = (
        memory.argument_size_in_bytes
        + memory.output_size_in_bytes
        - memory.alias_size_in_bytes
        + memory.temp_size_in_bytes
        + memory.generated_code_size_in_bytes
    )
    flops = (compiled.cost_analysis() or {}).get("flops", 0.0)
    return StepPlan(name, total, flops * tpu.cores)
