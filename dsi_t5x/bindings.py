"""The one check of gin's bindings: each takes effect, or is refused.

A binding can act only if the program reaches its function through gin's references. Our own
settings are always reached, and say themselves where they act. Gin has no public view of its
bindings that keeps their references, so this file alone reads its private state.
"""

import contextlib
import copy
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import gin
from gin import config

from dsi_t5x.errors import DsiError
from dsi_t5x.sections import Scope, Scopes

Result = TypeVar("Result")
_REMEDIES = {
    Scope.DATA: "give it to the command that prepares the data",
    Scope.RUN: "give it to the command that trains",
    Scope.LOOP: "under T5X, set BATCH_SIZE, TRAIN_STEPS, PERIOD or another macro",
    Scope.SCHEDULE: "give it to dsi index or train_short.gin, or under T5X set LEARNING_RATE",
}


class Binding(NamedTuple):
    """The left side of a binding. A macro is the `value` of `gin.macro`, in a scope of its name."""

    scope: str
    selector: str
    argument: str

    @property
    def is_macro(self) -> bool:
        return self.selector == "gin.macro"

    @property
    def name(self) -> str:
        """The short way to write it, such as `train/DatasetConfig.pack` or `SEED`."""
        qualified = f"{self.scope}/{self.selector.rpartition('.')[2]}.{self.argument}".lstrip("/")
        return self.scope if self.is_macro else qualified

    @property
    def value(self) -> Any:
        return config._CONFIG[self.scope, self.selector][self.argument]

    @property
    def references(self) -> list[Any]:
        return list(config.iterate_references([self.value]))


def every() -> list[Binding]:
    return [
        Binding._make([*key, name]) for key, values in config._CONFIG.items() for name in values
    ]


def imported() -> list[ModuleType]:
    """Returns the modules that gin has imported. A second run would add their tasks twice."""
    return [sys.modules[line.module] for line in config._IMPORTS if line.module in sys.modules]


def reached(selector: str, scopes: tuple[str, ...] = ()) -> set[Binding]:
    """Returns the bindings that a call of this function applies, and those they refer to."""
    outer = ("/".join(scopes[:count]) for count in range(len(scopes) + 1))
    candidates = (b for scope in outer for b in every() if b[:2] == (scope, selector))
    innermost = {binding.argument: binding for binding in candidates}.values()
    return set(innermost).union(*(reached_from(binding, scopes) for binding in innermost))


def reached_from(binding: Binding, scopes: tuple[str, ...] = ()) -> set[Binding]:
    calls = ((r.configurable.selector, tuple(r.scopes) or scopes) for r in binding.references)
    return set().union(*(reached(*call) for call in calls))


def is_injected_anywhere(binding: Binding) -> bool:
    """Returns whether its function is a `gin.configurable`, which applies it whoever calls."""
    registered = config._REGISTRY[binding.selector]
    module = sys.modules.get(registered.wrapped.__module__)
    return (
        not binding.is_macro
        and getattr(module, registered.wrapped.__name__, None) is registered.wrapper
    )


def was_applied(binding: Binding) -> bool:
    """Returns whether its function has been called by now, and the caller did not override it."""
    calls = (
        arguments
        for key, arguments in config._OPERATIVE_CONFIG.items()
        if key[1] == binding.selector
    )
    return any(
        arguments.get(binding.argument, gin.REQUIRED) is binding.value for arguments in calls
    )


def require_reached(given: Iterable[Binding], applied: Collection[Binding], remedy: str) -> None:
    for binding in given:
        if binding not in applied:
            raise DsiError(f"the gin binding of {binding.name} would do nothing here; {remedy}")


def require_applied(given: Iterable[str], scopes: Scopes, here: Scope, subject: str) -> None:
    """Refuses a setting that is not among the `scopes` of this run, or that acts elsewhere."""
    for name in given:
        if name not in scopes:
            raise DsiError(f"the gin binding of {name} does nothing with {subject}; leave it out")
        if not scopes[name] & here:
            remedy = next(text for scope, text in _REMEDIES.items() if scope in scopes[name])
            raise DsiError(f"the gin binding of {name} does nothing here; {remedy}")


def cached(function: Callable[[], Result]) -> Callable[[], Result]:
    """Keeps a function's result for as long as the bindings stay as they are."""
    kept: list[Any] = [None, None]

    def call() -> Result:
        if kept[0] != config._CONFIG:
            kept[:] = {key: dict(values) for key, values in config._CONFIG.items()}, function()
        return kept[1]

    return call


@contextlib.contextmanager
def set_aside() -> Iterator[None]:
    """Within this, gin starts with no bindings. Those of the calling program come back after."""
    state = config._CONFIG, config._OPERATIVE_CONFIG, config._SINGLETONS, config._IMPORTS
    saved, is_locked = list(map(copy.copy, state)), gin.config_is_locked()
    gin.clear_config()
    try:
        yield
    finally:
        gin.clear_config()
        for container, old in zip(state, saved, strict=True):
            container.update(old)
        config._set_config_is_locked(is_locked)
