"""Digests of what decides a build, by which a command resumes or knows that it is done."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dsi_t5x.app.corpus.spool import Spool
from dsi_t5x.app.indexing.contents import Contents
from dsi_t5x.app.models import refuse_retired
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Model
from dsi_t5x.models.choice import applied, code_versions
from dsi_t5x.nn import hub
from dsi_t5x.records import Document
from dsi_t5x.sections import Scope
from dsi_t5x.store.manifest import DOCUMENTS, FURTHER, TEACHER, Manifest
from dsi_t5x.store.upgrades import FIELDS, MODEL_FILES

_EVALUATION, _SETTINGS, _LENGTH = "evaluation queries", "settings", "steps or minutes"
FROM_T5X = "those of a T5X run"
"""Stands for the digest of the settings, in an index that was made from a checkpoint."""


def digests(contents: Contents, docids: str, length: TrainingLength) -> dict[str, str]:
    """A digest of each thing that decides the result, under its name in messages."""
    settings, data, generation = contents.settings, contents.data, contents.settings.generation
    sampled = generation.per_document and [dataclasses.asdict(generation), contents.seed]
    parts: dict[str, object] = {
        "training queries": list(data.train.pairs(contents.by_id)),
        "generated queries": data.generated or sampled,
        _EVALUATION: [[split.queries, split.grades] for split in (data.dev, data.test)],
        "docids": docids,
        _SETTINGS: [contents.recipe, settings.values()],
        "seed": contents.seed,
        _LENGTH: [length.steps, length.minutes and float(length.minutes)],
    }
    parts |= {TEACHER: data.teacher_scores} if data.teacher_scores else {}
    return document_digests(contents.documents) | {name: digest(own) for name, own in parts.items()}


def file_digests(model: Model) -> dict[str, str]:
    """Of the files outside the index that a first build reads."""
    settings = model.settings
    models = settings.pretrained.weights, settings.clustering.encoder, settings.generation.model
    found = {MODEL_FILES: digest([hub.version(name) for name in models if name])}
    found |= {"your code": digest(own)} if (own := code_versions(settings)) else {}
    return found | {"tokenizer": model.tokenizer.digest}


def document_digests(documents: Sequence[Document]) -> dict[str, str]:
    fields = ([d.id, d.fields] for d in documents if d.fields)
    return {DOCUMENTS: digest(d.core for d in documents), FIELDS: digest(fields)}


def digest(value: object) -> str:
    """Hashes a line of JSON for the value, or one for each item if it is a list or an iterator."""
    hasher = hashlib.sha256()
    for item in value if isinstance(value, list | Iterator) else [value]:
        for piece in _json_pieces(item):
            hasher.update(piece.encode())
        hasher.update(b"\n")
    return hasher.hexdigest()


def _json_pieces(value: object) -> Iterator[str]:
    """A spool is written as a dict would be, an item at a time."""
    if not isinstance(value, Spool):
        yield json.dumps(value)
        return
    for number, (key, item) in enumerate(value.items()):
        yield (", " if number else "{") + json.dumps({key: item})[1:-1]
    yield "}"


def is_done(
    old: Manifest, contents: Contents, inputs: Mapping[str, str], out: Path, prepare_only: bool
) -> bool:
    """Whether nothing is left to do. Refuses a folder that was made from something else."""
    refuse_retired(old.settings, str(out))
    ignored = {*old.unrecorded, _SETTINGS, _EVALUATION if old.training else _LENGTH}
    ignored |= {_LENGTH} if prepare_only else set()
    names = (name for name in dict.fromkeys([*inputs, TEACHER, FURTHER]) if name not in ignored)
    changed = [name for name in names if old.inputs.get(name) != inputs.get(name)]

    scopes = applied(contents.settings, contents.docids).items()
    acting = (
        n for n, scope in scopes if n not in ignored and (old.training or Scope.DATA in scope)
    )
    settings = old.settings.differences(contents.settings, acting)
    settings += ["the recipe"] * (old.recipe != contents.recipe)
    settings += [FROM_T5X] * (old.inputs.get(_SETTINGS) == FROM_T5X)
    if changed := changed + [f"{_SETTINGS} ({', '.join(settings[:3])})"] * bool(settings):
        raise DsiError(
            f"{out} already holds an index, which differs in: {', '.join(changed)}; "
            "choose another folder, or replace it with --overwrite"
        )
    if old.training and old.training.failure:
        raise DsiError(f"{old.training.failure}, and give --overwrite")
    return prepare_only or old.training is not None
