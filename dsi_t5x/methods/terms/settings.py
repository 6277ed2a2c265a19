"""The settings of the recipe terms."""

from typing import Annotated

from pydantic import Field

from dsi_t5x.sections import NonNegative, Scope, Share, Size, section


@section("terms", Scope.RUN)
class Terms:
    """How a T5 generates `length` of a passage's words, and learns to."""

    length: Annotated[int, Field(ge=1, le=64)] = 3
    candidate_words: Annotated[int, Field(ge=1, le=1_024)] = 48
    candidate_passages: Size = 128
    passage_length: Annotated[int, Field(ge=32), Scope.DATA] = 512
    evidence_weight: NonNegative = 1.0
    asked_weight: Annotated[NonNegative, Scope.DATA] = 1.0
    unasked_factor: Annotated[float, Field(ge=1)] = 1.2
    novel_share: Share = 0.25
    ranking_weight: NonNegative = 1.0
