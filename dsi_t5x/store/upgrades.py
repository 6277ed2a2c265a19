"""The settings and manifests that earlier releases stored, as today's."""

import functools
from collections.abc import Callable
from typing import Annotated, Any

import pydantic

from dsi_t5x import own_code
from dsi_t5x.sections import DECLARED, by_name
from dsi_t5x.settings import Settings

MODEL_FILES, FIELDS = "the files of a model's folder", "other columns"
"""Among a build's inputs, since version 2."""
UPGRADES: list[Callable[[dict[str, Any]], dict[str, Any]]] = []
"""A method whose settings have changed adds a function that brings stored ones up to date."""


def _settings(stored: Any) -> Settings:
    """Before `Pretrained.retrieves` was a setting, it held of all our models but the T5."""
    stored = functools.reduce(lambda values, upgrade: upgrade(values), UPGRADES, stored)
    name = stored.get("architecture", {}).get("name") or "t5"
    retrieves = name != "t5" and not own_code.is_reference(name)
    return Settings.of({"pretrained": {"retrieves": retrieves}}, stored)


StoredSettings = Annotated[Settings, pydantic.PlainValidator(_settings)]


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """With the names of the settings and inputs that the release which wrote it lacked."""
    recorded = {*stored["inputs"], *by_name(stored["settings"])}
    unrecorded = [name for name in (*DECLARED, MODEL_FILES, FIELDS) if name not in recorded]
    return stored | {
        "passages": stored.get("passages") or stored["documents"],
        "unrecorded": [*stored.get("unrecorded", ()), *unrecorded],
    }
