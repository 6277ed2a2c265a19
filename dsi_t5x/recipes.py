"""Reads gin files and bindings, for both runners. It downloads nothing."""

import contextlib
import functools
import logging
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gin
from gin import config_parser

from dsi_t5x import bindings, own_code
from dsi_t5x.bindings import Binding
from dsi_t5x.errors import DsiError
from dsi_t5x.sections import DECLARED, SECTIONS, Bindings, Section, by_name, checked
from dsi_t5x.settings import Settings

PAPER = "paper"
GIN_FOLDER = Path(__file__).parent / "gin"
RETIRED: dict[str, str] = {}
"""The recipes that only stored indexes have, each with what to use in its place."""

gin.add_config_file_search_path(str(GIN_FOLDER.parent))
# Gin logs an error for each place in which it looks for an included file before it gets to ours.
logging.getLogger().addFilter(lambda record: record.module != "resource_reader")


class GinValues(NamedTuple):
    """What gin binds, and the names of the settings that are the user's and not the recipe's."""

    bindings: Bindings
    given: Collection[str]


def read(
    recipe: str | None, model: str | os.PathLike[str] | None, given: Sequence[str]
) -> GinValues:
    """Reads a recipe's bindings, then a model's, then the user's, each overriding those before."""
    with configured(recipe, model, ()):
        usual = by_name(bound_values())
        statements = {(b.name, repr(b.value)) for b in bindings.every()}
        _bind(given)
        if recipe is None:  # Of the common file, only what passes the user's macros on.
            macros = [f"%{binding.name}" for binding in bindings.every()]
            _bind([f"{n} = {v}" for n, v in statements_in("gin/dsi.gin") if v in macros])
        given_now = [b for b in bindings.every() if (b.name, repr(b.value)) not in statements]
        remedy = "name a setting from docs/settings.md, as in Training.learning_rate=0.001"
        bindings.require_reached(given_now, reached_by_settings(given_now), remedy)
        named = by_name(values := bound_values())
        return GinValues(values, [n for n, v in named.items() if n not in usual or usual[n] != v])


def reached_by_settings(given: Sequence[Binding] = ()) -> set[Binding]:
    """Returns all that the settings apply, and those of `given` that apply themselves."""
    selectors = [f"dsi.{kind.__name__}" for kind in SECTIONS.values()]
    selectors += [binding.selector for binding in given if bindings.is_injected_anywhere(binding)]
    return set().union(*map(bindings.reached, selectors))


def users_bindings(recipe: str) -> list[Binding]:
    """Returns the bindings that stand in no recipe's, model's, pod's or run's file.

    A second stage's recipe may follow its first stage's, all of whose names are then bound.
    """
    files = [f"{item}/{name}" for item in ("models", "pods", "runs") for name in names(item)]
    files += ["dsi", *[f"recipes/{recipe}"] * (recipe in names("recipes"))]
    every = {binding.name for binding in bindings.every()}
    stages = (f"recipes/{name}" for name in names("recipes"))
    files += [file for file in stages if dict(statements_in(f"gin/{file}.gin")).keys() <= every]
    ours = {statement for file in files for statement in statements_in(f"gin/{file}.gin")}
    return [item for item in bindings.every() if (item.name, repr(item.value)) not in ours]


def settings_among(given: Collection[Binding]) -> list[str]:
    """Returns the names of the settings that these bindings set, themselves or through macros."""
    declared = (binding for binding in bindings.every() if binding.name in DECLARED)
    return [
        b.name for b in declared if b in given or not bindings.reached_from(b).isdisjoint(given)
    ]


class _AsWritten(str):
    """A reference or a macro that is left as its text."""

    __repr__ = str.__str__


class _TextDelegate(config_parser.ParserDelegate):
    def configurable_reference(self, name: str, evaluate: bool) -> str:
        return _AsWritten(f"@{name}{'()' * evaluate}")

    def macro(self, name: str) -> str:
        return _AsWritten(f"%{name}")


@functools.cache
def statements_in(file: str) -> list[tuple[str, str]]:
    """Returns each name that one of the project's gin files binds, and the text of its value."""
    found, text = [], (GIN_FOLDER.parent / file).read_text(encoding="utf-8")
    for line in config_parser.ConfigParser(text, _TextDelegate()):
        if isinstance(line, config_parser.IncludeStatement):
            found += statements_in(line.filename)
        elif isinstance(line, config_parser.BindingStatement):
            name = Binding(line.scope, line.selector, line.arg_name).name.rstrip(".")
            found.append((name, repr(line.value)))
    return found


@contextlib.contextmanager
def configured(
    recipe: str | None,
    model: str | os.PathLike[str] | None,
    given: Sequence[str],
    files: Sequence[str] = (),
) -> Iterator[None]:
    """Within this, gin holds these bindings alone. Those of the calling program come back after.

    `model` names a file in `gin/models`, or else pretrained weights.
    """
    with bindings.set_aside():
        if recipe is not None:
            gin.parse_config_file(gin_file("recipes", recipe))
        if model in names("models"):
            gin.parse_config_file(gin_file("models", str(model)))
        elif model is not None:
            gin.bind_parameter("dsi.Pretrained.weights", os.fspath(model))
        for file in files:
            gin.parse_config_file(file)
        _bind(given)
        yield


def bound(section: type[Section]) -> Section:
    """Returns one class of settings, as gin binds it now."""
    return checked(section, _values(section))


def bound_values() -> Bindings:
    return {name: _values(section) for name, section in SECTIONS.items()}


def as_gin(settings: Settings, applied: Collection[str]) -> str:
    return "".join(f"{n} = {v!r}\n" for n, v in settings.by_name().items() if n in applied)


def names(folder: str) -> list[str]:
    return sorted(path.stem for path in (GIN_FOLDER / folder).glob("*.gin"))


def gin_file(folder: str, name: str) -> str:
    """Returns the path of one of the project's gin files, such as `gin_file("pods", "base_v4")`."""
    if folder == "recipes" and name in RETIRED:
        raise DsiError(f"the recipe {name} is retired; use --recipe {RETIRED[name]}")
    if name not in names(folder):
        kind = folder.removesuffix("s")
        raise DsiError(f"there is no {kind} {name!r}; choose from {', '.join(names(folder))}")
    return str(GIN_FOLDER / folder / f"{name}.gin")


def _bind(given: Sequence[str]) -> None:
    """As under `python -m t5x.train`, gin can import a module from the working folder."""
    sys.path.append(folder := str(Path.cwd()))
    try:
        for binding in given:
            with _explaining(f"the gin binding {binding!r}"):
                gin.parse_config(binding)
    finally:
        sys.path.pop(-1 - sys.path[::-1].index(folder))


def _values(section: type) -> dict[str, Any]:
    """A setting that names code runs its file. What gin binds for that code is its `arguments`."""
    with _explaining(f"a gin macro of {section.__name__}"):
        values = gin.get_bindings(section)
    for name, value in list(values.items()):
        if not ((declared := DECLARED.get(f"{section.__name__}.{name}")) and declared.is_code):
            continue
        if callable(value) or own_code.is_reference(value):
            values[name] = own_code.adopt(value, bindings.imported())
        if callable(value) and (arguments := gin.get_bindings(value)):
            if "arguments" not in section.__annotations__:
                raise DsiError(f"{values[name]} is given no arguments; leave out its bindings")
            values["arguments"] = dict(values.get("arguments", ())) | arguments
    return values


@contextlib.contextmanager
def _explaining(subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Gin raises many kinds, and so does Python's tokenizer under it.
        cause = str(error).partition("\n")[0].rstrip(".")
        if "<ast." in cause:
            cause = "a string needs quotation marks"
        raise DsiError(
            f"{subject} is not valid ({cause}); write it like Clustering.c=10 or "
            "\"Tasks.representation='set'\", with a name from docs/settings.md"
        ) from error
