"""A data folder: the docids, documents and queries that a run needs beside its settings."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from typing import ClassVar, Self

from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.errors import DsiError
from dsi_t5x.nn.params import Params
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.settings import Tasks
from dsi_t5x.store import integrity, remote
from dsi_t5x.store.build_files import BULKY, CACHE, GENERATED, WEIGHTS, BuildFiles
from dsi_t5x.store.manifest import MANIFEST, Manifest, read_manifest
from dsi_t5x.store.splits import Split


@dataclasses.dataclass(frozen=True, eq=False)
class DataFolder:
    """Reads each part when it is first asked for. An index folder is a data folder too."""

    location: str
    manifest: Manifest
    files: BuildFiles
    checked_at: float = 0
    """When its files were last known to be whole, as a `time.time`."""
    files_class: ClassVar[type[BuildFiles]] = BuildFiles

    @classmethod
    def open(cls, location: str, *, whole: bool = False, checked_at: float = 0) -> Self:
        """Opens a folder. Unless `whole`, a remote one's documents and weights are not fetched."""
        if remote.is_remote(location) and not remote.exists(remote.join(location, MANIFEST)):
            raise DsiError(f"{location} holds no {MANIFEST}; prepare the data there first")
        folder = remote.local_copy(location, (CACHE,) if whole else (CACHE, *BULKY))
        manifest = read_manifest(folder)
        integrity.require_plain([build := folder / manifest.build])
        skipped = BULKY if remote.is_remote(location) and not whole else ()
        files = {name: written for name, written in manifest.files.items() if name not in skipped}
        now = time.time()
        integrity.require_intact(build, files, checked_at)
        return cls(location, manifest, cls.files_class(build), now)

    @functools.cached_property
    def table(self) -> DocidTable:
        return self.files.read_docids(self.manifest.docid_fingerprint, self.trie)

    @functools.cached_property
    def trie(self) -> Trie:
        return self.files.read_trie(self.manifest.docid_fingerprint)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.files.tokenizer)

    def split(self, name: str) -> Split:
        """Returns a stored split, or an empty one."""
        is_stored = name in self.manifest.splits
        return self.files.read_split(name, self.table.rows) if is_stored else Split()

    def trained_on(self, tasks: Tasks) -> Split:
        """Returns the queries that a run with these settings trains on."""
        return self.split("train") if tasks.trains_on("retrieval") else Split()

    def generated_for(self, tasks: Tasks) -> Iterator[str]:
        """Yields the generated queries that a run with these settings trains on."""
        if tasks.trains_on("generated") and self.manifest.generated_pairs:
            for _, texts in self.files_with(GENERATED).generated():
                yield from texts

    def map_weights(self) -> Callable[[], Params]:
        return self.files_with(WEIGHTS).map_weights(self.manifest.docid_fingerprint)

    def files_with(self, name: str) -> BuildFiles:
        """Returns the files, after fetching this one if a remote folder's copy left it out."""
        if name not in self.manifest.files or (self.files.path / name).exists():
            return self.files
        location = remote.join(self.location, self.manifest.build, name)
        return BuildFiles(remote.local_file(location).parent)

    def read_weights(self) -> Params:
        return self.map_weights()()

    def require_split(self, name: str) -> None:
        if name not in self.manifest.splits:
            raise DsiError(
                f"{self.location} has no split {name!r} (it has {list(self.manifest.splits)}); "
                f"prepare it from a BEIR folder with qrels/{name}.tsv"
            )
