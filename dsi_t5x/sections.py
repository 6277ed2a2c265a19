"""How a class of settings is declared. Each setting says where and when it acts."""

import dataclasses
import enum
from collections.abc import Callable, Container, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar, dataclass_transform

import gin
from pydantic import Field, TypeAdapter, ValidationError

from dsi_t5x import limits
from dsi_t5x.errors import DsiError

Bindings = Mapping[str, Mapping[str, Any]]
"""Some settings' values, by their section's name and then by their own."""
Section = TypeVar("Section")
Size = Annotated[int, Field(gt=0, le=limits.SIZE)]
Share = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
CODE = "code"
"""Marks a setting that may name a user's function or class, as `FILE.py:NAME` or gin's `@name`."""


class Scope(enum.Flag):
    """Where a setting acts, and for how long it must keep its value."""

    DATA = enum.auto()
    """It acts when a data folder is prepared."""
    RUN = enum.auto()
    """It acts when a model is trained or searched."""
    LOOP = enum.auto()
    """It acts in the one-machine loop."""
    SCHEDULE = enum.auto()
    """It acts in that loop's schedule of the learning rate, which T5X can follow too."""
    PER_RUN = enum.auto()
    """A T5X run must be resumed and evaluated with the same value."""
    PER_MODEL = enum.auto()
    """The weights depend on it, so further training cannot change it."""


ON_ONE_MACHINE = Scope.RUN | Scope.LOOP | Scope.SCHEDULE
Scopes = dict[str, Scope]
"""Some settings' scopes, by gin's names for the settings, such as `Clustering.c`."""


class When(NamedTuple):
    """Marks a setting that acts only if this holds of the settings and the kind of docid."""

    holds: Callable[[Any, str], object]


class Declared(NamedTuple):
    section: type
    scope: Scope
    when: When
    is_code: bool


SECTIONS: dict[str, Any] = {}
DECLARED: dict[str, Declared] = {}


@dataclass_transform(frozen_default=True, kw_only_default=True)
def section(name: str, scope: Scope) -> Callable[[type[Section]], type[Section]]:
    """Makes a class a frozen dataclass that gin binds, and that a manifest stores under `name`.

    A setting has this `scope`, unless it is annotated with another.
    """

    def declare(kind: type[Section]) -> type[Section]:
        SECTIONS[name] = dataclasses.dataclass(frozen=True, kw_only=True)(kind)
        for field, hint in kind.__annotations__.items():
            marks = {type(mark): mark for mark in getattr(hint, "__metadata__", ())}
            when, is_code = marks.get(When, When(lambda *_: True)), marks.get(str) == CODE
            DECLARED[f"{kind.__name__}.{field}"] = Declared(
                kind, marks.get(Scope, scope), when, is_code
            )
        return bindable(kind)

    return declare


def bindable(kind: type[Section]) -> type[Section]:
    """Tells gin of a class, even if a program has locked gin or runs an edited file again."""
    with gin.unlock_config(), gin.config.interactive_mode():
        return gin.register(module="dsi")(kind)


def scopes_of(*kinds: type, without: Container[str] = ()) -> Scopes:
    """Returns the settings of these sections, whatever their conditions."""
    return {
        n: setting.scope
        for n, setting in DECLARED.items()
        if setting.section in kinds and n not in without
    }


def by_name(bindings: Bindings) -> dict[str, Any]:
    """Returns the values under gin's names for them.

    The sections of methods that are not loaded go.
    """
    return {
        f"{kind.__name__}.{name}": value
        for key, kind in SECTIONS.items()
        for name, value in bindings.get(key, {}).items()
    }


def selected(bindings: Bindings, names: Container[str]) -> Bindings:
    return {
        key: {n: v for n, v in values.items() if f"{SECTIONS[key].__name__}.{n}" in names}
        for key, values in bindings.items()
    }


def checked(kind: type[Section], values: Mapping[str, Any]) -> Section:
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = f"{kind.__name__}.{first['loc'][0]}"
        raise DsiError(f"{name} cannot be {first['input']!r}: {first['msg']}") from error
