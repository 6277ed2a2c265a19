"""Reads gin files and bindings, for both runners. It downloads nothing."""

import contextlib
import dataclasses
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gin

from dsi_t5x import console, own_code
from dsi_t5x.corpus.reader import PathLike
from dsi_t5x.errors import DsiError
from dsi_t5x.settings import SECTIONS, Bindings, Docids, Pod, Run, Section, Settings, checked

DEFAULT, FAST, PAPER = "pag", "fast", "paper"
_T5_RECIPES = (PAPER, "qg", "keywords")
GIN_FOLDER = Path(__file__).parent / "gin"
_ENCODER_MODELS = ("minilm",)
_T5X_NAMES = ("train.", "evaluate.", "infer.", "trainer.", "utils.", "seqio.", "t5x.")
_CLASSES = "|".join(section.__name__ for section in SECTIONS.values())
_SCOPED = re.compile(rf"^\S+/(?:dsi\.)?(?:{_CLASSES})\.\w+", re.MULTILINE)

for _section in (*SECTIONS.values(), Run, Pod):
    gin.register(module="dsi")(_section)
gin.add_config_file_search_path(str(GIN_FOLDER.parent))
# Gin logs an error for each place in which it looks for an included file before it gets to ours.
logging.getLogger().addFilter(lambda record: record.module != "resource_reader")


def for_model(model: PathLike | None) -> str:
    """The recipe of a run under T5X. The T5 sizes in `gin/models` are no retrieval encoders."""
    return PAPER if model in names("models") and model not in _ENCODER_MODELS else FAST


def choose(
    model: PathLike | None,
    docid_kind: str,
    bindings: Sequence[str] = (),
    existing: str | None = None,
    needs_fast: bool = False,
) -> str:
    """The recipe of a build that names none. `existing` is that of the index in its folder."""
    if docid_kind != "semantic" or for_model(model) == PAPER:
        cause = f"{docid_kind} docids" if docid_kind != "semantic" else f"the model {model}"
        recipe = existing if existing in _T5_RECIPES else PAPER
        console.note(f"With {cause} and no --recipe, the recipe is {recipe}.")
        return recipe
    own = read(None, None, bindings)
    if own_code.is_reference(own["architecture"].get("name")):
        return PAPER
    if own["fast"] or ((needs_fast or own["clustering"] or own["network"]) and not existing):
        return FAST
    return existing if existing in names("recipes") else DEFAULT


def default_docids(recipe: str | None, existing: str | None, bindings: Sequence[str]) -> str:
    """The docids of a build that names none. With no `recipe`, they are the `existing` one's."""
    recipe = recipe or (existing if existing in _T5_RECIPES else None)
    return checked(Docids, read(recipe, None, bindings)["docids"]).default


def read(recipe: str | None, model: PathLike | None, bindings: Sequence[str]) -> Bindings:
    """What a recipe binds, then a model, then `bindings`, each overriding the one before."""
    with configured(recipe, model, bindings):
        for binding in bindings:
            for name in re.findall(r"^\s*([\w./]+)\s*=", binding, re.MULTILINE):
                is_macro = "." not in name and not binding.lstrip().partition("\n")[0].endswith(":")
                is_unused = is_macro and f"%{name}" not in gin.config_str()
                if is_unused or name.removeprefix("dsi.").startswith(("Run.", "Pod.")):
                    raise DsiError(
                        f"the gin binding {binding!r} would do nothing here; name a class and its "
                        "setting, as in Training.learning_rate=0.001, from docs/settings.md"
                    )
        return bound_values()


@contextlib.contextmanager
def configured(
    recipe: str | None, model: PathLike | None, bindings: Sequence[str], files: Sequence[str] = ()
) -> Iterator[None]:
    """Within this, gin holds these bindings alone. Those of the calling program come back after.

    `model` names a file in `gin/models`, or else pretrained weights.
    """
    callers, locked = gin.config_str(), gin.config_is_locked()
    gin.clear_config()
    try:
        if recipe is not None:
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
        if scoped := _SCOPED.search(gin.config_str()):
            raise DsiError(
                f"the gin binding of {scoped[0]} has a scope, which nothing uses; remove it"
            )
        yield
    finally:
        gin.clear_config()
        gin.parse_config(callers)
        if locked:
            gin.finalize()


def bound(section: type[Section]) -> Section:
    """One class of `settings`, as gin binds it now."""
    return checked(section, _values(section))


def bound_values() -> Bindings:
    return {name: _values(section) for name, section in SECTIONS.items()}


def is_for_t5x(binding: str) -> bool:
    """Whether a binding can be read only where T5X is installed."""
    return binding.lstrip().startswith(_T5X_NAMES)


def as_gin(settings: Settings) -> str:
    """Every setting as a gin binding."""
    return "\n".join(
        "".join(f"{SECTIONS[name].__name__}.{key} = {value!r}\n" for key, value in values.items())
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


def _values(section: type) -> dict[str, Any]:
    with _explaining(f"a gin macro of {section.__name__}"):
        return gin.get_bindings(section)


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
