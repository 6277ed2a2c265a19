"""The settings of the recipe warm."""

from typing import Annotated

from dsi_t5x.sections import NonNegative, Positive, Scope, Size, When, section

_WITH_OUR_OPTIMIZER = When(lambda settings, _: settings.optimizer.name in ("warm", "memory"))


@section("warm", Scope.RUN)
class Warm:
    """How a T5 scores trie nodes by their rows, and learns to.

    An input's state pools its token embeddings and, at `encoder_weight`, the encoder's states. At 0
    the warm start skips the encoder's layers. Training ranks each prefix of the right docid among
    the children of `training_beams` beams. The learning rate is multiplied by `head_factor` for
    the rows and the whitening, and by `embedding_factor` for the token embeddings.
    """

    encoder_weight: Annotated[NonNegative, Scope.RUN | Scope.PER_RUN | Scope.PER_MODEL] = 0.5
    training_beams: Size = 4
    head_factor: Annotated[Positive, _WITH_OUR_OPTIMIZER] = 6
    embedding_factor: Annotated[Positive, _WITH_OUR_OPTIMIZER] = 10
