"""Users' histories as a corpus of items, with queries that ask for the next item."""

import collections
import datetime
import math
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dsi_t5x import console, limits
from dsi_t5x.app.corpus import fields
from dsi_t5x.app.corpus.columns import HISTORIES
from dsi_t5x.app.corpus.formats.by_file import read_file
from dsi_t5x.app.corpus.options import ReadOptions
from dsi_t5x.app.corpus.reader import Source, is_path
from dsi_t5x.app.corpus.sources import Corpus, SplitSources, read_corpus
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, Judgement, Query, history

Histories = dict[str, list[str]]
"""Each user's items, oldest first."""


def read_histories(source: Source, reading: ReadOptions, items: Source | None = None) -> Corpus:
    """The documents are those of `items`, or else the histories' items, with no text."""
    if not is_path(source) or Path(source).is_dir():
        raise DsiError("histories are read from one file; give a table of user, item and time")
    histories, places = _read(Path(source), reading)
    corpus = Corpus([Document(name, "") for name in places], places)
    if items is not None:
        corpus = read_corpus(items, reading)
        if unknown := [name for name in places if name not in corpus.places]:
            raise DsiError(
                f"{places[unknown[0]]}: --items lacks {console.counted(len(unknown), 'item')} "
                f"({console.first_few(unknown)}); check that the files belong together"
            )
    corpus.splits = _leave_one_out(histories)
    if "train" not in corpus.splits:
        raise DsiError(f"{source} has nothing to train on; give histories of four items or more")
    return corpus


def split_of_histories(source: Source, split: str, reading: ReadOptions) -> SplitSources:
    if split not in (splits := read_histories(source, reading).splits):
        raise DsiError(f"{source} has no split {split!r}; choose from {', '.join(splits)}")
    return splits[split]


def _leave_one_out(histories: Histories) -> dict[str, SplitSources]:
    """A history's last item is `test`, the one before is `dev`, and the others are trained on."""
    splits: dict[str, tuple[list[Query], list[Judgement]]] = {}
    for user, items in histories.items():
        held_out = {len(items) - 1: "test", len(items) - 2: "dev"} if len(items) > 2 else {}
        for place in range(1, len(items)):
            queries, qrels = splits.setdefault(held_out.get(place, "train"), ([], []))
            earlier = items[max(0, place - limits.HISTORY) : place]
            queries.append(Query(name := f"{user}:{place}", history(earlier)))
            qrels.append(Judgement(name, items[place]))
    return {name: SplitSources(*split) for name, split in splits.items()}


def _read(path: Path, reading: ReadOptions) -> tuple[Histories, dict[str, str]]:
    """The histories, and where each item first stands. Rows of one time keep the file's order."""
    layout, places, kinds = reading.layout(HISTORIES), dict[str, str](), set[type]()
    events = collections.defaultdict(list)
    for place, row in read_file(path, layout):
        values = layout.pick(place, row)
        if isinstance(items := values["item"], list):
            time: Any = 0
        elif "time" in values:
            items, time = [items], _time(place, values["time"])
        else:
            raise DsiError(f"{place}: the row has no time; say which with --column time=NAME")
        kinds.add(type(time))
        if len(kinds) > 1:
            raise DsiError(f"{place}: the times mix dates, numbers or lists; write them all alike")
        for item in items:
            places.setdefault(name := fields.to_id(place, item), place)
            events[fields.to_id(place, values["user"])].append((time, name))
    _note_lookalikes(path, "users", events)
    _note_lookalikes(path, "items", places)
    ordered = {user: sorted(own, key=lambda event: event[0]) for user, own in events.items()}
    return {user: [name for _, name in own] for user, own in ordered.items()}, places


def _note_lookalikes(path: Path, kind: str, names: Iterable[str]) -> None:
    """Ids are compared as they are written, since letter case does tell some apart."""
    firsts: dict[str, str] = {}
    for name in names:
        if (
            first := firsts.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
        ) != name:
            console.note(f"In {path}, {first!r} and {name!r} look alike, and count as two {kind}.")
            return


def _time(place: str, value: object) -> float | datetime.datetime:
    may_be_thousands = re.fullmatch(r"\s*\d{1,3},\d{3}\s*", str(value))
    if math.isfinite(number := fields.to_number(value)) and not may_be_thousands:
        return number
    try:
        time = datetime.datetime.fromisoformat(str(value).strip())
    except ValueError as error:
        raise DsiError(
            f"{place}: the time {value!r:.40} is not clear; write a number, or a date such as "
            "2024-01-31 or 2024-01-31 17:05"
        ) from error
    return time if time.tzinfo else time.replace(tzinfo=datetime.UTC)
