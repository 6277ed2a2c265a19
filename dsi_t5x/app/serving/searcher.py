"""One thread that answers waiting queries in batches, from an index that may change under it."""

import collections
import copy
import ctypes
import dataclasses
import gc
import platform
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from dsi_t5x import console
from dsi_t5x.app.search.current import Current
from dsi_t5x.app.search.filters import Filter
from dsi_t5x.app.search.hits import Hit
from dsi_t5x.app.search.snapshot import Snapshot
from dsi_t5x.errors import DsiError

BATCH, MOST_WAITING = 8, 128
_WORTH_A_BATCH = 4
_SECONDS_BETWEEN_LOOKS = 0.5
_UPDATING = "the index is being updated, so additions and edits do not show yet"


class Asked(NamedTuple):
    text: str
    k: int
    allowed: Filter
    passages: bool = False


@dataclasses.dataclass
class Answer:
    hits: list[Hit]
    notes: Sequence[str] = ()


class Searcher:
    """While a changed index compiles, the old one answers, less the documents that were removed."""

    def __init__(self, location: str) -> None:
        self._current = Current(location)
        self.snapshot = self._latest = self._current.read(_warmed)
        self._waiting: queue.Queue[tuple[Asked, Future[Answer]]] = queue.Queue(MOST_WAITING)
        self._closed, self._trouble = threading.Event(), ""
        self._threads = [
            threading.Thread(target=f, daemon=True) for f in (self._answer, self._watch)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, asked: Asked) -> Future[Answer]:
        """Raises `queue.Full` if too many are waiting."""
        self.snapshot.require_items([asked.text])  # Or it would fail its whole batch.
        future: Future[Answer] = Future()
        self._waiting.put_nowait((asked, future))
        return future

    def latest(self) -> Snapshot:
        """Opening a damaged index again and again is left to the thread that watches."""
        return self._latest if self._trouble else self._look()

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
            latest, snapshot, groups = self.latest(), self.snapshot, collections.defaultdict(list)
            beams = snapshot.retriever.beams
            for asked, future in taken:
                if future.set_running_or_notify_cancel():
                    is_usual = beams(asked.k) == beams(1) and not snapshot.is_long(asked.text)
                    groups[asked.allowed, asked.passages, is_usual].append((asked, future))
            for (*_, is_usual), group in groups.items():
                is_batch = is_usual and len(group) >= _WORTH_A_BATCH
                for part in [group] if is_batch else [[one] for one in group]:
                    _answer_together(part, snapshot, latest)
            del latest, snapshot, beams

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


def _answer_together(
    group: Sequence[tuple[Asked, Future[Answer]]], snapshot: Snapshot, latest: Snapshot
) -> None:
    """Several queries are repeated up to a full batch, which is a shape that has been compiled."""
    texts = [group[i % len(group)][0].text for i in range(BATCH if group[1:] else 1)]
    _, k, allowed, passages = max((asked for asked, _ in group), key=lambda asked: asked.k)
    try:
        found = snapshot.search(texts, k, allowed, passages=passages)
        for (asked, future), hits in zip(group, found, strict=False):
            notes = snapshot.notes(asked.text, hits, allowed)
            if latest is not snapshot:
                hits, notes = [h for h in hits if latest.document(h.id)], [*notes, _UPDATING]
            # A copy has its passage and its cosine, which are not to be computed in the event loop.
            future.set_result(Answer(list(map(copy.copy, hits[: asked.k])), notes))
    except Exception as error:  # It is raised again in each request.
        for _, future in group:
            if not future.done():
                future.set_exception(error)


def _release_memory() -> None:
    """The `dsi` command has Python collect seldom, and glibc keep the old weights' pages."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _warmed(snapshot: Snapshot) -> Snapshot:
    snapshot.warm_up(BATCH)
    return snapshot
