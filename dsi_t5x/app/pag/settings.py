"""The settings of the recipe pag."""

from typing import Annotated, Any, Literal

from dsi_t5x.sections import NonNegative, Positive, Scope, Size, section
from dsi_t5x.store.upgrades import UPGRADES


@section("pag", Scope.RUN)
class Pag:
    """How the pag network starts, looks ahead and is trained."""

    set_weight: Annotated[Positive, Scope.DATA] = 0.6
    sentence_weight: NonNegative = 0.4
    asked_weight: NonNegative = 1.0
    query_pull: Annotated[NonNegative, Scope.DATA] = 0.3
    background: Annotated[NonNegative, Scope.DATA] = 1_000
    look_ahead: Size = 256
    frozen: tuple[Literal["encoder", "vector_out", "word_gates", "log_scales"], ...] = ()


def _with_no_background(stored: dict[str, Any]) -> dict[str, Any]:
    """An index from before that setting counts the words of its own corpus alone."""
    return stored | {"pag": {"background": 0} | stored.get("pag", {})}


UPGRADES.append(_with_no_background)
