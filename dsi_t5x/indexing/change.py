"""One commit, in which documents come, go and are replaced, or the index learns more."""

import dataclasses
import shutil
from collections.abc import Sequence, Set
from pathlib import Path

from dsi_t5x.docids.schemes import OF_WORDS, Docids, SchemeInputs
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.errors import DsiError, retired
from dsi_t5x.indexing import digests, erasing, inspection, training_run
from dsi_t5x.indexing.contents import Contents
from dsi_t5x.models.choice import create_model
from dsi_t5x.models.growth import Addition, GrowingModel, Removal
from dsi_t5x.models.inputs import document_inputs
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn import hub
from dsi_t5x.nn.params import Params
from dsi_t5x.recipes import RETIRED
from dsi_t5x.records import Document
from dsi_t5x.search.retriever import Retriever
from dsi_t5x.store import remote, writer
from dsi_t5x.store.manifest import FURTHER, TrainingSummary, read_manifest
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import TrainingLength

_LATER_RATE = 0.3
"""Of the first run's learning rate, at which a short run would forget more than it learns."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class MoreTraining:
    """How a change trains, if it does."""

    length: TrainingLength = dataclasses.field(default_factory=TrainingLength)
    is_asked: bool = False
    """Whether to train even if no document or query is new."""
    seed: int | None = None
    keeps_rate: bool = False


def open_for_change(opened: StoredIndex, only_removes: bool = False) -> StoredIndex:
    if remote.is_remote(location := opened.location):
        raise DsiError(f"{location} is in a bucket; change a local copy, and copy that there")
    stored = StoredIndex.open(location, checked_at=opened.checked_at)
    if stored.manifest == opened.manifest:
        stored = opened  # It has read the trie and the tokenizer already.
    if stored.manifest.recipe == RETIRED and not only_removes:
        raise retired(location)
    if stored.manifest.training is None:
        raise DsiError(
            f"{location} is prepared but not trained; change the corpus and prepare it again"
        )
    return stored


def change(
    old: StoredIndex,
    before: Contents,
    after: Contents,
    training: MoreTraining,
    out: Path | None = None,
) -> None:
    """Makes the index, which holds `before`, hold `after`. It writes nothing if they are alike."""
    out = out or Path(old.location)
    is_same = dataclasses.replace(after, documents=before.documents) == before
    if is_same and before.by_id == after.by_id and not training.is_asked:
        writer.tidy(out)
        return
    model, known = create_model(after.settings, old.tokenizer), before.by_id
    changed = [d for d in after.documents if d.id not in known or known[d.id].core != d.core]
    gone = [d for d in before.documents if d.core != after.by_id.get(d.id, Document("", "")).core]
    after = erasing.without_queries_of(gone, before, after)

    pairs = set(before.pairs), set(after.pairs)
    is_new = bool(changed or pairs[1] - pairs[0])
    trains = training.is_asked or (is_new and (training.length.is_given or not model.warm_starts))
    if trains:
        inspection.require_trainable(model, after.data)
    # Docids that are made from a document's queries too are made again.
    asked_anew = {name for _, name in pairs[0] ^ pairs[1] if model.own_docids}
    asked_anew -= {document.id for document in changed}
    new = [*(d for d in after.documents if d.id in asked_anew), *changed]
    leaving = {document.id for document in (*gone, *new) if document.id in known}
    table, params, added = _rearranged(old, model, before, after, new, leaving)
    table = erasing.without_words_of(gone, table, after)

    documents = digests.document_digests([after.by_id[name] for name in table.rows])
    made_from = digests.digests(after, table.fingerprint, training.length)
    run = digests.digest([old.manifest.to_json(), made_from, training.seed, training.keeps_rate])
    with writer.new_build(out, documents | {FURTHER: run}) as folder:
        if read_manifest(Path(old.location)) != old.manifest:
            raise DsiError(
                f"another process has just changed {old.location}; run the command again"
            )
        if trains:
            _require_safe_generator(after, changed)
            after = training_run.with_generated(after, changed, folder)
            inspection.inspect_queries(after, model)
        is_taught = trains or bool(pairs[1] - pairs[0])
        inputs = old.manifest.inputs | documents | ({FURTHER: run} if is_taught else {})
        stored = after.write(folder, table, old.tokenizer, inputs)

        summary, curves = old.manifest.training, old.files.read_curves()
        if trains and summary:
            done = summary.steps
            params, summary = _trained(stored, model, params, added * bool(changed), training, done)
            for name, points in folder.read_curves().items():
                curves.setdefault(name, []).extend((done + step, value) for step, value in points)
        folder.write_curves(curves)
        folder.write_weights(model.forget(params, table), table.fingerprint)
        shutil.rmtree(folder.examples, ignore_errors=True)
        manifest = dataclasses.replace(stored.manifest, unrecorded=old.manifest.unrecorded)
        writer.commit(folder, dataclasses.replace(manifest, training=summary))


def _rearranged(
    old: StoredIndex,
    model: GrowingModel,
    before: Contents,
    after: Contents,
    new: Sequence[Document],
    leaving: Set[str],
) -> tuple[DocidTable, Params, int]:
    """The docids and weights once `leaving` has made way for `new`, and how many rows are new."""
    tokenizer = old.tokenizer
    gone = TokenizedCorpus.stored(
        [d for d in before.documents if d.id in leaving], old.table, tokenizer
    )
    removal = Removal(leaving, gone, before.pairs)
    params = model.unlearn(old.read_weights(), old.table, gone, before.pairs)
    if not new:
        return model.retire(old.table, removal) if leaving else old.table, params, 0
    kept = [document for document in before.documents if document.id not in leaving]
    inspection.inspect_documents(corpus := TokenizedCorpus.of(new, tokenizer), model, beside=kept)
    passages = model.passages(corpus)

    def wanted() -> Docids:
        if after.docids in OF_WORDS:
            inputs = SchemeInputs(count=len(after.documents), documents=lambda: [*kept, *new])
            return OF_WORDS[after.docids](inputs)[len(kept) :]
        retriever = Retriever(model, params, old.trie).constrained()
        nearest = retriever.rank(document_inputs(model, corpus.tokens), 1)
        return [old.table.docid(best.row).split() for (best,) in nearest]

    addition = Addition(
        old_table=old.table,
        leaving=removal,
        new=passages,
        whole=lambda: TokenizedCorpus.stored(kept, old.table, tokenizer) + passages,
        pairs=after.pairs,
        wanted=wanted,
        seed=after.seed,
    )
    return *model.grow(params, addition), len(passages.documents)


def _trained(
    stored: StoredIndex,
    model: GrowingModel,
    params: Params,
    added: int,
    training: MoreTraining,
    done: int,
) -> tuple[Params, TrainingSummary]:
    """Trains on from the weights, which have had `done` steps."""
    if done and not training.keeps_rate:
        rate = _LATER_RATE * model.settings.training.learning_rate
        model = model.changed("training", learning_rate=rate)
    documents = stored.files.read_documents(stored.table)
    passages = TokenizedCorpus.stored(documents, stored.table, stored.tokenizer)
    passages = inspection.told_from_twins(passages, added, model)
    # With the first run's seed, it would be shown that run's first examples again.
    seed = ((stored.manifest.seed if training.seed is None else training.seed) + done) % 2**31
    params, summary = training_run.train(
        stored, model, passages, params, training.length, added=added, seed=seed
    )
    if summary.failure:
        raise DsiError(f"{summary.failure}. The index is as it was")
    return params, dataclasses.replace(summary, steps=done + summary.steps)


def _require_safe_generator(contents: Contents, new: Sequence[Document]) -> None:
    """The manifest may be a stranger's, and must not choose a folder for us to read."""
    generator = contents.settings.generation.model
    if training_run.needs_queries(contents, new) and not hub.is_hub_name(generator):
        raise DsiError(
            f"the index names the folder {generator!r} as its generator; "
            "run tools.generate_queries with it, and give --generated-queries"
        )
