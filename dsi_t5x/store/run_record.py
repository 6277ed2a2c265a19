"""`dsi-run.json`, beside a T5X run's checkpoints: the settings and the docids they belong to."""

import dataclasses
import json
import posixpath
from collections.abc import Container
from typing import Self

import pydantic

from dsi_t5x.errors import DsiError
from dsi_t5x.sections import selected
from dsi_t5x.store import integrity, remote
from dsi_t5x.store.t5x_checkpoint import is_checkpoint
from dsi_t5x.store.upgrades import StoredSettings

RECORD = "dsi-run.json"


@dataclasses.dataclass(frozen=True)
class Phase:
    """Each task's rate, from one step until the next phase's."""

    first_step: int
    rates: dict[str, float]


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunRecord:
    recipe: str
    settings: StoredSettings
    seed: int
    batch_size: int
    docid_fingerprint: str
    tokenizer: str
    """The tokenizer's digest."""
    converted: bool = False
    """Whether the checkpoint was converted from other weights, and so has no optimizer state."""
    rates: tuple[Phase, ...] = ()
    """The rates that the run has had and will have, over all its restarts."""

    @classmethod
    def read(cls, model_dir: str) -> Self | None:
        location = remote.join(model_dir, RECORD)
        if not remote.exists(location):
            return None
        with integrity.parsing(location, "restore it from the run's model folder"):
            return pydantic.TypeAdapter(cls).validate_json(remote.read_text(location))

    @classmethod
    def beside(cls, weights: str) -> Self | None:
        return cls.read(model_dir_of(weights)) if is_checkpoint(weights) else None

    @classmethod
    def require_beside(cls, checkpoint: str) -> Self:
        if record := cls.beside(checkpoint):
            return record
        raise DsiError(f"{checkpoint} has no {RECORD} beside it; copy that from its model folder")

    def write(self, model_dir: str, applied: Container[str]) -> None:
        """Writes the record, with only those settings that were `applied`."""
        content = dataclasses.asdict(self) | {"settings": selected(self.settings.values(), applied)}
        remote.write_text(remote.join(model_dir, RECORD), json.dumps(content, indent=2))

    def require_data(self, where: str, docid_fingerprint: str, tokenizer: str) -> None:
        """With other docids or another tokenizer, weights return plausible nonsense."""
        if (self.docid_fingerprint, self.tokenizer) != (docid_fingerprint, tokenizer):
            raise DsiError(
                f"{where} was trained on other docids or another tokenizer than the data "
                "folder's; give the data folder that it was trained on"
            )


def model_dir_of(checkpoint: str) -> str:
    return posixpath.dirname(checkpoint.rstrip("/")) or "."
