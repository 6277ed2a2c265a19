"""Natural Questions (Kwiatkowski et al. 2019), as the DSI paper and later work cut it.

The paper lower-cases each page and keeps one document for each first 4,000 characters. Later work
keeps one for each title, and also calls that NQ320K. Scores there are about twice as high, so here
it is `nq320k_titles`.

The paper's NQ10K and NQ100K have validation sets that are sampled at random, and NQ100K's is larger
than NQ's own. So `nq10k_paper` and `nq100k_paper` draw their test questions from NQ's training set.
`nq10k` and `nq100k` have the same training questions, and test on NQ's validation set.
"""

import functools
import heapq
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from dsi_t5x.records import Document, Judgement, Query
from tasks import nq_files
from tasks.benchmark import Benchmark, Contents, Tfds, seeded_key
from tasks.dsi import register

_CHARACTERS = 4_000


class Pair(NamedTuple):
    """All that is kept of a record, which can run to megabytes."""

    query: Query
    title: str
    text: str

    @staticmethod
    def of(record: nq_files.Record) -> "Pair":
        # No token is empty, so this many tokens hold the characters that are kept.
        text = " ".join(itertools.islice(record.words, _CHARACTERS)).lower()[:_CHARACTERS]
        return Pair(Query(record.id, record.question.lower()), record.title, sys.intern(text))


def subset(pairs: Iterable[Pair], size: int | None, seed: int) -> list[Pair]:
    """Returns a seeded sample, or all, in one pass that holds no more pairs than it returns."""
    key = lambda pair: seeded_key(seed, pair.query.id)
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
    return Contents(list(documents.values()), queries, judgements)


def read(
    data_dir: str,
    seed: int,
    *,
    train: int | None = None,
    test: int | None = None,
    by_title: bool = False,
) -> Contents:
    """NQ's validation split is `test`."""
    training, validation = _pairs(data_dir, "train"), _pairs(data_dir, "validation")
    splits = {"train": subset(training, train, seed), "test": subset(validation, test, seed)}
    return contents(splits, by_title).with_dev(seed)


def read_training_set(data_dir: str, seed: int, *, train: int, test: int) -> Contents:
    """Returns one sample of NQ's training split, cut in two."""
    pairs = subset(_pairs(data_dir, "train"), train + test, seed)
    return contents({"train": pairs[:train], "test": pairs[train:]}, by_title=False).with_dev(seed)


def _pairs(data_dir: str, split: str) -> Iterable[Pair]:
    if nq_files.are_in(data_dir):
        return map(Pair.of, nq_files.records(data_dir, split))
    records = Tfds(data_dir, "natural_questions/default").records(split)
    return map(Pair.of, map(from_tfds, records))


def from_tfds(record: Mapping[str, Any]) -> nq_files.Record:
    page, question = record["document"], record["question"]["text"]
    words = map(bytes.decode, page["tokens"]["token"][~page["tokens"]["is_html"]])
    return nq_files.Record(record["id"].decode(), question.decode(), page["title"].decode(), words)


def _sampled(reader: Callable[..., Contents], documents: int, **sizes: int) -> Benchmark:
    return Benchmark(functools.partial(reader, **sizes), sizes, {"documents": documents})


# No count of documents is exact. The paper's are rounded, and they depend on its sample and on how
# it made a page into text. The count by title depends on how titles are normalised.
_WHOLE = {"train": 307_373, "test": 7_830}
BENCHMARKS = {
    "nq10k_paper": _sampled(read_training_set, 10_000, train=8_000, test=2_000),
    "nq100k_paper": _sampled(read_training_set, 86_000, train=80_000, test=20_000),
    "nq10k": _sampled(read, 10_000, train=8_000, test=2_000),
    "nq100k": _sampled(read, 86_000, train=80_000, test=_WHOLE["test"]),
    "nq320k": Benchmark(read, _WHOLE, {"documents": 228_000}),
    "nq320k_titles": Benchmark(
        functools.partial(read, by_title=True), _WHOLE, {"documents": 109_739}
    ),
}

for _name in BENCHMARKS:
    register(_name)
