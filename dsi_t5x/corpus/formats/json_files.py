"""JSON and JSON Lines. Numbers stay as they were written, so `1e3` can be an id."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dsi_t5x import limits
from dsi_t5x.corpus import files
from dsi_t5x.corpus.columns import Layout
from dsi_t5x.corpus.fields import WrittenNumber
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Row

LINES = (".jsonl", ".ndjson")
_CHUNK = 1 << 20
_SPACE = re.compile(r"\s*")


def read_json_lines(path: Path, layout: Layout) -> Iterator[Row]:
    for place, line in files.read_lines(path, layout):
        if line := line.strip():
            try:
                value, end = _decode(place, line, 0)
                if end < len(line):
                    raise json.JSONDecodeError("More follows the record", line, end)
            except json.JSONDecodeError as error:
                raise _broken(place, error, "each line must hold one whole JSON object") from error
            yield place, value


def read_json(path: Path, layout: Layout) -> Iterator[Row]:
    """The items of an array, or else the values that follow one another, on lines or not.

    One value is held at a time, since DPR's training array is 7 GB.
    """
    with files.open_text(path, layout) as file:
        values = _Values(path, file, layout)
        is_array = values.passes("[")
        while values.remain() and not (is_array and values.passes("]")):
            yield values.take()
            if is_array and not values.passes(",") and values.next_character() != "]":
                raise DsiError(f"{values.place}: broken JSON; expected a comma or the closing ]")
        if is_array and (values.remain() or values.last_passed != "]"):
            raise DsiError(f"{values.place}: broken JSON; the file must end with its array's ]")


class _Values:
    """A window on a file, which grows until it holds the next value.

    `ijson` streams too, but gives no line for a value and no way to limit one's size, and it does
    not keep a number as it was written.
    """

    def __init__(self, path: Path, file: Any, layout: Layout) -> None:
        self._path, self._file, self._layout = path, file, layout
        self._text, self._at, self._line = "", 0, 1
        self.last_passed = ""

    @property
    def place(self) -> str:
        return f"{self._path}:{self._line}"

    def remain(self) -> bool:
        return bool(self.next_character())

    def next_character(self) -> str:
        while True:
            self._move(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._grow():
                return self._text[self._at : self._at + 1]

    def passes(self, character: str) -> bool:
        if found := self.next_character() == character:
            self._at, self.last_passed = self._at + 1, character
        return found

    def take(self) -> Row:
        place = self.place
        while True:
            try:
                value, end = _decode(place, self._text, self._at)
            except json.JSONDecodeError as error:
                if self._may_be_cut(error) and self._grow():
                    continue
                self._move(error.pos)
                raise _broken(self.place, error, "correct it") from error
            if end < len(self._text) or not self._grow():
                files.checked(place, self._text[self._at : end], self._layout)
                self._move(end)
                return place, value

    def _may_be_cut(self, error: json.JSONDecodeError) -> bool:
        return error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _grow(self) -> bool:
        held = len(self._text) - self._at
        files.require_record_size(self.place, held)
        size = min(max(_CHUNK, 3 * held), limits.RECORD_CHARACTERS + 1 - held)
        if more := self._file.read(size):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Python would keep the last value of a repeated key, and drop the others."""
    if len(found := dict(pairs)) < len(pairs):
        for key in (key for key, value in pairs if found[key] != value):
            raise KeyError(key)
    return found


_DECODER = json.JSONDecoder(
    parse_int=WrittenNumber,
    parse_float=WrittenNumber,
    object_pairs_hook=_without_repeats,
    strict=False,
)


def _decode(place: str, text: str, start: int) -> tuple[object, int]:
    too_deep = f"{place}: the JSON is nested too deeply (over {limits.NESTING} levels); flatten it"
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError as error:
        raise DsiError(too_deep) from error
    except KeyError as error:
        raise DsiError(
            f"{place}: the key {error} has two values in one object; keep one"
        ) from error
    level = [value]
    for _ in range(limits.NESTING + 1):
        nested = [
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        ]
        if not nested:
            return value, end
        level = list(itertools.chain.from_iterable(nested))
    raise DsiError(too_deep)


def _broken(place: str, error: json.JSONDecodeError, remedy: str) -> DsiError:
    cause = error.msg.removesuffix(" at")
    return DsiError(f"{place}: broken JSON ({cause} at column {error.colno}); {remedy}")
