"""`manifest.json`: what an index folder holds, and how it was made."""

import dataclasses
import json
import zlib
from pathlib import Path
from typing import Annotated, Any

import pydantic

from dsi_t5x.errors import DsiError
from dsi_t5x.store import upgrades
from dsi_t5x.store.integrity import REMEDY, Checksum, parsing, require_plain

MANIFEST = "manifest.json"
BUILD_PATTERN = r"^build-[0-9]+$"
DOCUMENTS = "documents"
TEACHER = "teacher scores"
"""Among the inputs, if there are any."""
FURTHER = "further training"
"""Among the inputs, once `dsi train` has gone on from the build."""
_FORMAT = "dsi-t5x"
VERSION = 3
_CHECKSUM = "crc32"
_LARGEST = 1 << 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingSummary:
    steps: int
    batch_size: int
    indexing_accuracy: float | None
    dev: dict[str, float]
    """Hits on the `dev` queries, if there were any."""
    kept_warm_start: bool = False
    """Whether training did harm, so that the weights are those from before it."""
    failure: str | None = None
    """Why training stopped early, with the last weights that were sound."""


UNTRAINED = TrainingSummary(steps=0, batch_size=0, indexing_accuracy=None, dev={})
"""That of an index which searches with its first weights."""


@dataclasses.dataclass(frozen=True)
class SourceRecord:
    """Where the documents came from and how they were read, so that `sync` can read them again."""

    path: str | None
    """Absolute, or a data set's name. Documents that were in memory have none."""
    index: str | None
    """Where the index was then, if it has files. When it moves, they may move with it."""
    reading: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Manifest:
    format: str = _FORMAT
    version: int = VERSION
    build: Annotated[str, pydantic.Field(pattern=BUILD_PATTERN)]
    """The folder, beside the manifest, that holds the other files."""
    recipe: str
    docids: str
    seed: int
    settings: upgrades.StoredSettings
    inputs: dict[str, str]
    """A digest of each input, by which the same command knows that it is up to date."""
    unrecorded: tuple[str, ...] = ()
    """The settings and inputs that the release which built it did not know."""
    docid_fingerprint: str
    documents: int
    passages: int
    """How many docids the documents have."""
    training_pairs: int
    generated_pairs: int
    text_root: str | None
    """The folder that the ids of text files are relative to."""
    source: SourceRecord | None = None
    splits: tuple[Annotated[str, pydantic.Field(pattern="^(train|dev|test)$")], ...]
    training: TrainingSummary | None
    """None in a folder that is prepared and not trained."""
    files: dict[Annotated[str, pydantic.Field(pattern=r"^\w[\w.-]*$")], Checksum] = (
        dataclasses.field(default_factory=dict)
    )
    """The build's files, once it is committed."""

    @property
    def sizes(self) -> dict[str, int]:
        """How many records of each kind there are to train on."""
        return {
            "indexing": self.passages,
            "retrieval": self.training_pairs,
            "generated": self.generated_pairs,
        }

    def to_json(self) -> str:
        content = dataclasses.asdict(self) | {"settings": self.settings.values()}
        return json.dumps(content | {_CHECKSUM: _checksum(content)}, indent=2) + "\n"


def is_manifest(path: Path) -> bool:
    """Returns whether the file is one of ours, of any version."""
    return _content(path).get("format") == _FORMAT


def read_manifest(folder: Path) -> Manifest:
    require_plain([path := folder / MANIFEST])
    if not path.exists():
        raise DsiError(f"{folder} holds no finished index ({MANIFEST} is missing); run dsi index")
    content = _content(path)
    if content.get("format") != _FORMAT:
        raise DsiError(f"{path} is damaged or is not an index's manifest; {REMEDY}")
    if content.get("version") not in range(1, VERSION + 1):
        raise DsiError(
            f"{path} has format version {content.get('version')!r}, and this release reads "
            f"versions up to {VERSION}; upgrade dsi-t5x"
        )
    if content.pop(_CHECKSUM, None) != _checksum(content):
        raise DsiError(f"{path} is damaged or was edited; {REMEDY}")
    with parsing(path):
        return pydantic.TypeAdapter(Manifest).validate_python(upgrades.manifest(content))


def is_modest(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _LARGEST


def _content(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes()) if is_modest(path) else None
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def _checksum(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())
