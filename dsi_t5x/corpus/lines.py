"""Text files line by line, and JSON Lines. Each item comes with its place, "file:line"."""

import json
from collections.abc import Iterator
from pathlib import Path

from dsi_t5x.corpus.fields import to_text
from dsi_t5x.errors import DsiError


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """The lines of a UTF-8 file."""
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(file, start=1):
                place = f"{path}:{number}"
                if "\0" in line:
                    raise DsiError(f"{place}: the file is not UTF-8 text; save it as UTF-8")
                yield place, to_text(place, "line", line)
    except OSError as error:
        raise DsiError(f"{path}: {error.strerror}; check the path") from error


def read_json_lines(path: Path) -> Iterator[tuple[str, object]]:
    """The values of a JSON Lines file. Numbers stay as they were written, so `1e3` can be an id."""
    for place, line in read_lines(path):
        if not line.strip():
            continue
        try:
            yield place, json.loads(line.strip(), parse_int=str, parse_float=str, strict=False)
        except json.JSONDecodeError as error:
            raise DsiError(
                f"{place}: broken JSON ({error.msg.removesuffix(' at')} at column {error.colno}); "
                "each line must hold one whole JSON object"
            ) from error
        except RecursionError as error:
            raise DsiError(f"{place}: the JSON is nested too deeply; flatten it") from error
