"""Generated queries as JSON Lines: `{"_id": "a document's id", "queries": ["...", "..."]}`."""

import itertools
import json
import operator
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from dsi_t5x import console, limits
from dsi_t5x.app.corpus import fields, files
from dsi_t5x.app.corpus.columns import GENERATED, Layout
from dsi_t5x.app.corpus.formats.by_file import SUFFIXES, read_file
from dsi_t5x.app.corpus.formats.question_sets import is_numbered_text
from dsi_t5x.app.corpus.options import USUAL, ReadOptions
from dsi_t5x.app.corpus.spool import Spool
from dsi_t5x.errors import DsiError
from dsi_t5x.store.training_queries import GeneratedQueries

SHARD = "{}-{:05}-of-{:05}.jsonl"
SHARDS = "queries"


def as_json_lines(generated: GeneratedQueries) -> Iterator[str]:
    records = ({"_id": name, "queries": queries} for name, queries in generated.items())
    return (json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def read_generated(path: Path, layout: Layout = GENERATED) -> Spool[list[str]]:
    """Reads a file, or a folder of shards. A document may have many lines."""
    generated = Spool[list[str]]()
    lines = console.counting("Reading generated queries", _lines(path, layout))
    for name, run in itertools.groupby(lines, operator.itemgetter(0)):
        generated[name] = generated.get(name, []) + [text for _, texts in run for text in texts]
    return generated


def _lines(path: Path, layout: Layout) -> Iterator[tuple[str, list[str]]]:
    for file in shard_files(path, SHARDS, "generate_queries"):
        for place, record in read_file(file, layout):
            if isinstance(record, dict) and "predicted_queries" in record:  # Beside the text.
                record = {**record, "queries": record["predicted_queries"]}
            elif is_numbered_text(record) and not layout.named:
                record = tuple(reversed(record))
            name, value = layout.pick(place, record).values()
            values = value if isinstance(value, list) else [value]
            texts = (fields.to_text(place, "query", v, limits.QUERY_CHARACTERS) for v in values)
            yield fields.to_id(place, name), list(filter(None, texts))


def read_generated_for(
    path: Path, document_ids: Collection[str], reading: ReadOptions = USUAL
) -> GeneratedQueries:
    """A user's generated queries. Those of unknown documents are named and left out."""
    layout = reading.layout(GENERATED)
    if layout.format == "lines" or _has_no_ids(path, layout, document_ids):
        return _by_position(path, layout, document_ids)
    generated = read_generated(path, layout)
    for name in (unknown := [name for name in generated if name not in document_ids]):
        del generated[name]
    if not any(generated.values()):
        raise DsiError(f"{path} has no query for a document of the corpus; check its ids")
    if unknown:
        count = console.counted(len(unknown), "document is", "documents are")
        console.note(f"{path}: {count} not in the corpus: {console.first_few(unknown)}")
    return generated


def _has_no_ids(path: Path, layout: Layout, ids: Collection[str]) -> bool:
    """Whether it is plain text, and none of its first lines may begin with an id."""
    if layout.format or layout.named or path.is_dir() or files.suffix(path) in SUFFIXES:
        return False
    lines = [line for _, line in itertools.islice(files.read_lines(path, layout), 10)]
    starts = (re.split(r"[\s,;|:]", line.strip())[0] for line in lines)
    return "\t" not in "".join(lines) and not any(
        start in ids or re.search(r'[\d"{[<]', start) for start in starts
    )


def _by_position(path: Path, layout: Layout, ids: Collection[str]) -> GeneratedQueries:
    """Reads a line for each document, in the corpus's order, as docTTTTTquery writes them."""
    lines = files.read_lines(path, layout)
    texts = [fields.to_text(place, "query", line, limits.QUERY_CHARACTERS) for place, line in lines]
    if len(texts) < len(ids) or any(texts[len(ids) :]) or not any(texts):
        raise DsiError(
            f"{path} has no ids, and {console.counted(len(texts), 'line')} for "
            f"{console.counted(len(ids), 'document')}; give a query for each document in the "
            "corpus's order, or begin each line with an id and a tab"
        )
    console.note(f"{path} has a line for each document. The first is for {next(iter(ids))!r}.")
    return {name: [text] for name, text in zip(ids, texts, strict=False) if text}


def shard_files(path: Path, kind: str, tool: str) -> list[Path]:
    """A file, or all the shards that `tool` writes to a folder."""
    if not path.is_dir():
        return [path]
    shards = sorted(path.glob(f"{kind}-?????-of-?????.jsonl"))
    if not shards or len(shards) != int(shards[0].stem[-5:]):
        raise DsiError(f"{path} lacks shards of {kind}; run tools.{tool} to its end")
    return shards
