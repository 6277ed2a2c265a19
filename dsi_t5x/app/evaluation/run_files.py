"""Reads and writes users' TREC run files."""

import math
from pathlib import Path

from dsi_t5x.app.corpus.columns import Layout
from dsi_t5x.app.corpus.files import read_lines
from dsi_t5x.app.corpus.writing import replacing
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.trec import TrecRun, format_run, unescape

_LAYOUT = Layout("run", {}, ())


def write_run(run: TrecRun, path: Path, tag: str) -> None:
    with replacing(path) as file:
        file.writelines(format_run(run, tag))


def read_run(path: Path) -> TrecRun:
    """Reads a run, with ids as they were before `write_run`, and ties in trec_eval's order."""
    run: dict[str, dict[str, float]] = {}
    for place, line in read_lines(path, _LAYOUT):
        if not (cells := [unescape(cell) for cell in line.split()]):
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
