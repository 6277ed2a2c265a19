"""TREC run files, whose columns are separated by white space and so cannot hold any."""

import re
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

TrecRun = Mapping[str, Sequence[tuple[str, float]]]
"""For each query's id, document ids with their scores, best first."""

_ESCAPES = re.compile(r"(?:%[0-9A-F]{2})+")


def format_run(run: TrecRun, tag: str) -> Iterator[str]:
    """Returns a run's lines.

    Scores are nudged apart where they tie, since TREC tools sort by score.
    """
    for query_id, ranking in run.items():
        previous = np.float32(np.inf)
        for rank, (name, score) in enumerate(ranking, start=1):
            previous = min(np.float32(score), np.nextafter(previous, np.float32(-np.inf)))
            yield f"{_escape(query_id)} Q0 {_escape(name)} {rank} {previous!s} {_escape(tag)}\n"


def _escape(name: str) -> str:
    """Percent-encodes white space, and any percent sign that would be taken for that."""
    if unescape(name) == name and not re.search(r"\s", name):
        return name
    return re.sub(r"[\s%]", lambda match: urllib.parse.quote(match[0]), name)


def unescape(name: str) -> str:
    def decode(match: re.Match[str]) -> str:
        text = urllib.parse.unquote(match[0])
        return text if re.fullmatch(r"[\s%]+", text) else match[0]

    return _ESCAPES.sub(decode, name)
