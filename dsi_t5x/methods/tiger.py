"""The recipe tiger: a query is a user's history, which the encoder reads as its items' docids."""

from collections.abc import Callable, Iterable, Iterator
from typing import cast

import numpy as np

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import END
from dsi_t5x.models.reader import READERS, Reader
from dsi_t5x.nn.rows import Lists, Rows
from dsi_t5x.records import Query, items_of
from dsi_t5x.settings import Settings


class HistoryReader(Reader):
    measure = "hits@10"  # The next item is seldom the first hit, so Hits@1 is mostly noise.

    def tokenize(self, texts: Iterable[str]) -> Iterator[list[int]]:
        """Returns the docid tokens of those of each history's items that are known."""
        table = cast(Callable[[], DocidTable], self.table)()
        rows = ([table.rows[n] for n in items_of(text) if n in table.rows] for text in texts)
        # A docid that is text ends in `</s>`, but a history has one only after its last item.
        ends = [END, table.vocabulary.index("</s>")] if self.settings.docids.as_text else [END]
        return (
            tokens[~np.isin(tokens, ends)].tolist() for tokens in (table.tokens[r] for r in rows)
        )

    def cut(self, queries: Lists, limit: int) -> Rows:
        """A long history loses its beginning."""
        latest = queries.rows(limit, np.maximum(queries.lengths - limit, 0))
        return np.where(latest == END, 0, latest + self.settings.network.vocab_size)

    def identities(self, query: Query) -> set[object]:
        """Two users may have the same history, so only the id counts."""
        return {("id", query.id)}

    def cut_notice(self, training: bool = False) -> str:
        return super().cut_notice(training).replace("first", "last")


READERS["histories"] = HistoryReader


def reads_histories(settings: Settings) -> bool:
    return READERS.get(settings.tasks.queries) is HistoryReader
