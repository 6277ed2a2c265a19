"""What a `--gin` option names, so that a tool can hand it to the step that applies it."""

import re
from collections.abc import Sequence

from dsi_t5x.errors import DsiError

_BINDING = re.compile(r"\s*(?:dsi\.)?([\w./]+)\s*=\s*(.+?)\s*")


def parsed(bindings: Sequence[str]) -> dict[str, str]:
    """Each name, such as `Clustering.c` or `BATCH_SIZE`, with the last value that it is given."""
    values = {}
    for binding in bindings:
        if not (match := _BINDING.fullmatch(binding)):
            raise DsiError(
                f"the gin binding {binding!r} is not one name and its value; give each setting a "
                "--gin of its own, as in --gin Clustering.c=10"
            )
        values[match[1]] = match[2]
    return values


def written(values: dict[str, str]) -> tuple[str, ...]:
    return tuple(f"{name}={value}" for name, value in values.items())


def is_among(name: str, names: Sequence[str]) -> bool:
    """Whether `names` has that name, or its class."""
    return name in names or name.partition(".")[0] in names


def require_among(bindings: Sequence[str], names: Sequence[str], subject: str) -> None:
    """Refuses a binding of anything but `names`, which are all that `subject` applies."""
    for name in parsed(bindings):
        if not is_among(name, names):
            others = f", and only {', '.join(names)} can be set" if names else ""
            raise DsiError(f"{name} does nothing for {subject}{others}; leave it out")
