"""An optimizer: dsi train DIR --gin "Optimizer.name='examples/lion.py:lion'" """

import optax

from dsi_t5x.extending import Model


def lion(model: Model, weight_decay: float = 0.01) -> optax.GradientTransformation:
    """The runner multiplies the updates by its own learning rate, so the rate here is 1."""
    return optax.lion(1.0, weight_decay=weight_decay)
