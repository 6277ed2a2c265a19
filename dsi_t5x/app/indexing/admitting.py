"""Which of a source's documents an index takes in, and under which ids."""

import collections
from collections.abc import Sequence

from dsi_t5x import console
from dsi_t5x.app.corpus.sources import Corpus, Known
from dsi_t5x.app.store.edits import NUMBERED, Edits, content_mark, mark, text_mark
from dsi_t5x.records import Document

_ALIKE = 0.5
"""The share of their words that a row and its edited self have in common, at least."""


def admitted(corpus: Corpus, known: Known, edits: Edits) -> dict[str, Document]:
    """What was removed stays out. A row with no id keeps the one it has, or gets an unused one."""
    rows = [document for document in corpus.documents if document.id in corpus.numbered]
    same = _same_rows([known[name] for name in known if rows and NUMBERED.fullmatch(name)], rows)
    last = edits.highest_rows([*known, *corpus.places.keys() - corpus.numbered] if rows else [])
    documents, left_out = {}, []
    for document in corpus.documents:
        is_row = document.id in corpus.numbered
        name = same.get(document.id) if is_row else document.id
        if name not in known and edits.keeps_out(document, is_row):
            left_out.append(corpus.places[document.id])
            continue
        if name is None and (table := mark(_table(document))) in last:
            last[table] += 1
            name = f"{_table(document)}{last[table]}"
        documents[name or document.id] = document._replace(id=name or document.id)
    if left_out:
        count, names = console.counted(len(left_out), "document"), console.first_few(left_out)
        console.note(f"Left out {count} that dsi remove took out (add one alone to undo): {names}")
    return documents


def _same_rows(old: Sequence[Document], new: Sequence[Document]) -> dict[str, str]:
    """For each new row that is an old one, that one's id: unchanged, or edited in its place."""
    old = sorted(old, key=lambda row: (_table(row), len(row.id), row.id))
    free, found = dict(enumerate(old)), dict[str, int]()
    for key in (content_mark, text_mark):
        places = collections.defaultdict(list)
        for place in reversed(free):
            places[_table(old[place]), key(old[place])].append(place)
        for row in new:
            if row.id not in found and (alike := places[_table(row), key(row)]):
                found[row.id] = alike.pop()
                del free[found[row.id]]
    following = {_table(row): place for place, row in reversed(list(enumerate(old)))}
    for row in new:
        place = following.get(_table(row), -1)
        if row.id not in found and place in free and _is_edited(old[place], row):
            found[row.id] = place
            del free[place]
        following[_table(row)] = found.get(row.id, place - 1) + 1
    return {name: old[place].id for name, place in found.items()}


def _table(row: Document) -> str:
    return row.id.rstrip("0123456789")


def _is_edited(old: Document, new: Document) -> bool:
    before, after = (set(row.content.casefold().split()) for row in (old, new))
    return _table(old) == _table(new) and len(before & after) >= _ALIKE * len(before | after)
