"""One commit, in which documents come, go and are replaced. Only new text is embedded."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence

from dsi_t5x.corpus.generated import GeneratedQueries
from dsi_t5x.corpus.records import Document, details_of
from dsi_t5x.indexing.inspection import inspect_texts
from dsi_t5x.indexing.locating import record_now
from dsi_t5x.indexing.revision import revising
from dsi_t5x.models.choice import create_model
from dsi_t5x.models.corpus import Addition, TokenizedCorpus, known_pairs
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

    def make(self, length: TrainingLength) -> None:
        """Writes nothing if nothing differs. A model with no warm start trains on new text."""
        old, known, manifest = self.old, self.known, self.old.manifest
        changed = {d.id: d for d in self.given if known.get(d.id) != d}
        same = {d.id: d for d in self.given if d.id not in changed}
        if not (changed or self.removed or self._is_described_anew(same)):
            return

        leaving = {*self.removed, *changed}
        kept = [same.get(name, d) for name, d in known.items() if name not in leaving]
        model, train = create_model(manifest.settings, old.tokenizer), old.split("train")
        table, queries, tasks = old.table, old.files.read_generated(), manifest.settings.tasks
        gone = TokenizedCorpus.stored(
            [known[n] for n in known if n in leaving], table, old.tokenizer
        )
        pairs = known_pairs(train, queries, known, tasks)
        params = model.unlearn(old.read_weights(), table, gone, pairs)
        queries = {n: own for n, own in queries.items() if n not in leaving}
        addition = None
        if changed:
            inspect_texts(
                new := TokenizedCorpus.of(list(changed.values()), old.tokenizer), (), model
            )
            queries |= {name: own for name, own in self.generated.items() if name in changed}
            addition = Addition(
                old_table=table,
                kept=kept,
                new=model.passages(new),
                removed=frozenset(self.removed),
                pairs=known_pairs(train, queries, {*known, *changed}, tasks),
                tokenizer=old.tokenizer,
                search=functools.partial(_best_rows, Retriever(model, params, old.trie), new),
                seed=manifest.seed,
            )
            table, params = model.grow(params, addition)
        elif self.removed:
            table = model.retire(table, leaving)

        documents = [*kept, *changed.values()]
        with revising(
            old, table, documents, params, queries, self.text_root, self.source
        ) as revision:
            if addition and (length.is_given or not model.warm_starts):
                from dsi_t5x.indexing.replay import train_with_replay  # It imports TensorFlow.

                train_with_replay(revision, model, addition, length)

    def _is_described_anew(self, same: Mapping[str, Document]) -> bool:
        """Format version 1 knows neither its source nor its files, which is no reason to write."""
        pairs = [(details_of(d), details_of(self.known[name])) for name, d in same.items()]
        if self.old.manifest.source is None:
            return any(new.fields != old.fields for new, old in pairs)
        return self.source != record_now(self.old, self.text_root) or any(
            new != old for new, old in pairs
        )


def _best_rows(retriever: Retriever, new: TokenizedCorpus) -> list[int]:
    tasks, tokenizer = retriever.model.settings.tasks, retriever.model.tokenizer
    inputs = tokenizer.frame(tasks.document_prompt, new.tokens, tasks.document_length)
    return [best.row for (best,) in retriever.constrained().rank(inputs, 1)]
