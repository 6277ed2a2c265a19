"""Reads gin files and bindings, for both runners. It downloads nothing."""

import contextlib
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gin

from dsi_t5x import console, own_code
from dsi_t5x.app.arguments import BuildArguments
from dsi_t5x.app.corpus.reader import PathLike
from dsi_t5x.errors import DsiError, retired
from dsi_t5x.settings import (
    SECTIONS,
    Bindings,
    Pod,
    Run,
    Section,
    Settings,
    by_name,
    checked,
)

DEFAULT, PAPER, RETIRED = "pag", "paper", "fast"
_T5_RECIPES = (PAPER, "qg", "keywords", "terms", "tiger")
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


class GinValues(NamedTuple):
    """What gin binds, and which of those values are the user's and not the recipe's."""

    bindings: Bindings
    overrides: Mapping[str, Any]

    @property
    def names_own_model(self) -> bool:
        return own_code.is_reference(self.overrides.get("Architecture.name"))

    def for_teacher(self, has_teacher: bool) -> Bindings:
        """A teacher's scores turn on a T5's ranking loss, unless its weight is bound."""
        weight = {"t5_weight": 1} if has_teacher else {}
        return {**self.bindings, "ranking": {**weight, **self.bindings["ranking"]}}

    def refuse(self, beginnings: tuple[str, ...], reason: str) -> None:
        for name in self.overrides:
            if name.startswith(beginnings):
                raise DsiError(f"the gin binding of {name} {reason}")


def choose(given: BuildArguments, existing: str | None) -> str:
    """The recipe of a build that names none. `existing` is that of the index in its folder."""
    model = given.get("model")
    only_for_t5 = {
        f"{given.get('docids')} docids": given.get("docids"),
        "--embeddings": given.get("embeddings") is not None,
        f"the model {model}": model in names("models") and model not in _ENCODER_MODELS,
    }
    if cause := next((name for name, is_given in only_for_t5.items() if is_given), None):
        recipe = existing if existing in _T5_RECIPES else PAPER
        console.note(f"With {cause} and no --recipe, the recipe is {recipe}.")
        return str(recipe)
    return existing or (PAPER if given.get("prepare_only") else DEFAULT)


def read(recipe: str | None, model: PathLike | None, bindings: Sequence[str]) -> GinValues:
    """What a recipe binds, then a model, then `bindings`, each overriding the one before."""
    with configured(recipe, model, ()):
        usual = by_name(bound_values())
        _bind(bindings)
        for binding in bindings:
            for name in re.findall(r"^\s*([\w./]+)\s*=", binding, re.MULTILINE):
                is_macro = "." not in name and not binding.lstrip().partition("\n")[0].endswith(":")
                is_unused = is_macro and name in unused_macros()
                if is_unused or name.removeprefix("dsi.").startswith(("Run.", "Pod.")):
                    raise DsiError(
                        f"the gin binding {binding!r} would do nothing here; name a class and its "
                        "setting, as in Training.learning_rate=0.001, from docs/settings.md"
                    )
        return overriding(usual)


def overriding(usual: Mapping[str, Any]) -> GinValues:
    """What gin binds now, beside the `usual` values."""
    named = by_name(bindings := bound_values()).items()
    return GinValues(bindings, {n: v for n, v in named if n not in usual or usual[n] != v})


def values_in(file: str) -> dict[str, Any]:
    """What one of the project's gin files sets, by name. It binds nothing."""
    found: dict[str, Any] = {}
    text = (GIN_FOLDER.parent / file).read_text(encoding="utf-8")
    for line in gin.config_parser.ConfigParser(text, gin.config.ParserDelegate(skip_unknown=True)):
        if isinstance(line, gin.config_parser.IncludeStatement):
            found |= values_in(line.filename)
        elif isinstance(line, gin.config_parser.BindingStatement):
            found[f"{line.selector}.{line.arg_name}".rstrip(".")] = line.value
    return found


def unused_macros() -> list[str]:
    text = gin.config_str()
    macros = re.findall(r"^(\w+) =", text, re.MULTILINE)
    return [name for name in macros if not re.search(rf"%{name}\b", text)]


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
        _bind(bindings)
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


def as_gin(settings: Settings, unused: tuple[str, ...]) -> str:
    """The settings that were applied, as gin bindings."""
    return "".join(f"{n} = {v!r}\n" for n, v in by_name(settings.sections(unused)).items())


def names(folder: str) -> list[str]:
    return sorted(path.stem for path in (GIN_FOLDER / folder).glob("*.gin"))


def gin_file(folder: str, name: str) -> str:
    """The path of one of the project's gin files, such as `gin_file("pods", "base_v4")`."""
    if (folder, name) == ("recipes", RETIRED):
        raise retired()
    if name not in names(folder):
        kind = folder.removesuffix("s")
        raise DsiError(f"there is no {kind} {name!r}; choose from {', '.join(names(folder))}")
    return str(GIN_FOLDER / folder / f"{name}.gin")


def _bind(bindings: Sequence[str]) -> None:
    for binding in bindings:
        if re.search(rf"\bFast[.:]|Architecture\.name\W+{RETIRED}\W*$", binding):
            raise retired()
        with _explaining(f"the gin binding {binding!r}"):
            gin.parse_config(binding)
    if scoped := _SCOPED.search(gin.config_str()):
        raise DsiError(f"the gin binding of {scoped[0]} has a scope, which nothing uses; remove it")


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
