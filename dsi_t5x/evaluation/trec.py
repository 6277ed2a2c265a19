"""TREC run files, whose columns are separated by white space and so cannot hold any."""

import math
import re
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from dsi_t5x.corpus.columns import Layout
from dsi_t5x.corpus.files import read_lines
from dsi_t5x.corpus.writing import replacing
from dsi_t5x.errors import DsiError

TrecRun = Mapping[str, Sequence[tuple[str, float]]]
"""For each query's id, document ids with their scores, best first."""

_LAYOUT = Layout("run", {}, ())
_ESCAPES = re.compile(r"(?:%[0-9A-F]{2})+")


def format_run(run: TrecRun, tag: str) -> Iterator[str]:
    """A run's lines. Scores are nudged apart where they tie, since TREC tools sort by score."""
    for query_id, ranking in run.items():
        previous = np.float32(np.inf)
        for rank, (name, score) in enumerate(ranking, start=1):
            previous = min(np.float32(score), np.nextafter(previous, np.float32(-np.inf)))
            yield f"{_escape(query_id)} Q0 {_escape(name)} {rank} {previous!s} {_escape(tag)}\n"


def write_run(run: TrecRun, path: Path, tag: str) -> None:
    with replacing(path) as file:
        file.writelines(format_run(run, tag))


def read_run(path: Path) -> TrecRun:
    """Reads a run, with ids as they were before `write_run`, and ties in trec_eval's order."""
    run: dict[str, dict[str, float]] = {}
    for place, line in read_lines(path, _LAYOUT):
        if not (cells := [_unescape(cell) for cell in line.split()]):
            continue
        try:
            if len(cells) == 3:  # MS MARCO's, which must count its ranks from 1, unlike scores.
                query_id, name, rank = cells
                if int(rank) != 1 + len(run.get(query_id, ())):
                    raise ValueError(rank)
                cells = [query_id, "", name, rank, f"-{rank}", ""]
            query_id, _, name, _, score, _ = cells
            if math.isnan(value := float(score)):
                raise ValueError(score)
        except ValueError as error:
            raise DsiError(
                f"{place}: expected 'query Q0 document rank score tag', or 'query document rank' "
                "with each query's ranks in order from 1"
            ) from error
        if name in (hits := run.setdefault(query_id, {})):
            raise DsiError(f"{place}: query {query_id!r} has document {name!r} twice; keep one")
        hits[name] = value
    return {
        query_id: sorted(hits.items(), key=lambda hit: hit[::-1], reverse=True)
        for query_id, hits in run.items()
    }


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
