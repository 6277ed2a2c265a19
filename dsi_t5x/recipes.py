"""Gin files and bindings into `Settings`. This is the only module that imports gin."""

import contextlib
import dataclasses
import os
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gin
import pydantic

from dsi_t5x.corpus.sources import PathLike
from dsi_t5x.errors import DsiError
from dsi_t5x.model.t5_weights import pretrained_sizes
from dsi_t5x.settings import Clustering, Settings

DEFAULT = "paper"
GIN_FOLDER = Path(__file__).parent / "gin"
_SECTIONS: dict[str, type] = typing.get_type_hints(Settings)

for _section in _SECTIONS.values():
    gin.register(module="dsi")(_section)
gin.add_config_file_search_path(str(GIN_FOLDER))


def resolve(recipe: str, model: PathLike | None, bindings: Sequence[str]) -> Settings:
    """The settings of a recipe, then a model, then bindings, each overriding the one before.

    `model` names a file in `gin/models`, or else pretrained weights. Sizes that gin leaves unbound
    are those of the pretrained weights.
    """
    values = _bound_values(recipe, model, bindings)
    pretrained = _validate(values).pretrained
    if pretrained.weights:
        values["network"] = pretrained_sizes(pretrained.weights) | values["network"]
    elif not pretrained.tokenizer:
        raise DsiError("random weights need a tokenizer; bind Pretrained.tokenizer")
    return _validate(values)


def clustering(bindings: Sequence[str]) -> Clustering:
    """The default recipe's settings for docids. Unlike `resolve`, this looks up no T5."""
    return _validate(_bound_values(DEFAULT, None, bindings)).clustering


def as_gin(settings: Settings) -> str:
    """Every setting as a gin binding."""
    return "\n".join(
        "".join(f"{_SECTIONS[name].__name__}.{key} = {value!r}\n" for key, value in values.items())
        for name, values in dataclasses.asdict(settings).items()
    )


def _bound_values(
    recipe: str, model: PathLike | None, bindings: Sequence[str]
) -> dict[str, dict[str, Any]]:
    if recipe not in _names("recipes"):
        raise DsiError(f"there is no recipe {recipe!r}; choose from {', '.join(_names('recipes'))}")
    with _empty_gin_config():
        gin.parse_config_file(str(GIN_FOLDER / "recipes" / f"{recipe}.gin"))
        if model in _names("models"):
            gin.parse_config_file(str(GIN_FOLDER / "models" / f"{model}.gin"))
        elif model is not None:
            gin.bind_parameter("dsi.Pretrained.weights", os.fspath(model))
        for binding in bindings:
            with _explaining(f"the gin binding {binding!r}"):
                gin.parse_config(binding)
        with _explaining("a gin macro"):
            return {name: gin.get_bindings(section) for name, section in _SECTIONS.items()}


def _names(folder: str) -> list[str]:
    return sorted(path.stem for path in (GIN_FOLDER / folder).glob("*.gin"))


def _validate(values: Mapping[str, Any]) -> Settings:
    try:
        return pydantic.TypeAdapter(Settings).validate_python(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        section, key = first["loc"][:2]
        name = f"{_SECTIONS[str(section)].__name__}.{key}"
        raise DsiError(f"{name} cannot be {first['input']!r}: {first['msg']}") from error


@contextlib.contextmanager
def _explaining(subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Gin raises many kinds, and so does Python's tokenizer under it.
        cause = str(error).partition("\n")[0].rstrip(".")
        raise DsiError(
            f"{subject} is not valid ({cause}); write it like Clustering.c=10 or "
            "\"Tasks.representation='set'\", with a name from docs/settings.md"
        ) from error


@contextlib.contextmanager
def _empty_gin_config() -> Iterator[None]:
    """Gin's bindings are global. This keeps ours and those of the calling program apart."""
    callers, locked = gin.config_str(), gin.config_is_locked()
    gin.clear_config()
    try:
        yield
    finally:
        gin.clear_config()
        gin.parse_config(callers)
        if locked:
            gin.finalize()
