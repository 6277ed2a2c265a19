"""One commit, in which documents come, go and are replaced, or the index learns more."""

import dataclasses
from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

from dsi_t5x.app.indexing import digests, erasing, inspection, training_run
from dsi_t5x.app.indexing.contents import Contents
from dsi_t5x.app.indexing.new_docids import new_docids
from dsi_t5x.app.models import refuse_retired
from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store import writer
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.docids.schemes import OF_WORDS, SCHEMES, Docids
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import code_versions, create_model
from dsi_t5x.models.growth import Addition, GrowingModel, Removal
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn.params import Params
from dsi_t5x.store import remote
from dsi_t5x.store.manifest import FURTHER, TrainingSummary, read_manifest

_LATER_RATE = 0.3
"""Of the first run's learning rate, at which a short run would forget more than it learns."""


class MoreTraining(NamedTuple):
    """How a change trains, if it does."""

    length: TrainingLength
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
    if not only_removes:
        refuse_retired(stored.manifest.settings, location)
    if stored.manifest.training is None:
        raise DsiError(
            f"{location} is prepared but not trained; change the corpus and prepare it again"
        )
    return stored


def change(
    old: StoredIndex,
    before: Contents,
    after: Contents,
    how: MoreTraining,
    out: Path | None = None,
    given: DocidTable | None = None,
) -> None:
    """Makes the index, which holds `before`, hold `after`. It writes nothing if they are alike.

    `given` has the user's docids for the new documents.
    """
    is_same = dataclasses.replace(after, documents=before.documents) == before
    if is_same and before.by_id == after.by_id and not (how.is_asked or out):
        writer.tidy(Path(old.location))
        return
    model, new = create_model(after.settings, old.tokenizer), after.missing_from(before.by_id)
    has_new_queries = not set(after.pairs) <= set(before.pairs)
    trains_by_default = not (model.settings.pretrained.retrieves or how.length.steps == 0)
    would_train = how.length.is_given or trains_by_default
    if trains := how.is_asked or (would_train and bool(new or has_new_queries)):
        inspection.require_trainable(model, after.data)
        training_run.require_safe_generator(after, new)

    table, params = _rearranged(old, model, before, after, given)
    if after.docids in OF_WORDS or after.docids not in SCHEMES:
        table = erasing.without_words_of(before.missing_from(after.by_id), table, after.by_id)

    inputs = digests.document_digests([after.by_id[name] for name in table.rows])
    marker = inputs | {FURTHER: _digest(old, after, table, how._replace(is_asked=trains))}
    inputs = old.manifest.inputs | (marker if trains or has_new_queries else inputs)
    with writer.new_build(out or Path(old.location), marker) as folder:
        if read_manifest(Path(old.location)) != old.manifest:
            raise DsiError(f"another process has just changed {old.location}; run this again")
        if trains or has_new_queries:
            known = after.pairs
            after = training_run.with_queries(after, new if trains else (), model, folder)
            if model.docid_kind and after.pairs != known:  # Generated queries are in the docids.
                table, params = _rearranged(old, model, before, after)
        stored, summary = after.write(folder, table, old.tokenizer, inputs), old.manifest.training
        folder.write_curves(old.files.read_curves())
        if trains:
            params, summary = _trained(old, stored, model, params, {d.id for d in new}, how)
        folder.write_weights(model.forget(params, table), table.fingerprint)
        manifest = dataclasses.replace(stored.manifest, unrecorded=old.manifest.unrecorded)
        writer.commit(folder, dataclasses.replace(manifest, training=summary))


def _digest(old: StoredIndex, after: Contents, table: DocidTable, how: MoreTraining) -> str:
    """Of all that decides what a checkpoint holds. A change that was cut short resumes by it."""
    run = [how.seed, how.keeps_rate, how.is_asked and code_versions(after.settings)]
    made_from = digests.digests(after, table.fingerprint, how.length)
    return digests.digest([old.manifest.to_json(), made_from, run])


def _rearranged(
    old: StoredIndex,
    model: GrowingModel,
    before: Contents,
    after: Contents,
    given: DocidTable | None = None,
) -> tuple[DocidTable, Params]:
    """The docids and weights for `after`. A docid that is made from queries too follows them."""
    asked_anew = {name for _, name in set(before.pairs) ^ set(after.pairs) if model.docid_kind}
    leaving = {d.id for d in before.missing_from(after.by_id)} | (asked_anew & before.by_id.keys())
    kept = {name: document for name, document in before.by_id.items() if name not in leaving}
    passages_of = lambda documents: TokenizedCorpus.stored(documents, old.table, old.tokenizer)
    gone = passages_of([document for document in before.documents if document.id in leaving])
    texts = [*(document.content for document in after.documents), *(t for t, _ in after.pairs)]
    removal = Removal(leaving, gone, before.pairs, texts)
    params = model.unlearn(old.read_weights(), old.table, gone, before.pairs)
    if not (new := after.missing_from(kept)):
        return model.retire(old.table, removal) if leaving else old.table, params
    inspection.inspect_documents(corpus := TokenizedCorpus.of(new, old.tokenizer), model)
    passages = corpus.repeated_for(given) if given else model.passages(corpus)

    def wanted() -> Docids:
        if given:
            return [given.docid(row).split() for row in passages.rows_in(given)]
        return new_docids(old, Retriever(model, params, old.trie), kept, corpus)

    addition = Addition(
        old_table=old.table,
        leaving=removal,
        new=passages,
        whole=lambda: passages_of(list(kept.values())) + passages,
        pairs=after.pairs,
        wanted=wanted,
        seed=after.seed,
    )
    return model.grow(params, addition)


def _trained(
    old: StoredIndex,
    stored: StoredIndex,
    model: GrowingModel,
    params: Params,
    new: Set[str],
    how: MoreTraining,
) -> tuple[Params, TrainingSummary]:
    """Trains on from the weights. The steps and the curves go on from those of `old`."""
    done = old.manifest.training.steps if old.manifest.training else 0
    if done and not how.keeps_rate:
        rate = _LATER_RATE * model.settings.training.learning_rate
        model = model.changed("training", learning_rate=rate)
    documents = stored.files.read_documents(stored.table)
    passages = TokenizedCorpus.stored(documents, stored.table, stored.tokenizer)
    if not model.settings.pretrained.retrieves:
        passages = inspection.told_from_twins(passages, model)
    # With the first run's seed, it would be shown that run's first examples again.
    seed = ((stored.manifest.seed if how.seed is None else how.seed) + done) % 2**31
    params, summary = training_run.train(stored, model, passages, params, how.length, new, seed)
    if summary.failure:
        raise DsiError(f"{summary.failure}. The index is as it was")
    curves = old.files.read_curves()
    for name, points in stored.files.read_curves().items():
        curves.setdefault(name, []).extend((done + step, value) for step, value in points)
    stored.files.write_curves(curves)
    return params, dataclasses.replace(summary, steps=done + summary.steps)
