"""One thread that answers waiting queries in batches, from an index that may change under it."""

import collections
import ctypes
import dataclasses
import gc
import platform
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from dsi_t5x import console
from dsi_t5x.errors import DsiError
from dsi_t5x.search.current import Current
from dsi_t5x.search.filters import Filter
from dsi_t5x.search.hits import Hit
from dsi_t5x.search.snapshot import Snapshot

BATCH, MOST_WAITING = 8, 128
_WORTH_A_BATCH = 4
_SECONDS_BETWEEN_LOOKS = 0.5


class Asked(NamedTuple):
    text: str
    k: int
    allowed: Filter


class Searcher:
    """While a changed index compiles, the old one answers, less the documents that have changed."""

    def __init__(self, location: str) -> None:
        self._current = Current(location)
        self.snapshot = self._latest = self._current.read(_warmed)
        self._waiting: queue.Queue[tuple[Asked, Future[dict[str, Any]]]] = queue.Queue(MOST_WAITING)
        self._closed, self._trouble = threading.Event(), ""
        self._threads = [
            threading.Thread(target=f, daemon=True) for f in (self._answer, self._watch)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, asked: Asked) -> Future[dict[str, Any]]:
        """The hits as JSON values, and any notes. Raises `queue.Full` if too many are waiting."""
        future: Future[dict[str, Any]] = Future()
        self._waiting.put_nowait((asked, future))
        return future

    def close(self) -> None:
        self._closed.set()
        for thread in self._threads:
            thread.join()

    def _answer(self) -> None:
        while not self._closed.is_set():
            try:
                taken = [self._waiting.get(timeout=_SECONDS_BETWEEN_LOOKS)]
            except queue.Empty:
                continue
            while len(taken) < BATCH and not self._waiting.empty():
                taken.append(self._waiting.get())
            # Opening a damaged index again and again is left to the other thread.
            latest = self._latest if self._trouble else self._look()
            snapshot, groups = self.snapshot, collections.defaultdict(list)
            for asked, future in taken:
                if future.set_running_or_notify_cancel():
                    groups[asked.allowed, snapshot.retriever.beams(asked.k)].append((asked, future))
            for (_, width), group in groups.items():
                is_batch = len(group) >= _WORTH_A_BATCH and width == snapshot.retriever.beams(1)
                for part in [group] if is_batch else [[one] for one in group]:
                    _answer_together(part, snapshot, latest)
            del latest, snapshot

    def _watch(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            if (latest := self._look()) is not self.snapshot:
                try:
                    self.snapshot = _warmed(latest)
                except Exception as error:  # Whatever it is, the old index still answers.
                    self._report(error)
                else:
                    _release_memory()
                    count = console.counted(latest.stored.manifest.documents, "document")
                    console.note(f"The index has changed, and now has {count}.")

    def _look(self) -> Snapshot:
        try:
            self._latest = self._current.read(lambda snapshot: snapshot)
        except (DsiError, OSError) as error:
            self._report(error)
        else:
            if self._latest is self.snapshot:
                self._trouble = ""
        return self._latest

    def _report(self, error: Exception) -> None:
        if str(error) != self._trouble:
            self._trouble = str(error)
            console.note(f"The changed index cannot be used, so the last one stays: {error}")


def as_json(hit: Hit) -> dict[str, Any]:
    values = {field.name: getattr(hit, field.name) for field in dataclasses.fields(hit)}
    return values | {"passage": hit.passage and vars(hit.passage)}


def _answer_together(
    group: Sequence[tuple[Asked, Future[dict[str, Any]]]], snapshot: Snapshot, latest: Snapshot
) -> None:
    """Several queries are repeated up to a full batch, which is a shape that has been compiled."""
    texts = [group[i % len(group)][0].text for i in range(BATCH if group[1:] else 1)]
    try:
        found = snapshot.search(texts, max(asked.k for asked, _ in group), group[0][0].allowed)
        for (asked, future), hits in zip(group, found, strict=False):
            hits = [hit for hit in hits if latest is snapshot or _still_holds(latest, hit)]
            answer: dict[str, Any] = {"hits": list(map(as_json, hits[: asked.k]))}
            notes = snapshot.notes(asked.text, hits)
            future.set_result(answer | {"notes": notes} if notes else answer)
    except Exception as error:  # It is raised again in each request.
        for _, future in group:
            if not future.done():
                future.set_exception(error)


def _still_holds(snapshot: Snapshot, hit: Hit) -> bool:
    now = snapshot.document(hit.id)
    return now is not None and now[:4] == (hit.id, hit.text, hit.title, hit.fields)


def _release_memory() -> None:
    """The `dsi` command has Python collect seldom, and glibc keep the old weights' pages."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _warmed(snapshot: Snapshot) -> Snapshot:
    snapshot.warm_up(BATCH)
    return snapshot
