"""Records as BEIR's files."""

import csv
import itertools
import json
from collections.abc import Iterable
from pathlib import Path

from dsi_t5x.corpus.records import Document, Judgement, Query


def write_records(path: Path, records: Iterable[Document | Query]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for record in records:
            fields = record._asdict()
            print(json.dumps({"_id": fields.pop("id"), **fields}, ensure_ascii=False), file=file)


def write_judgements(path: Path, judgements: Iterable[Judgement]) -> None:
    rows = (map(str, judgement) for judgement in judgements)
    write_table(path, itertools.chain([("query-id", "corpus-id", "score")], rows))


def write_table(path: Path, rows: Iterable[Iterable[str]]) -> None:
    """Writes rows, the header among them, with tabs between the cells."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows(rows)
