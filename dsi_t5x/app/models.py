"""Every model that an index may name. Importing this makes them all known."""

import shlex
from typing import Any

import dsi_t5x.app.pag.model
import dsi_t5x.methods.ddro
import dsi_t5x.methods.dual_encoder.model
import dsi_t5x.methods.memory.model
import dsi_t5x.methods.nci.model
import dsi_t5x.methods.terms.model
import dsi_t5x.methods.tiger
import dsi_t5x.methods.warm.model  # noqa: F401
from dsi_t5x import recipes
from dsi_t5x.app.retired.decoder import DecodingPag
from dsi_t5x.app.retired.fast import FastModel
from dsi_t5x.app.retired.ripor import RiporModel
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import MODELS
from dsi_t5x.settings import Settings
from dsi_t5x.store.upgrades import UPGRADES

_RETIRED = {"fast": FastModel, "ripor": RiporModel, "pag_with_decoder": DecodingPag}
MODELS.update(_RETIRED)
recipes.RETIRED.update(fast="pag", ripor="pag", pag_base="pag, or ripor_base for a T5")


def refuse_retired(settings: Settings, index: str | None = None) -> None:
    """A stored index of a retired model can only search and remove, and no new one is made."""
    if (name := settings.architecture.name) not in _RETIRED:
        return
    if index is None:
        raise DsiError(f"the model {name} is retired; use --recipe pag")
    raise DsiError(
        f"{index} is of the retired recipe {name}, which can only search and remove; rebuild it "
        f"with: dsi index {shlex.quote(index)} --out NEW"
    )


def _with_retired_name(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 named no architecture. Until `retrieves` was stored, pag could have a decoder."""
    name, is_old = (
        stored.get("architecture", {}).get("name"),
        "retrieves" not in stored["pretrained"],
    )
    if not name and stored.get("fast", {}).get("enabled"):
        return stored | {"architecture": {"name": "fast"}}
    if name == "pag" and is_old and stored["network"].get("num_decoder_layers"):
        return stored | {"architecture": {"name": "pag_with_decoder"}}
    return stored


UPGRADES.append(_with_retired_name)
