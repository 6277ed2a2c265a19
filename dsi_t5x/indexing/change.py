"""One commit, in which documents come, go and are replaced, or the index learns more."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence, Set
from pathlib import Path

from dsi_t5x.corpus.generated import GeneratedQueries
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.indexing.inspection import inspect_texts
from dsi_t5x.indexing.lessons import Lessons
from dsi_t5x.indexing.locating import record_now
from dsi_t5x.indexing.revision import Revision
from dsi_t5x.models.base import Model
from dsi_t5x.models.choice import create_model
from dsi_t5x.models.corpus import Addition, TokenizedCorpus
from dsi_t5x.nn.params import Params
from dsi_t5x.records import Document
from dsi_t5x.search.retriever import Retriever
from dsi_t5x.store.manifest import SourceRecord
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import TrainingLength


@dataclasses.dataclass(frozen=True, eq=False)
class Change:
    old: StoredIndex
    known: Mapping[str, Document]
    """The old index's documents."""
    given: Sequence[Document]
    removed: Collection[str]
    text_root: str | None
    source: SourceRecord | None
    generated: GeneratedQueries = dataclasses.field(default_factory=dict)
    """New ones."""
    lessons: Lessons | None = None
    """In place of the old index's."""
    trains: bool = False
    """Whether to train even if nothing differs."""
    out: Path | None = None

    def make(self, length: TrainingLength) -> None:
        """Writes nothing if nothing differs. A model with no warm start trains on what is new."""
        old, known = self.old, self.known
        changed = {d.id: d for d in self.given if d.id not in known or known[d.id].core != d.core}
        same = {d.id: d for d in self.given if d.id not in changed}
        differs = bool(changed or self.removed) or self._is_described_anew(same)
        if not (differs or self.trains or self.generated):
            return
        before, leaving = Lessons.of(old), {*self.removed, *changed}
        lessons = (self.lessons or before).with_generated(self.generated, without=leaving)
        pairs = set(before.pairs(known)), set(lessons.pairs(known))
        asked_anew = {name for _, name in pairs[0] ^ pairs[1]} - leaving
        is_taught = self.trains or any(
            own != before.generated.get(name) for name, own in lessons.generated.items()
        )
        if not (differs or is_taught):
            return

        model, documents = create_model(lessons.settings, old.tokenizer), {**known, **same}
        is_new = bool(changed or asked_anew)
        trains = self.trains or (is_new and (length.is_given or not model.warm_starts))
        if trains:
            model.require_fit()
        # Docids that are made from a document's queries too are made again.
        again = [d for name, d in documents.items() if model.own_docids and name in asked_anew]
        new, leaving = [*again, *changed.values()], leaving | {d.id for d in again}
        kept = [d for name, d in documents.items() if name not in leaving]
        table, params, added = self._rearranged(model, kept, new, leaving, before, lessons)

        revision = Revision(old, table, [*kept, *new], params, lessons, self.text_root, self.source)
        with revision.committing(self.out, length if trains else None, is_taught) as stored:
            if trains:
                from dsi_t5x.indexing.replay import train_on  # It imports TensorFlow.

                train_on(revision, stored, model, added if changed else 0, length)

    def _rearranged(
        self,
        model: Model,
        kept: Sequence[Document],
        new: Sequence[Document],
        leaving: Set[str],
        before: Lessons,
        lessons: Lessons,
    ) -> tuple[DocidTable, Params, int]:
        """The docids and the weights for `kept` and `new`, and how many passages are new."""
        old, tokenizer = self.old, self.old.tokenizer
        gone = [document for name, document in self.known.items() if name in leaving]
        passages = TokenizedCorpus.stored(gone, old.table, tokenizer)
        params = model.unlearn(old.read_weights(), old.table, passages, before.pairs(self.known))
        if not new:
            return model.retire(old.table, leaving) if leaving else old.table, params, 0
        inspect_texts(corpus := TokenizedCorpus.of(new, tokenizer), (), model)
        addition = Addition(
            old_table=old.table,
            kept=kept,
            new=model.passages(corpus),
            removed=frozenset(self.removed),
            pairs=lessons.pairs({document.id for document in (*kept, *new)}),
            tokenizer=tokenizer,
            search=functools.partial(_best_rows, Retriever(model, params, old.trie), corpus),
            seed=old.manifest.seed,
        )
        return *model.grow(params, addition), len(addition.new.documents)

    def _is_described_anew(self, same: Mapping[str, Document]) -> bool:
        """Format version 1 knows neither its source nor its files, which is no reason to write."""
        pairs = [(d, self.known[name]) for name, d in same.items()]
        if self.old.manifest.source is None:
            return any(new.fields != old.fields for new, old in pairs)
        return self.source != record_now(self.old, self.text_root) or any(
            new != old for new, old in pairs
        )


def _best_rows(retriever: Retriever, new: TokenizedCorpus) -> list[int]:
    tasks, tokenizer = retriever.model.settings.tasks, retriever.model.tokenizer
    inputs = tokenizer.frame(tasks.document_prompt, new.tokens, tasks.document_length)
    return [best.row for (best,) in retriever.constrained().rank(inputs, 1)]
