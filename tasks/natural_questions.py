"""Natural Questions (Kwiatkowski et al. 2019), as the DSI paper and later work cut it.

The paper lower-cases each page and keeps one document for each first 4,000 characters. Later work
keeps one for each title, and also calls that NQ320K. Scores there are about twice as high, so here
it is `nq320k_titles`.
"""

import functools
import heapq
import itertools
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from dsi_t5x.corpus.records import Document, Judgement, Query
from dsi_t5x.pipeline.registry import register
from tasks.benchmark import Benchmark, Contents, Tfds, seeded_key

_CHARACTERS = 4_000


class Pair(NamedTuple):
    """All that is kept of a record, which can run to megabytes."""

    query: Query
    title: str
    text: str

    @staticmethod
    def of(record: Mapping[str, Any]) -> "Pair":
        page = record["document"]
        # No token is empty, so this many tokens hold the characters that are kept.
        words = page["tokens"]["token"][~page["tokens"]["is_html"]][:_CHARACTERS]
        text = b" ".join(words).decode().lower()[:_CHARACTERS]
        query = Query(record["id"].decode(), record["question"]["text"].decode().lower())
        return Pair(query, page["title"].decode(), sys.intern(text))


def subset(pairs: Iterable[Pair], size: int | None, seed: int) -> list[Pair]:
    """A seeded sample, or all, in one pass that holds no more pairs than it returns."""
    key = lambda pair: seeded_key(seed, pair.query.id)  # noqa: E731
    return sorted(pairs, key=key) if size is None else heapq.nsmallest(size, pairs, key=key)


def contents(splits: Mapping[str, list[Pair]], by_title: bool) -> Contents:
    """A page's text begins with its title, so documents get no title of their own."""
    documents: dict[str, Document] = {}
    judgements: dict[str, list[Judgement]] = {name: [] for name in splits}
    for name, pairs in splits.items():
        for query, title, text in pairs:
            new = Document(title if by_title else f"d{len(documents)}", text)
            document = documents.setdefault(title if by_title else text, new)
            judgements[name].append(Judgement(query.id, document.id))
    queries = [pair.query for pair in itertools.chain(*splits.values())]
    return Contents(documents.values(), queries, judgements)


def read(
    data_dir: str,
    seed: int,
    *,
    train: int | None = None,
    test: int | None = None,
    by_title: bool = False,
) -> Contents:
    """NQ's validation split is `test`. Its 7,830 questions fall short of NQ100K's 20,000."""
    tfds = Tfds(data_dir, "natural_questions/default")
    splits = {
        name: subset(map(Pair.of, tfds.records(theirs)), size, seed)
        for name, theirs, size in (("train", "train", train), ("test", "validation", test))
    }
    return contents(splits, by_title)


BENCHMARKS = {
    "nq10k": Benchmark(
        functools.partial(read, train=8_000, test=2_000),
        {"documents": 10_000, "train": 8_000, "test": 2_000},
    ),
    "nq100k": Benchmark(
        functools.partial(read, train=80_000, test=20_000),
        {"documents": 86_000, "train": 80_000, "test": 20_000},
    ),
    "nq320k": Benchmark(read, {"documents": 228_000, "train": 307_373, "test": 7_830}),
    "nq320k_titles": Benchmark(
        functools.partial(read, by_title=True),
        {"documents": 109_739, "train": 307_373, "test": 7_830},
    ),
}

for _name in BENCHMARKS:
    register(_name)
