"""One run of a sweep, by the one-machine loop. Like a run of T5X, it starts from a data folder."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import jax

from dsi_t5x import Index, pretrained, recipes
from dsi_t5x.app.corpus.writing import replacing
from dsi_t5x.app.indexing import digests, training_run
from dsi_t5x.app.indexing.contents import Contents
from dsi_t5x.app.store import writer
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.errors import DsiError
from dsi_t5x.mixture.run_settings import require_for_run, run_settings
from dsi_t5x.models.choice import applied, create_model, is_prepared_with_weights
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.sections import ON_ONE_MACHINE
from dsi_t5x.store import remote
from dsi_t5x.store.manifest import MANIFEST, UNTRAINED
from tools.common import provenance


def scores_file(split: str) -> str:
    return "scores.json" if split == "test" else f"{split}-scores.json"


def has_index(model_dir: str) -> bool:
    """Whether the run was made here, so that its scores are this module's and not T5X's."""
    return remote.exists(remote.join(model_dir, "index", MANIFEST))


def train(
    data: StoredIndex,
    out: Path,
    model_name: str | None,
    bindings: Sequence[str],
    seed: int,
    length: TrainingLength,
) -> None:
    """Makes `out` an index, unless it is that index already. A run that was cut short resumes."""
    read = recipes.read(data.manifest.recipe, model_name, bindings)
    settings, table = run_settings(read.bindings, data), data.table
    scopes = applied(settings, data.manifest.docids)
    require_for_run(read.given, scopes, ON_ONE_MACHINE, data.manifest.recipe)
    training_run.require_mixture(settings, read.given)
    contents = dataclasses.replace(Contents.of(data), settings=settings, seed=seed)
    model = create_model(settings, data.tokenizer)
    made_from = digests.digests(contents, table.fingerprint, length) | digests.file_digests(model)
    made_from |= {name: data.manifest.inputs[name] for name in ("docids", "generated queries")}
    if (old := writer.existing_index(out)) and digests.is_done(
        old, contents, made_from, out, False
    ):
        return

    with writer.new_build(out, made_from) as folder:
        stored, summary = contents.write(folder, table, data.tokenizer, made_from), UNTRAINED
        if is_prepared_with_weights(settings):
            params = data.read_weights()
        else:
            params = jax.device_put(pretrained.weights_for_run(model, data, seed))
        if training_run.is_worthwhile(model, contents, length):
            passages = TokenizedCorpus.stored(contents.documents, table, data.tokenizer)
            params, summary = training_run.train(stored, model, passages, params, length)
        if summary.failure:
            raise DsiError(f"in {out}, {summary.failure}")
        folder.write_weights(params, table.fingerprint)
        writer.commit(folder, dataclasses.replace(stored.manifest, training=summary))


def score(data: StoredIndex, folder: Path, split: str) -> None:
    """Leaves the TREC run and the scores of the index in `folder`, unless they are up to date."""
    path = folder / scores_file(split)
    if path.exists() and provenance.is_current(data.location, str(folder), split):
        return
    index = Index.load(folder / "index")
    scores = index.evaluate(data.location, split, run=folder / f"{split}.run")
    scores |= {f"unseen/{name}": value for name, value in scores["unseen"].items()}
    with replacing(path) as file:
        json.dump({name: value for name, value in scores.items() if value is not None}, file)
    provenance.scored(data.location, str(folder), split)
