"""TREC run files, whose columns are separated by white space and so cannot hold any."""

import re
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from dsi_t5x.corpus.files import read_lines
from dsi_t5x.errors import DsiError

Run = Mapping[str, Sequence[tuple[str, float]]]
"""For each query's id, document ids with their scores, best first."""

_ESCAPES = re.compile(r"(?:%[0-9A-F]{2})+")


def format_run(run: Run, tag: str) -> Iterator[str]:
    """A run's lines. Scores are nudged apart where they tie, since TREC tools sort by score."""
    for query_id, ranking in run.items():
        previous = np.float32(np.inf)
        for rank, (name, score) in enumerate(ranking, start=1):
            previous = min(np.float32(score), np.nextafter(previous, np.float32(-np.inf)))
            yield f"{_escape(query_id)} Q0 {_escape(name)} {rank} {previous!s} {_escape(tag)}\n"


def write_run(run: Run, path: Path, tag: str) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(format_run(run, tag))


def read_run(path: Path) -> Run:
    """Reads a run, with ids as they were before `write_run`."""
    run: dict[str, list[tuple[str, float]]] = {}
    for place, line in read_lines(path):
        if not line.strip():
            continue
        try:
            query_id, _, document_id, _, score, _ = line.split()
            run.setdefault(_unescape(query_id), []).append((_unescape(document_id), float(score)))
        except ValueError as error:
            raise DsiError(f"{place}: expected 'query Q0 document rank score tag'") from error
    return {query_id: sorted(hits, key=lambda hit: -hit[1]) for query_id, hits in run.items()}


def _escape(name: str) -> str:
    """Percent-encodes white space, and any percent sign that would be taken for that."""
    if _unescape(name) == name and not re.search(r"\s", name):
        return name
    return re.sub(r"[\s%]", lambda match: urllib.parse.quote(match[0]), name)


def _unescape(name: str) -> str:
    def decode(match: re.Match[str]) -> str:
        text = urllib.parse.unquote(match[0])
        return text if re.fullmatch(r"[\s%]+", text) else match[0]

    return _ESCAPES.sub(decode, name)
