"""Is the model learning? Hits on fixed samples, by the search that users will run."""

import dataclasses
import statistics
from collections.abc import Callable, Container, Sequence, Set
from typing import Self, cast

import jax

from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store.build_folder import fixed_sample
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.evaluation.measures import DEPTH
from dsi_t5x.models.base import Model
from dsi_t5x.models.growth import Addition, GrowingModel, Removal
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.models.reader import Input
from dsi_t5x.models.representations import indexing_inputs
from dsi_t5x.store.data_folder import DataFolder

INDEXING_ACCURACY = "indexing_accuracy"

Probe = Callable[[Retriever], Retriever]


def _unchanged(retriever: Retriever) -> Retriever:
    return retriever


@dataclasses.dataclass(frozen=True)
class HitsCheck:
    """Encoder inputs, each with the rows of the documents that it should find."""

    subject: str
    inputs: list[Input]
    relevant: Sequence[Set[int]]
    probe: Probe = _unchanged
    """Turns the index into the one that is searched."""
    own_rows: Sequence[Container[int]] = ()
    """For each input that is itself a document, the rows that do not count."""

    @classmethod
    def dev(cls, stored: DataFolder, model: Model, count: int) -> Self | None:
        split, table = stored.split("dev"), stored.table
        if not (queries := fixed_sample(split.queries, count)):
            return None
        inputs = model.reader.queries([query.text for query in queries])
        known = (split.grades[query.id].keys() & table.rows.keys() for query in queries)
        relevant = [{row for name in names for row in table.rows_of(name)} for names in known]
        is_own = (q.id in split.own_documents and q.id in table.rows for q in queries)
        own = [table.rows_of(q.id) if yes else () for q, yes in zip(queries, is_own, strict=True)]
        return cls("the dev queries", inputs, relevant, own_rows=own)

    @classmethod
    def own_texts(cls, stored: DataFolder, model: Model, sample: TokenizedCorpus) -> Self:
        inputs, rows = (
            indexing_inputs((d.content for d in sample.documents), model),
            _own_rows(stored.table, sample),
        )
        return cls("the documents", inputs, rows)

    @classmethod
    def held_out_spans(cls, stored: DataFolder, start: Retriever, sample: TokenizedCorpus) -> Self:
        """The ends of passages, which training leaves out.

        Docids that are made from the text are made again without those ends, for this check alone.
        """
        model, table = start.model, stored.table
        probe: Probe = _unchanged
        tasks, tokenizer = model.settings.tasks, model.tokenizer
        length = tasks.held_out_length or tasks.query_length
        ends = [tokenizer.decode(tokens[-length:].tolist()) for tokens in sample.tokens]
        if model.docid_kind:
            table, probe = _without_ends(start, table, sample, length, stored.manifest.seed)
        return cls("held-out spans", model.reader.queries(ends), _own_rows(table, sample), probe)

    def __call__(self, retriever: Retriever) -> tuple[float, ...]:
        """Hits@1, then Hits@2 and so on, which break its ties."""
        rankings = self.probe(retriever).rank(self.inputs, DEPTH + any(self.own_rows))
        for ranking, own in zip(rankings, self.own_rows, strict=False):
            ranking[:] = [candidate for candidate in ranking if candidate.row not in own]
        pairs = list(zip(rankings, self.relevant, strict=True))
        return tuple(
            statistics.fmean(any(c.row in rows for c in ranking[:k]) for ranking, rows in pairs)
            for k in range(1, DEPTH + 1)
        )


def _without_ends(
    start: Retriever, table: DocidTable, sample: TokenizedCorpus, length: int, seed: int
) -> tuple[DocidTable, Probe]:
    """The index as it would be had these passages lacked their last `length` tokens."""
    model, tokenizer = cast(GrowingModel, start.model), start.model.tokenizer
    shortened = [
        d._replace(text=d.text[: min(tokenizer.token_starts(d.text)[-length:], default=0)])
        for d in sorted(sample.documents, key=lambda d: d.core)
    ]
    new = TokenizedCorpus.of(shortened, tokenizer)
    leaving = Removal({document.id for document in shortened}, sample, [])
    addition = Addition(
        old_table=table,
        leaving=leaving,
        new=new,
        whole=lambda: new,
        pairs=[],
        wanted=list,
        seed=seed,
    )
    other, params = model.grow(model.unlearn(start.params, table, sample, []), addition)
    moved = [name for name in params if params[name] is not start.params[name]]

    def probe(retriever: Retriever) -> Retriever:
        own = ({name: p[name] for name in moved} for p in (retriever.params, params, start.params))
        shifted = jax.tree.map(lambda trained, new, old: trained + (new - old), *own)
        return dataclasses.replace(retriever, params=retriever.params | shifted, trie=other.trie)

    return other, probe


def _own_rows(table: DocidTable, sample: TokenizedCorpus) -> list[set[int]]:
    return [set(table.rows_of(document.id)) for document in sample.documents]
