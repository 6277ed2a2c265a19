"""The models by name, and the settings that each has no use for."""

import dataclasses
from typing import Protocol

from dsi_t5x import own_code
from dsi_t5x.app.pag.model import PagModel
from dsi_t5x.app.retired.fast import FastModel
from dsi_t5x.docids.schemes import QUANTISERS
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.terms.model import TermsModel
from dsi_t5x.models.growth import GrowingModel
from dsi_t5x.models.t5.model import T5Model
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.settings import FOR_THE_DATA, Bindings, Settings

MODELS: dict[str, type[GrowingModel]] = {
    "t5": T5Model,
    "terms": TermsModel,
    "pag": PagModel,
    "ripor": PagModel,
}
_OWN_CODE = ("architecture", "name"), ("loss", "function")
_RANKING = ["Ranking.beam_weight", "Ranking.teacher_weight", "Ranking.prefix_weight"]
_DECODER = ("emb_dim", "num_heads", "head_dim", "mlp_", "relative_")


class Prepared(Protocol):
    @property
    def tokenizer(self) -> Tokenizer: ...
    @property
    def table(self) -> DocidTable: ...


def model_class(settings: Settings) -> type[GrowingModel]:
    name = settings.architecture.name or "t5"
    if own_code.is_reference(name):
        if not (isinstance(own := own_code.find(name), type) and issubclass(own, GrowingModel)):
            raise DsiError(f"{name} is no model; make it a subclass of dsi_t5x.extending.Model")
        return own
    if name == "fast":
        return FastModel
    if name not in MODELS:
        raise DsiError(f"there is no architecture {name!r}; choose from {', '.join(MODELS)}")
    return MODELS[name]


def create_model(settings: Settings, tokenizer: Tokenizer) -> GrowingModel:
    return model_class(settings)(settings, tokenizer)


def model_for(settings: Settings, stored: Prepared) -> GrowingModel:
    """A model that can read the folder's queries. Only histories need its table."""
    model = create_model(settings, stored.tokenizer)
    return (
        dataclasses.replace(model, table=stored.table) if settings.tasks.reads_histories else model
    )


def unused_settings(settings: Settings, docids: str) -> tuple[str, ...]:
    """How the names begin of the settings that do nothing, for this model and kind of docid."""
    name, unused = settings.architecture.name or "t5", ["Fast."]
    if settings.optimizer.name != "muon":
        unused += ["Optimizer.momentum", "Optimizer.weight_decay", "Optimizer.table_factor"]
    if name != "t5":
        unused += ["Tasks.queries"]
    if name == "terms":
        unused += ["Docids.", "Clustering.", "Codes.", "Pag.", "Ripor.", "Encoder.", "Ranking."]
        return *unused, "Tasks.docid_prompt", "Decoding.sum_docids"
    unused += ["Terms."]
    if MODELS.get(name) is PagModel:
        unused += ["Docids.", "Clustering.", "Ranking.t5_weight", "Tasks.docid_prompt"]
        unused += [f"T5Config.{own}" for own in ("dropout_rate", "num_encoder_layers", "logits_")]
        if not settings.network.num_decoder_layers:
            unused += [f"T5Config.{own}" for own in _DECODER]
        of_sets = "look_ahead", "sentence_weight", "asked_weight", "background"
        unused += [f"Pag.{own}" for own in of_sets] if name == "ripor" else ["Ripor."]
        return tuple(unused)
    if name == "t5":
        unused += ["Sets.size", "Pag.", "Ripor.", "Encoder."]
        unused += [] if settings.ranking.t5_weight else _RANKING
    if docids in QUANTISERS:
        unused += ["Clustering.k", "Clustering.c", "Clustering.balanced", "Codes.grid_positions"]
    elif not (own_code.is_reference(docids) or own_code.is_reference(name)):
        unused += ["Codes."] if docids == "semantic" else ["Codes.", "Clustering."]
    return tuple(unused)


def unused_by_the_run(settings: Settings, docids: str) -> tuple[str, ...]:
    """Likewise for a run on a data folder, whose own settings were checked when it was prepared."""
    return tuple(n for n in unused_settings(settings, docids) if not n.startswith(FOR_THE_DATA))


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
