"""Records that wait in a temporary file, so that a corpus need not fit in memory."""

import array
import contextlib
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, TypeVar

from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document

Item = TypeVar("Item")


class Spool(MutableMapping[str, Item]):
    """A dict that keeps only its keys in memory. Its file has no name, so nothing else reads it."""

    def __init__(self, items: Iterable[tuple[str, Item]] = ()) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._numbers: dict[str, int] = {}
        self._offsets = array.array("q", [0])
        self.update(items)

    def __setitem__(self, key: str, value: Item) -> None:
        content, written = pickle.dumps(value), 0
        with contextlib.suppress(OSError):
            written = self._file.write(content)
        if written < len(content):
            raise DsiError(f"{tempfile.gettempdir()} has no room for the input; set TMPDIR")
        self._numbers[key] = len(self._offsets) - 1
        self._offsets.append(self._offsets[-1] + len(content))

    def __getitem__(self, key: str) -> Item:
        start, stop = self._offsets[(number := self._numbers[key]) : number + 2]
        return pickle.loads(os.pread(self._file.fileno(), stop - start, start))

    def __delitem__(self, key: str) -> None:
        del self._numbers[key]

    def __contains__(self, key: object) -> bool:
        return key in self._numbers

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)


class Listed(Sequence[Item]):
    """A mapping's values in the order of `ids`, each of which is read when it is asked for."""

    def __init__(self, by_id: Mapping[str, Item], ids: Iterable[str] | None = None) -> None:
        self.by_id, self.ids = by_id, list(by_id if ids is None else ids)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self.by_id[name] for name in self.ids[place]]
        return self.by_id[self.ids[place]]

    def __len__(self) -> int:
        return len(self.ids)


def by_id(documents: Sequence[Document]) -> Mapping[str, Document]:
    """Documents that are on disk stay there."""
    return documents.by_id if isinstance(documents, Listed) else {d.id: d for d in documents}
