"""Rows with no id column keep the ids that they have, wherever they stand in their table now."""

import collections
import dataclasses
from collections.abc import Mapping

from dsi_t5x.corpus.sources import Corpus
from dsi_t5x.records import Document
from dsi_t5x.store.edits import NUMBERED, Edits, content_mark

_ALIKE = 0.5
"""The share of their words that a row and its edited self have in common, at least."""


def with_known_ids(
    corpus: Corpus, known: Mapping[str, Document], edits: Edits
) -> tuple[Corpus, Edits]:
    """An unchanged row keeps its id, and so does one that was edited in its place.

    Any other row gets a number that its table has never used.
    """
    old, new = collections.defaultdict(list), collections.defaultdict(list)
    last, names = dict(edits.last_rows), {d.id: d.id for d in corpus.documents}
    for document in corpus.documents:
        if document.id in corpus.numbered:
            new[document.id.rstrip("0123456789")].append(document)
    for name, document in known.items():
        if (found := NUMBERED.fullmatch(name)) and (table := found[1] or "") in new:
            last[table] = max(last.get(table, 0), int(found[2]))
            old[table].append(document)
    for table in new.keys() & last.keys():
        rows = sorted(old[table], key=lambda row: int(row.id.removeprefix(table)))
        for row, same in zip(new[table], _matches(rows, new[table]), strict=True):
            last[table] += not same
            names[row.id] = same or f"{table}{last[table]}"

    return dataclasses.replace(
        corpus,
        documents=[d._replace(id=names[d.id]) for d in corpus.documents],
        places={names[name]: place for name, place in corpus.places.items()},
        files={names[name]: file for name, file in corpus.files.items()},
        numbered={names[name] for name in corpus.numbered},
    ), dataclasses.replace(edits, last_rows=last)


def _matches(old: list[Document], new: list[Document]) -> list[str | None]:
    """For each new row, the id of the old one that it is."""
    places: dict[str, collections.deque[int]] = collections.defaultdict(collections.deque)
    for place, row in enumerate(old):
        places[content_mark(row)].append(place)
    found = [same.popleft() if (same := places[content_mark(row)]) else None for row in new]
    free, previous = set(range(len(old))).difference(found), -1
    for i, row in enumerate(new):
        if found[i] is None and previous + 1 in free and _is_edited(old[previous + 1], row):
            free.remove(previous + 1)
            found[i] = previous + 1
        previous = previous if (own := found[i]) is None else own
    return [None if place is None else old[place].id for place in found]


def _is_edited(old: Document, new: Document) -> bool:
    before, after = (set(row.content.casefold().split()) for row in (old, new))
    return len(before & after) >= _ALIKE * len(before | after)
