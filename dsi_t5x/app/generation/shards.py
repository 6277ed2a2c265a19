"""Slow work in shards, so that it can stop and resume, and machines can share it."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from dsi_t5x import console
from dsi_t5x.app.corpus.generated import SHARD
from dsi_t5x.errors import DsiError
from dsi_t5x.store import remote

Item = TypeVar("Item")


class Shards(NamedTuple):
    """A folder of shards of one `kind`. Its `record_file` says what they were made from."""

    out: str
    kind: str
    record_file: str
    record: Mapping[str, object]
    worker: int
    workers: int

    def fill(
        self,
        items: Sequence[Item],
        size: int,
        task: str,
        load: Callable[[], Callable[[int, Sequence[Item]], str]],
    ) -> None:
        """Writes this worker's missing shards. `load` gives the way to make a shard's text."""
        if self.worker >= self.workers:
            raise DsiError(f"there is no worker {self.worker} among {self.workers}; count from 0")
        location = remote.join(self.out, self.record_file)
        record = json.dumps(self.record, indent=2)
        if remote.exists(location) and remote.read_text(location).strip() != record:
            raise DsiError(
                f"{self.out} holds {self.kind} for other documents, settings or another seed (see "
                f"{self.record_file}); choose a new folder"
            )
        count = math.ceil(len(items) / size)
        own = range(self.worker, count, self.workers)
        files = {n: remote.join(self.out, SHARD.format(self.kind, n, count)) for n in own}
        if not (missing := [shard for shard, file in files.items() if not remote.exists(file)]):
            return
        make = load()
        remote.write_text(location, record + "\n")
        console.note(f"{task}: {len(missing):,} of {console.counted(count, 'shard')} to do.")
        with console.progress_bar("Shards", len(missing)) as bar:
            for shard in missing:
                remote.write_text(files[shard], make(shard, items[shard * size :][:size]))
                bar.update()
