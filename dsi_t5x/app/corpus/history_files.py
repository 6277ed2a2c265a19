"""One file of histories, whose rows are events, lists of items, or lists with their next item."""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dsi_t5x import console
from dsi_t5x.app.corpus import fields, files
from dsi_t5x.app.corpus.columns import HISTORIES, Layout
from dsi_t5x.app.corpus.formats.by_file import read_file
from dsi_t5x.app.corpus.times import read_times
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Row

Histories = dict[str, list[str]]
"""Each user's items, oldest first."""


class Example(NamedTuple):
    """A user's earlier items, and the one that came next."""

    user: str
    earlier: tuple[str, ...]
    target: str


class _Row(NamedTuple):
    place: str
    user: str
    items: tuple[str, ...]
    times: tuple[str, ...]
    """As they are written: one for each item, one for the whole row, or none."""
    target: str | None


def read_history_file(
    path: Path, layout: Layout, places: dict[str, str]
) -> tuple[Histories, list[Example]]:
    """Returns the whole histories, and the rows that name their own target.

    Where each item first stands is added to `places`. Items of one time keep the file's order.
    """
    rows, time_places = list(_rows(path, layout)), dict[str, str]()
    for row in rows:
        for item in filter(None, [*row.items, row.target]):
            places.setdefault(item, row.place)
        for written in row.times if row.times[1:] or not row.target else ():
            time_places.setdefault(written, row.place)
    clock = read_times(time_places)
    events = collections.defaultdict[str, dict[tuple[float, int, str], None]](dict)
    examples: dict[tuple[Example, tuple[str, ...]], None] = {}
    for number, (place, user, items, times, target) in enumerate(rows):
        if times[1:]:
            own = [(clock[time], 0, item) for time, item in zip(times, items, strict=False)]
        else:
            time = clock.get(times[0], 0) if times else number
            own = [(time, position, item) for position, item in enumerate(items)]
        if target:
            examples[Example(user, tuple(_in_order(own)), target), times] = None
        elif clock and items and not times:
            raise DsiError(f"{place}: the row has no time, though others have; add it")
        elif user in events and items[1:] and not times:
            raise DsiError(f"{place}: the user {user!r} has a second list; join them, or add times")
        else:
            events[user].update(dict.fromkeys(own))
    count = sum(1 if row.target else len(row.items) for row in rows)
    if repeats := count - len(examples) - sum(map(len, events.values())):
        counted = console.counted(repeats, "repeat")
        console.note(f"In {path}, left out {counted} of the same user, item and time.")
    _note_lookalikes(path, "users", (row.user for row in rows))
    _note_lookalikes(path, "items", places)
    return {user: _in_order(own) for user, own in events.items()}, [e for e, _ in examples]


def _in_order(events: Iterable[tuple[float, int, str]]) -> list[str]:
    return [item for _, _, item in sorted(events, key=lambda event: event[0])]


def _rows(path: Path, layout: Layout) -> Iterator[_Row]:
    """A column of lists is the history, whatever its name. An item beside it is its target."""
    is_lines, is_first = layout.format == "lines", True
    for place, row in _user_lines(path, layout) if is_lines else read_file(path, layout):
        chosen = layout.choose(place, list(record := layout.as_record(place, row)))
        if "item" in chosen and "history" not in chosen and _is_history(chosen, record):
            named = {role: name for role, name in layout.named.items() if role != "item"}
            layout = dataclasses.replace(layout, named={**named, "history": chosen["item"]})
            chosen = layout.choose(place, list(record))
        if "item" in chosen:  # Beside it, a target is a label, such as 1 for a click.
            chosen.pop("target", None)
        elif "history" not in chosen:
            raise DsiError(f"{place}: no item; give --column item=NAME or --column history=NAME")
        others = [name for name in record if name.strip() and name not in chosen.values()]
        may_be_time = (fields.is_list(record[name]) or "history" not in chosen for name in others)
        if "time" not in {*chosen, *layout.named} and any(may_be_time):
            raise DsiError(
                f"{place}: the row has no time; say which with --column time=NAME, or give "
                "--column time=none if the items are in order"
            )
        if is_first:
            parts = [f"the {role} is {name!r}" for role, name in chosen.items()]
            parts += [f"left out {console.first_few(others)}"] * bool(others)
            parts += ["items keep the file's order"] * ("time" not in chosen)
            console.note(f"In {path}, {'; '.join(parts)}.")
            is_first = False
        yield _row(place, {role: record[name] for role, name in chosen.items()})


def _is_history(chosen: Mapping[str, str], record: Mapping[str, object]) -> bool:
    is_named_so = "target" in chosen and HISTORIES.candidates("history", [chosen["item"]])
    return bool(is_named_so) or fields.is_list(record[chosen["item"]])


def _user_lines(path: Path, layout: Layout) -> Iterator[Row]:
    for place, line in files.read_lines(path, layout):
        if cells := re.findall(r"[^\s,;|]+", line):
            yield place, (cells[0], cells[1:])


def _row(place: str, values: Mapping[str, object]) -> _Row:
    items, target = [values.get("item")], None
    times = [values["time"]] if "time" in values else []
    if "history" in values:
        items = fields.to_list(values["history"])
        for role in values.keys() & {"item", "target"}:
            target = fields.to_id(place, values[role])
        listed = fields.to_list(values.get("time"))
        are_numbers = len(listed) > 1 and all(str(time).isdecimal() for time in listed)
        if fields.is_list(values.get("time")) or are_numbers:
            times = listed
            if len(times) - len(items) not in (0, bool(target)):
                raise DsiError(f"{place}: the lists differ in length; give each item one time")
    names = tuple(fields.to_id(place, item) for item in items)
    written = tuple(str(time).strip() for time in times)
    return _Row(place, fields.to_id(place, values["user"]), names, written, target)


def _note_lookalikes(path: Path, kind: str, names: Iterable[str]) -> None:
    """Ids are compared as they are written, since letter case does tell some apart."""
    firsts: dict[str, str] = {}
    for name in names:
        first = firsts.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
        if first != name:
            console.note(f"In {path}, {first!r} and {name!r} look alike, and count as two {kind}.")
            return
