"""Gin files and bindings into settings, for both runners."""

import contextlib
import dataclasses
import os
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import gin
import pydantic

from dsi_t5x import console
from dsi_t5x.corpus.reader import PathLike
from dsi_t5x.errors import DsiError
from dsi_t5x.settings import Pod, Run, Settings
from dsi_t5x.slices import Slice
from dsi_t5x.store.start import stated_settings

DEFAULT = "fast"
PAPER = "paper"
GIN_FOLDER = Path(__file__).parent / "gin"
_SECTIONS: dict[str, type] = typing.get_type_hints(Settings)
_ENCODER_MODELS = ("minilm",)
_T5X_NAMES = ("train.", "evaluate.", "infer.", "trainer.", "utils.", "seqio.", "t5x.")

Section = TypeVar("Section")

for _section in (*_SECTIONS.values(), Run, Pod):
    gin.register(module="dsi")(_section)
gin.add_config_file_search_path(str(GIN_FOLDER.parent))


def for_model(model: PathLike | None) -> str:
    """The recipe that a model implies. The T5 sizes in `gin/models` are no retrieval encoders."""
    return PAPER if model in names("models") and model not in _ENCODER_MODELS else DEFAULT


def choose(recipe: str | None, model: PathLike | None, docid_kind: str) -> str:
    """The recipe asked for, or the default, unless the docids or the model call for `paper`."""
    if recipe is not None:
        return recipe
    if docid_kind != "semantic":
        console.note(f"With {docid_kind} docids and no --recipe, the recipe is {PAPER}.")
        return PAPER
    if for_model(model) == PAPER:
        console.note(f"With the model {model} and no --recipe, the recipe is {PAPER}.")
    return for_model(model)


def resolve(recipe: str, model: PathLike | None, bindings: Sequence[str]) -> Settings:
    """The settings of a recipe, then a model, then bindings, each overriding the one before."""
    with configured(recipe, model, bindings):
        return bound_settings()


def resolve_pod(
    recipe: str, model: str, pod: str, bindings: Sequence[str], **macros: str
) -> tuple[Settings, Run, Slice]:
    """What T5X would make of these files, found without T5X. Bindings of its own names are left."""
    files = [gin_file("models", model), gin_file("pods", pod), gin_file("runs", "defaults")]
    given = [f"{name.upper()} = {value!r}" for name, value in macros.items()]
    ours = [binding for binding in bindings if not is_for_t5x(binding)]
    with configured(recipe, None, [*given, *ours], files):
        settings, run = bound_settings(), bound(Run)
        return settings, run, Slice.of(bound(Pod), run.batch_size, settings.network.num_heads)


@contextlib.contextmanager
def configured(
    recipe: str, model: PathLike | None, bindings: Sequence[str], files: Sequence[str] = ()
) -> Iterator[None]:
    """Within this, gin holds these bindings alone. Those of the calling program come back after.

    `model` names a file in `gin/models`, or else pretrained weights.
    """
    callers, locked = gin.config_str(), gin.config_is_locked()
    gin.clear_config()
    try:
        gin.parse_config_file(gin_file("recipes", recipe))
        if model in names("models"):
            gin.parse_config_file(gin_file("models", str(model)))
        elif model is not None:
            gin.bind_parameter("dsi.Pretrained.weights", os.fspath(model))
        for file in files:
            gin.parse_config_file(file)
        for binding in bindings:
            with _explaining(f"the gin binding {binding!r}"):
                gin.parse_config(binding)
        yield
    finally:
        gin.clear_config()
        gin.parse_config(callers)
        if locked:
            gin.finalize()


def bound(section: type[Section], defaults: Mapping[str, Any] | None = None) -> Section:
    """One class of `settings`, as gin binds it now."""
    with _explaining(f"a gin macro of {section.__name__}"):
        values = {**(defaults or {}), **gin.get_bindings(section)}
    try:
        return pydantic.TypeAdapter(section).validate_python(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        name = f"{section.__name__}.{first['loc'][0]}"
        raise DsiError(f"{name} cannot be {first['input']!r}: {first['msg']}") from error


def bound_settings() -> Settings:
    """The settings as gin binds them now. Those it leaves open come with the pretrained weights."""
    settings = Settings(**{name: bound(section) for name, section in _SECTIONS.items()})
    if settings.fast.enabled and (settings.tasks.writes_text or not settings.decoding.constrained):
        raise DsiError(
            "the fast network writes nothing but valid docids; for other indexing methods and for "
            f"unconstrained decoding, use --recipe {PAPER}"
        )
    stated = stated_settings(settings).items()
    return dataclasses.replace(settings, **{n: bound(_SECTIONS[n], values) for n, values in stated})


def is_for_t5x(binding: str) -> bool:
    """Whether a binding can be read only where T5X is installed."""
    return binding.lstrip().startswith(_T5X_NAMES)


def as_gin(settings: Settings) -> str:
    """Every setting as a gin binding."""
    return "\n".join(
        "".join(f"{_SECTIONS[name].__name__}.{key} = {value!r}\n" for key, value in values.items())
        for name, values in dataclasses.asdict(settings).items()
    )


def names(folder: str) -> list[str]:
    return sorted(path.stem for path in (GIN_FOLDER / folder).glob("*.gin"))


def gin_file(folder: str, name: str) -> str:
    """The path of one of the project's gin files, such as `gin_file("pods", "base_v4")`."""
    if name not in names(folder):
        kind = folder.removesuffix("s")
        raise DsiError(f"there is no {kind} {name!r}; choose from {', '.join(names(folder))}")
    return str(GIN_FOLDER / folder / f"{name}.gin")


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
