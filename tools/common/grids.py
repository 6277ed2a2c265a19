"""A grid of runs: recipes, by models, by docids, by the values of settings."""

import ast
import dataclasses
import functools
import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

import dsi_t5x.app.models  # noqa: F401  (a recipe may name any of them)
from dsi_t5x import recipes
from dsi_t5x.docids.schemes import SCHEMES
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import applied, model_class
from dsi_t5x.own_code import is_reference
from dsi_t5x.sections import DECLARED
from dsi_t5x.settings import Settings
from tools.common.bindings import parsed


@dataclasses.dataclass(frozen=True)
class Variant:
    """What sets one run apart. Grids that share a variant share its runs."""

    recipe: str
    model: str | None
    """None is the recipe's own."""
    docids: str
    """A scheme, or the name of a user's table. It is empty if the recipe makes its own."""
    values: tuple[tuple[str, object], ...] = dataclasses.field(default=(), hash=False)
    """The settings that it binds. A value may be a list or a dict."""

    @property
    def is_the_papers(self) -> bool:
        return self.recipe == recipes.PAPER

    @property
    def name(self) -> str:
        varied = [part for name, v in self.values for part in (name.removeprefix("Tasks."), v)]
        named = filter(None, [None if self.is_the_papers else self.recipe, self.model, self.docids])
        return "-".join(map(as_name, [*named, *varied]))

    @property
    def bindings(self) -> dict[str, str]:
        return {name: repr(value) for name, value in self.values}

    @property
    def unused(self) -> set[str]:
        """The settings that do nothing to this recipe and these docids."""
        kind = self.docids if self.docids in SCHEMES or is_reference(self.docids) else "table"
        settings = recipe_settings(self.recipe).changed("optimizer", name="muon")
        settings = settings.changed("ranking", t5_weight=1)
        acting = applied(settings, model_class(settings).docid_kind or kind)
        return {name for name in DECLARED if name not in acting and "arguments" not in name}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Grid:
    """An empty axis leaves the choice to the recipe."""

    recipes: Sequence[str] = ()
    models: Sequence[str] = ()
    docids: Sequence[str] = ()
    values: Mapping[str, Sequence[object]] = dataclasses.field(default_factory=dict)
    """The paper's axes. A value that is the recipe's is not bound, so that grids share its run."""
    varied: Mapping[str, Sequence[object]] = dataclasses.field(default_factory=dict)
    """The user's. Each is bound, since a model, a pod or a benchmark may override the recipe."""

    def within(self, other: "Grid") -> "Grid":
        """With the axes of `other` for which it has none of its own."""
        for name in self.values.keys() & other.varied.keys():
            raise DsiError(f"the experiment varies {name} itself; leave it out of --vary")
        return Grid(
            recipes=self.recipes or other.recipes,
            models=self.models or other.models,
            docids=self.docids or other.docids,
            values=self.values,
            varied=other.varied,
        )

    def variants(self, usual_t5: str) -> Iterator[Variant]:
        """Some come twice, since an axis that does nothing to a recipe is passed over for it."""
        axes = {**self.values, **self.varied}
        for recipe in self.recipes or [recipes.PAPER]:
            settings = recipe_settings(recipe)
            is_t5 = settings.pretrained == Settings().pretrained
            models: list[str | None] = [*self.models] or [usual_t5 if is_t5 else None]
            kinds = self.docids or [settings.docids.default]
            for model, docids, values in itertools.product(
                models,
                [""] if model_class(settings).docid_kind else kinds,
                itertools.product(*axes.values()),
            ):
                plain = Variant(recipe, model, docids)
                bound = tuple(
                    (name, value)
                    for name, value in zip(axes, values, strict=True)
                    if name in self.varied or value != settings.by_name()[name]
                    if name not in plain.unused
                )
                yield dataclasses.replace(plain, values=bound)


@functools.cache
def recipe_settings(recipe: str) -> Settings:
    return Settings.of(recipes.read(recipe, None, ()).bindings)


def read_axes(options: Sequence[str]) -> dict[str, list[object]]:
    """Reads each `--vary`, such as `Tasks.indexing_rate=[1, 8]`."""
    axes = {}
    for name, text in parsed(options).items():
        try:
            values = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            values = None
        if not (isinstance(values, list | tuple) and values):
            raise DsiError(
                f"--vary {name} needs a list of values; write it like Tasks.indexing_rate=[1,8] or "
                "\"Tasks.representation=['direct','set']\""
            )
        axes[name] = list(values)
    return axes


def as_name(value: object) -> str:
    """Part of a folder's name: the value, or its digest if it is unwieldy."""
    text = str(value)
    return text if re.fullmatch(r"[\w.=:-]{,60}", text) else digest(text.encode())


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
