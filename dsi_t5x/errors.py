"""The one exception that a user's mistake raises."""

import shlex


class DsiError(Exception):
    """A mistake in the input or the settings. The message is one line: cause, then remedy."""


def retired(index: str | None = None) -> DsiError:
    """For a use of the recipe `fast`, whose stored indexes can only search and remove."""
    if index is None:
        return DsiError(
            "the recipe fast is retired; use --recipe pag, which scores as well or better"
        )
    return DsiError(
        f"{index} is of the retired recipe fast, which can only search and remove; rebuild it "
        f"with: dsi index {shlex.quote(index)} --out NEW"
    )
