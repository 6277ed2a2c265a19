"""The models by name. No other file asks which one is in use."""

from dsi_t5x import own_code
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Model
from dsi_t5x.models.fast.model import FastModel
from dsi_t5x.models.pag.model import PagModel
from dsi_t5x.models.ripor.model import RiporModel
from dsi_t5x.models.t5.model import T5Model
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.settings import Bindings, Settings

MODELS: dict[str, type[Model]] = {
    "t5": T5Model,
    "fast": FastModel,
    "pag": PagModel,
    "ripor": RiporModel,
}
_OWN_CODE = ("architecture", "name"), ("loss", "function")


def model_class(settings: Settings) -> type[Model]:
    name = settings.architecture.name or ("fast" if settings.fast.enabled else "t5")
    if own_code.is_reference(name):
        if not (isinstance(own := own_code.find(name), type) and issubclass(own, Model)):
            raise DsiError(f"{name} is no model; make it a subclass of dsi_t5x.extending.Model")
        return own
    if name not in MODELS:
        raise DsiError(f"there is no architecture {name!r}; choose from {', '.join(MODELS)}")
    return MODELS[name]


def create_model(settings: Settings, tokenizer: Tokenizer) -> Model:
    return model_class(settings)(settings, tokenizer)


def complete(bindings: Bindings) -> Settings:
    """The settings that are bound. Those left open come with the weights, which may download."""
    settings = Settings.of(bindings := with_own_code(bindings))
    return Settings.of(model_class(settings).implied_settings(settings), bindings)


def with_own_code(bindings: Bindings) -> Bindings:
    """Runs the files that a user's bindings name."""
    adopted = {section: dict(values) for section, values in bindings.items()}
    for section, name in _OWN_CODE:
        if own_code.is_reference(reference := adopted.get(section, {}).get(name)):
            adopted[section][name] = own_code.adopt(str(reference))
    return adopted


def code_versions(settings: Settings) -> list[str]:
    """Those of the user's files that decide what training does."""
    references = (getattr(getattr(settings, section), name) for section, name in _OWN_CODE)
    return [own_code.version(r) for r in references if own_code.is_reference(r)]
