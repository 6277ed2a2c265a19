"""Natural Questions in a folder: the Hugging Face hub's Parquet files, or its original ones."""

import gzip
import itertools
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from dsi_t5x import console
from dsi_t5x.errors import DsiError
from dsi_t5x.store import remote

_ORIGINAL_NAMES = {"train": "train", "validation": "dev"}
_ORIGINAL_FILES = {"train": 50, "validation": 5}
_COLUMNS = ["id", "question.text", "document.title", "document.tokens"]
_ROWS_AT_ONCE = 16


class Record(NamedTuple):
    id: str
    question: str
    title: str
    words: Iterable[str]
    """The page's tokens that are not HTML."""


def are_in(folder: str) -> bool:
    return any(_files(folder, split) for split in _ORIGINAL_NAMES)


def differences(folder: str) -> list[str]:
    """Names each split that lacks files. A sample of it would have the right size all the same."""
    found = []
    for split, published in _ORIGINAL_FILES.items():
        if files := _files(folder, split):
            stated = re.search(r"-of-(\d+)[^/]*$", files[0])
            if len(files) != (count := int(stated[1]) if stated else published):
                found.append(f"{console.counted(len(files), 'file')} of the {count} of {split}")
    return found


def records(folder: str, split: str) -> Iterator[Record]:
    """Streams `train` or `validation`."""
    if not (files := _files(folder, split)):
        raise DsiError(
            f"{folder} has no {split}-*.parquet or nq-{_ORIGINAL_NAMES[split]}-??.jsonl.gz; "
            "download that split of Natural Questions into it"
        )
    return itertools.chain.from_iterable(map(_read, files))


def _files(folder: str, split: str) -> list[str]:
    """The files lie in the folder itself, or below it as they are published."""
    name = _ORIGINAL_NAMES[split]
    patterns = [
        *(f"{below}{split}-*-of-*.parquet" for below in ("", "default/")),
        *(f"{below}nq-{name}-??.jsonl.gz" for below in ("", f"{name}/", f"v1.0/{name}/")),
    ]
    return next(
        filter(None, (remote.glob(remote.join(folder, pattern)) for pattern in patterns)), []
    )


def _read(file: str) -> Iterator[Record]:
    path = remote.local_file(file)
    try:
        yield from _from_parquet(path) if path.suffix == ".parquet" else _from_json_lines(path)
    except (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise DsiError(
            f"{file} is damaged or is not Natural Questions with its pages ({cause}); "
            "download it again, from google-research-datasets/natural_questions"
        ) from error
    finally:
        if remote.is_remote(file):
            path.unlink()


def _from_parquet(path: Path) -> Iterator[Record]:
    import pyarrow.compute
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=_COLUMNS):
            rows = zip(batch["id"], batch["question"], batch["document"], strict=True)
            for name, question, page in rows:
                tokens, is_html = (page["tokens"][key].values for key in ("token", "is_html"))
                words = tokens.filter(pyarrow.compute.invert(is_html)).to_pylist()
                yield Record(name.as_py(), question["text"].as_py(), page["title"].as_py(), words)


def _from_json_lines(path: Path) -> Iterator[Record]:
    with gzip.open(path) as file:
        for row in map(json.loads, file):
            words = [token["token"] for token in row["document_tokens"] if not token["html_token"]]
            yield Record(str(row["example_id"]), row["question_text"], row["document_title"], words)
