"""How T5X lays a model and its batches over the devices."""

import dataclasses
import functools
import math
from typing import Any

import jax
import numpy as np
from t5x import partitioning

from dsi_t5x.errors import DsiError


class Partitioner(partitioning.PjitPartitioner):
    @functools.cached_property
    def mesh(self) -> jax.sharding.Mesh:
        """On a TPU, T5X's mesh. Elsewhere, the submesh says only how many devices share a model.

        T5X takes any device that has `coords` for a TPU, and a GPU has them too.
        """
        if jax.default_backend() == "tpu":
            return partitioning.get_mesh(self._model_parallel_submesh)
        per_model, per_host = math.prod(self._model_parallel_submesh), jax.local_device_count()
        if per_model % per_host and per_host % per_model:
            raise DsiError(
                f"Pod.model_parallel_submesh puts {per_model} devices in a model, and a host has "
                f"{per_host}; choose a factor or a multiple of that"
            )
        devices = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
        return jax.sharding.Mesh(np.array(devices).reshape(-1, per_model), ("data", "model"))

    def get_data_layout(self, *args: Any, **kwargs: Any) -> partitioning.DataLayout:
        """No host saves or restores a data iterator, even in a gin file that sets `save_dataset`.

        T5X would restore it on the first host of each model alone, and the others would then feed
        that model other batches. `datasets.training_batches` starts every host at the right step.
        """
        layout = super().get_data_layout(*args, **kwargs)
        return dataclasses.replace(layout, is_first_host_in_replica_set=False)
