"""An index folder's latest snapshot, as writers come and go."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from dsi_t5x.app.search.snapshot import Snapshot
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.errors import DsiError
from dsi_t5x.store import remote
from dsi_t5x.store.manifest import MANIFEST, is_modest

Result = TypeVar("Result")


class Current:
    """Each call reads one snapshot, which is no older than any change that had returned before it.

    A folder that has been deleted, or that is in a bucket, stays as it was last read.
    """

    def __init__(self, location: str) -> None:
        self.location = location if remote.is_remote(location) else str(Path(location).absolute())
        self._lock = threading.Lock()
        self._latest: tuple[bytes | None, Snapshot] | None = None
        self.read(id)

    def read(self, read: Callable[[Snapshot], Result], checked_at: float = 0) -> Result:
        """Reads again if a writer deletes the snapshot's files meanwhile."""
        while True:
            manifest = self._manifest()
            try:
                return read(self._snapshot(manifest, checked_at))
            except (DsiError, OSError):
                if self._manifest() == manifest:
                    raise

    def _snapshot(self, manifest: bytes | None, checked_at: float) -> Snapshot:
        if (latest := self._latest) and manifest in (None, latest[0]):
            return latest[1]
        with self._lock:
            # Another thread may have opened it by now, or an even later one.
            latest, manifest = self._latest, self._manifest()
            if not latest or latest[0] != manifest:
                stored = StoredIndex.open(self.location, whole=True, checked_at=checked_at)
                latest = self._latest = manifest, Snapshot(stored)
            return latest[1]

    def _manifest(self) -> bytes | None:
        path = Path(self.location, MANIFEST)
        try:
            return path.read_bytes() if is_modest(path) else None
        except OSError:
            return None
