"""Writes a task's cache in SeqIO's format, as shards that workers can make apart.

SeqIO's own job hands each example through Beam, which takes far longer than tokenising it. Here
Beam hands out shards, and a worker runs the task's preprocessors on blocks of their records.
"""

import itertools
import json
import math
import posixpath
from collections.abc import Iterable, Iterator, Sequence

import joblib

from dsi_t5x import console
from dsi_t5x.mixture import cache, order
from dsi_t5x.mixture.blocks import (
    Block,
    apply_steps,
    as_block,
    as_columns,
    before_cache,
    from_columns,
)
from dsi_t5x.mixture.libraries import seqio
from dsi_t5x.mixture.record_files import serialised, write_records
from dsi_t5x.mixture.sources import Record, Records
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.store import remote

_RECORDS_A_BLOCK, _BLOCKS_A_SHARD = 1_024, 128
_STAGED = ".jsonl"


def stage(data: TaskData, cache_dir: str, kind: str) -> Iterator[str]:
    """Writes the records of each missing shard where workers can read them, and yields where."""
    records, folder = _records(kind), cache.task_dir(cache_dir, kind)
    count, remaining = records.count(data), records.read(data, "train")
    files = math.ceil(count / (_RECORDS_A_BLOCK * _BLOCKS_A_SHARD))
    example = _tokenised(data, kind, as_block([records.blank], records.blank))
    _describe(folder, count, files, example)
    blocks = iter(lambda: list(itertools.islice(remaining, _RECORDS_A_BLOCK)), [])
    with console.progress_bar(f"Reading for {kind}", files) as bar:
        for number in range(files):
            file = f"{seqio.get_cached_tfrecord_prefix(folder, 'train')}-{number:05}-of-{files:05}"
            shard = itertools.islice(blocks, _BLOCKS_A_SHARD)
            if not (remote.exists(file) or remote.exists(file + _STAGED)):
                _write_columns(file + _STAGED, shard)
            for _ in shard:  # A shard that an earlier run has done is passed over.
                pass
            if not remote.exists(file):
                yield file + _STAGED
            bar.update()


def _write_columns(file: str, blocks: Iterable[Sequence[Record]]) -> None:
    """Writes a line of JSON for each block."""
    with remote.replacing(file) as partial, remote.opened(partial, "w") as out:
        for block in blocks:
            out.write(json.dumps(as_columns(block, block[0])) + "\n")


def write(data: TaskData, staged: str) -> None:
    """Makes one shard from its staged records. A runner may call it twice."""
    if remote.exists(file := staged.removesuffix(_STAGED)):
        return
    kind = posixpath.dirname(file).rpartition("_")[2]

    def finished(line: str) -> list[bytes]:
        block = from_columns(json.loads(line), _records(kind).blank)
        return list(serialised(_tokenised(data, kind, block)))

    # One thread runs Python while the other waits for the tokenizer, which uses every core.
    in_turns = joblib.Parallel(2, require="sharedmem", return_as="generator")
    with remote.opened(staged, "r") as lines:
        blocks = in_turns(map(joblib.delayed(finished), lines))
        write_records(file, itertools.chain.from_iterable(blocks))
    console.note(f"Wrote {file}.")


def clear_staged(cache_dir: str, kind: str) -> None:
    for ending in (_STAGED, remote.PARTIAL):
        for file in remote.glob(remote.join(cache.task_dir(cache_dir, kind), f"*{ending}")):
            remote.remove(file)


def _records(kind: str) -> Records:
    return seqio.TaskRegistry.get(f"{cache.NAME}_{kind}").source.records


def _tokenised(data: TaskData, kind: str, block: Block) -> Block:
    steps = before_cache(seqio.TaskRegistry.get(f"{cache.NAME}_{kind}"))
    return apply_steps(steps, block, data, order.draws([0], 0, 0))


def _describe(folder: str, count: int, files: int, block: Block) -> None:
    """Writes what SeqIO's reader needs to know."""
    features = {name: {"shape": [None], "dtype": "int32"} for name in block}
    info = {"num_shards": files, "features": features, "seqio_version": seqio.__version__}
    remote.write_text(seqio.get_cached_info_path(folder, "train"), json.dumps(info))
    remote.write_text(seqio.get_cached_stats_path(folder, "train"), json.dumps({"examples": count}))
