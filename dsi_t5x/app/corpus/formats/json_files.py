"""JSON and JSON Lines. Numbers stay as they were written, so `1e3` can be an id."""

import ast
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

from dsi_t5x import limits
from dsi_t5x.app.corpus import files
from dsi_t5x.app.corpus.columns import Layout
from dsi_t5x.app.corpus.fields import WrittenNumber
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Row

LINES = (".jsonl", ".ndjson")
_CHUNK = 1 << 20
_SPACE, _BRACKET, _COMMA = (re.compile(rf"\s*+{mark}\s*") for mark in ("", r"\[", ","))
_END, _ARRAYS_END = re.compile(r"\s*\Z"), re.compile(r"(?:\A\s*+\[)?\s*+,?\s*+\]\s*\Z")
_LONGEST_WORD = 16
"""What ends this near to the end of the window may be cut, such as `1e3` or `false`."""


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


def read_python_lines(path: Path, layout: Layout) -> Iterator[Row]:
    """Reads a Python dict from each line, as Amazon's metadata of 2014 has. No code is run."""
    for place, line in files.read_lines(path, layout):
        try:
            if line := line.strip():
                yield place, ast.literal_eval(line)
        except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError) as error:
            raise DsiError(f"{place}: this is no whole Python dict; save it as JSON") from error


def read_json(path: Path, layout: Layout) -> Iterator[Row]:
    """The items of an array, or else the values that follow one another, on lines or not.

    A window on the file grows until it holds the next value, since DPR's training array is 7 GB.
    `ijson` streams too, but gives no line for a value and no way to limit one's size, and it does
    not keep a number as it was written.
    """
    is_array = files.opening(path, layout).startswith("[")
    before, ending = (_BRACKET, _ARRAYS_END) if is_array else (_SPACE, _END)
    text, at, line, is_all = "", 0, 1, False

    def place(position: int) -> str:
        return f"{path}:{line + text.count(chr(10), at, position)}"

    with files.open_text(path, layout) as file:
        while not (is_all and ending.match(text, at)):
            try:
                if not (gap := before.match(text, at)):
                    raise json.JSONDecodeError("Expecting a comma or a last ]", text, at)
                value, end = _decode(here := place(gap.end()), text, gap.end())
                if len(text) - end < _LONGEST_WORD and not is_all:
                    raise json.JSONDecodeError("Unterminated", text, end)
            except json.JSONDecodeError as error:
                is_near_end = len(text[error.pos :].strip()) < _LONGEST_WORD
                if is_all or not (is_near_end or error.msg.startswith("Unterminated")):
                    raise _broken(place(error.pos), error, "correct it") from error
                files.require_record_size(place(at), held := len(text) - at)
                more = file.read(min(max(_CHUNK, 3 * held), limits.RECORD_CHARACTERS + 1 - held))
                text, at, is_all = text[at:] + more, 0, not more
            else:
                files.checked(here, text[at:end], layout)
                yield here, value
                line, at = line + text.count("\n", at, end), end
                before = _COMMA if is_array else _SPACE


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
