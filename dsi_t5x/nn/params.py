"""A network's weights as a tree, and as the named tensors of a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util

from dsi_t5x.errors import DsiError

Params = dict[str, Any]
Tensors = Mapping[str, np.ndarray]
"""By paths such as `encoder/layers_0/mlp/wo/kernel`."""


def matching(shapes: Params, found: Tensors, model: str) -> Params:
    """Returns the tree of `shapes`, filled from the tensors `found` in `model`."""
    params = {}
    for name, wanted in traverse_util.flatten_dict(shapes, sep="/").items():
        if name not in found or found[name].shape != wanted.shape:
            has = f"has shape {found[name].shape}" if name in found else "has none"
            raise DsiError(
                f"the network needs {name} of shape {wanted.shape}, and model {model!r} {has}; "
                "choose a whole model, and leave its sizes as they are"
            )
        params[name] = found[name]
    return traverse_util.unflatten_dict(params, sep="/")
