"""The settings of the recipe memory."""

from typing import Annotated

from pydantic import Field

from dsi_t5x.sections import NonNegative, Positive, Scope, Size, When, section

_SHAPE = Scope.RUN | Scope.PER_RUN | Scope.PER_MODEL


@section("memory", Scope.RUN)
class Memory:
    """The memory layer's size, and how it and the T5 share the work.

    It has at least `weights_per_node` for each trie node, rounded up to a power of two, and at most
    `max_weights`. A prefix scores `weight` times the memory's score plus `t5_weight` times the
    T5's, and a weight of 0 leaves that part out of training and search. The memory learns from
    every example, at `rate_factor` times the learning rate, and the T5 from one in `t5_every`.
    """

    weights_per_node: Annotated[Size, _SHAPE] = 2_048
    max_weights: Annotated[int, Field(ge=2**16, le=2**31), _SHAPE] = 2**28
    weight: NonNegative = 1.0
    t5_weight: NonNegative = 0.6
    t5_every: Size = 128
    rate_factor: Annotated[Positive, When(lambda s, _: s.optimizer.name == "memory")] = 1_000
