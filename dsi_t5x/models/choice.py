"""The models by name. A method adds its own when its module is imported."""

import inspect
from typing import Protocol

from dsi_t5x import own_code
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.errors import DsiError
from dsi_t5x.models.growth import GrowingModel
from dsi_t5x.models.t5.model import T5Model
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.sections import DECLARED, Scope, Scopes
from dsi_t5x.settings import Settings

MODELS: dict[str, type[GrowingModel]] = {"t5": T5Model}


class Prepared(Protocol):
    @property
    def tokenizer(self) -> Tokenizer: ...
    @property
    def table(self) -> DocidTable: ...


def model_class(settings: Settings) -> type[GrowingModel]:
    found = own_code.choose(name := settings.architecture.name or "t5", MODELS, "architecture")
    if not (inspect.isclass(found) and issubclass(found, GrowingModel)):
        raise DsiError(f"{name} is no model; make it a subclass of dsi_t5x.extending.Model")
    return found


def create_model(settings: Settings, tokenizer: Tokenizer) -> GrowingModel:
    return model_class(settings)(settings, tokenizer)


def model_for(settings: Settings, folder: Prepared) -> GrowingModel:
    """Returns a model that can read the folder's queries.

    The table is read only if a reader asks.
    """
    return model_class(settings)(settings, folder.tokenizer, table=lambda: folder.table)


def applied(settings: Settings, docids: str) -> Scopes:
    """Returns the settings that act on this model and this kind of docid, and where each does."""
    return model_class(settings).scopes(settings, docids)


def is_prepared_with_weights(settings: Settings) -> bool:
    """Returns whether the initial weights are computed with the docids, into the data folder."""
    return applied(settings, "")["Pretrained.weights"] == Scope.DATA


def code_versions(settings: Settings) -> list[str]:
    """Returns the versions of the user's files that decide what training does."""
    named = (value for name, value in settings.by_name().items() if DECLARED[name].is_code)
    return [own_code.version(value) for value in named if own_code.is_reference(value)]
