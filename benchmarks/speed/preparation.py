"""Time and peak memory of each step from a made-up corpus to its scores. Run it at two sizes."""

import collections
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import tokenizers
from typer import Argument, Option

from benchmarks.speed.common import made_up
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from dsi_t5x.pretrained import pretrained_tokenizer
from dsi_t5x.settings import Settings

app = new_app(__doc__)
Count = Annotated[int, Argument(min=1_000, help="How many passages.")]

_PASSAGE_WORDS, _QUERY_WORDS, _PASSAGES_A_JUDGED_QUERY = 56, 6, 18
"""These are MS MARCO's averages."""
_MADE = "generated.jsonl"
_GENERATED, _HELD_OUT, _AT_ONCE = 10, 200, 1_000


def measure(*words: object) -> float:
    """Runs a module as a process, prints its time and peak memory, and returns the time."""
    began = time.monotonic()
    with subprocess.Popen([sys.executable, "-m", *map(str, words)]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise DsiError(f"{words[0]} failed")
    seconds, gigabytes = time.monotonic() - began, usage.ru_maxrss * 1_024 / 1e9
    busy = usage.ru_utime + usage.ru_stime
    print(f"{words[0]}: {seconds:.0f} s, {busy:.0f} CPU s, {gigabytes:.3f} GB at peak", flush=True)
    return seconds


def _write_embeddings(file: Path, count: int) -> None:
    """Writes a block at a time, since a child's peak memory is at least its parent's."""
    header = {"descr": "<f4", "fortran_order": False, "shape": (count, made_up.DIM)}
    with file.open("wb") as out:
        np.lib.format.write_array_header_1_0(out, header)
        out.writelines(block.tobytes() for block in made_up.embeddings(count))


def _write_corpus(folder: Path, count: int) -> None:
    """Words follow Zipf's law. The rarer ones are compounds, which take several tokens."""
    rng, known = np.random.default_rng(0), pretrained_tokenizer(Settings()).whole_words()
    words = np.array([*known, *map("".join, rng.choice(known, (2 * len(known), 2)))], object)
    draw = lambda *shape: words[(len(words) ** rng.random(shape)).astype(int) - 1].tolist()
    line = lambda **record: json.dumps(record) + "\n"
    (folder / "qrels").mkdir(parents=True)
    with (folder / "corpus.jsonl").open("w") as corpus, (folder.parent / _MADE).open("w") as made:
        for row in range(count):
            corpus.write(line(_id=str(row), text=" ".join(draw(_PASSAGE_WORDS))))
            queries = list(map(" ".join, draw(_GENERATED, _QUERY_WORDS)))
            made.write(line(_id=str(row), queries=queries))
    sizes = {"train": count // _PASSAGES_A_JUDGED_QUERY, "dev": _HELD_OUT, "test": _HELD_OUT}
    with (folder / "queries.jsonl").open("w") as file:
        for split, size in sizes.items():
            ids = [f"{split}{number}" for number in range(size)]
            file.writelines(line(_id=name, text=" ".join(draw(_QUERY_WORDS))) for name in ids)
            rows = (f"{name}\t{rng.integers(count)}\t1\n" for name in ids)
            header = "query-id\tcorpus-id\tscore\n"
            (folder / "qrels" / f"{split}.tsv").write_text(header + "".join(rows))


def _texts(folder: Path) -> Iterator[str]:
    for path in (*folder.glob("*.jsonl"), folder.parent / _MADE):
        with path.open() as file:
            for record in map(json.loads, file):
                yield from record.get("queries") or [record["text"]]


def _tokenising(folder: Path) -> float:
    """Times the tokenizer's quickest call on every text, on all cores. Reading is not counted."""
    library = tokenizers.Tokenizer.from_file(str(pretrained_tokenizer(Settings()).path))
    texts, seconds = _texts(folder), 0.0
    while block := list(itertools.islice(texts, _AT_ONCE)):
        began = time.monotonic()
        encodings = library.encode_batch_fast(block, add_special_tokens=False)
        collections.deque((encoding.ids for encoding in encodings), maxlen=0)
        seconds += time.monotonic() - began
    print(f"Tokenising once: {seconds:.0f} s", flush=True)
    return seconds


@app.command()
def corpus(
    count: Count,
    train: Annotated[bool, Option(help="Go on to 20 steps of t5x.train, and t5x.eval.")] = True,
) -> None:
    """Prepare and cache passages that have embeddings and ten generated queries each."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, data, model = (Path(scratch, name) for name in ("corpus", "data", "model"))
        _write_corpus(folder, count)
        _write_embeddings(vectors := Path(scratch, "vectors.npy"), count)
        once = _tokenising(folder)
        given = "--embeddings", vectors, "--generated-queries", folder.parent / _MADE
        seconds = measure(
            "tools.prepare_benchmark", "mine", "--folder", folder, *given, "--out", data
        )
        seconds += measure("tools.cache_tasks", data)
        print(f"Preparing and caching took {seconds / once:.1f} times as long as tokenising.")
        if train:
            flags = ["--gin_file=gin/recipes/qg.gin", "--gin_file=gin/models/tiny.gin"]
            flags += [f"--gin.DATA_DIR='{data}'", f"--gin.MODEL_DIR='{model}'"]
            measure("t5x.train", *flags, "--gin_file=gin/runs/train.gin", "--gin.TRAIN_STEPS=20")
            measure("t5x.eval", *flags, "--gin_file=gin/runs/eval.gin")


@app.command()
def docids(count: Count, gin: Annotated[list[str] | None, Option()] = None) -> None:
    """Run tools.build_docids on made-up embeddings."""
    with tempfile.TemporaryDirectory() as scratch:
        empty, vectors, out = (Path(scratch, n) for n in ("corpus.jsonl", "vectors.npy", "out"))
        with empty.open("w") as file:
            file.writelines(f'{{"_id": "{row}", "text": ""}}\n' for row in range(count))
        _write_embeddings(vectors, count)
        bindings = (f"--gin={binding}" for binding in gin or ())
        measure("tools.build_docids", empty, "--embeddings", vectors, "--out", out, *bindings)


if __name__ == "__main__":
    run(app, one_heap=False)
