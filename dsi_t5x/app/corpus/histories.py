"""Users' histories as a corpus of items, with queries that ask for the next item."""

import collections
from collections.abc import Iterator, Mapping
from pathlib import Path

from dsi_t5x import console, limits
from dsi_t5x.app.corpus.columns import HISTORIES, ITEMS
from dsi_t5x.app.corpus.history_files import Example, Histories, read_history_file
from dsi_t5x.app.corpus.options import ReadOptions
from dsi_t5x.app.corpus.reader import Source, is_path
from dsi_t5x.app.corpus.sources import Corpus, SplitSources, read_corpus, split_of
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, Judgement, Query, history

_Examples = Iterator[tuple[str, Example]]
"""Each example, after the name of its split."""


def read_histories(
    source: Source, reading: ReadOptions, items: Source | None = None, has_vectors: bool = False
) -> Corpus:
    """The documents are those of `items`, or else the histories' items, with no text.

    If the user has a vector for each of those, they are in the order of their ids.
    """
    places: dict[str, str] = {}
    splits = _splits(source, reading, places)
    if "train" not in splits:
        raise DsiError(
            f"{source} has nothing to train on; give histories of four items or more, or rows "
            "with a target in a file that is named train"
        )
    if items is None:
        places = _in_order_of_ids(places) if has_vectors else places
        return Corpus([Document(name, "") for name in places], places, splits=splits)
    corpus = read_corpus(items, reading, layout=ITEMS)
    if unknown := [name for name in places if name not in corpus.places]:
        raise DsiError(
            f"{places[unknown[0]]}: --items lacks {console.counted(len(unknown), 'item')} "
            f"({console.first_few(unknown)}); check that the files belong together"
        )
    corpus.splits = splits
    return corpus


def split_of_histories(source: Source, split: str, reading: ReadOptions) -> SplitSources:
    """Returns the split of that name, or the whole of a file that is one split."""
    if not (splits := _splits(source, reading, {})):
        raise DsiError(f"{source} has nothing to score; give histories of two items or more")
    if len(splits) == 1 and Path(str(source)).is_file():
        (split,) = splits
    if split not in splits:
        raise DsiError(f"{source} has no split {split!r}; choose from {', '.join(splits)}")
    return splits[split]


def _splits(
    source: Source, reading: ReadOptions, places: dict[str, str]
) -> dict[str, SplitSources]:
    if not is_path(source):
        raise DsiError("histories are read from files; give a table of user, item and time")
    read = _of_folder if Path(source).is_dir() else _of_file
    splits: dict[str, tuple[list[Query], list[Judgement]]] = {}
    counts = collections.Counter[str]()
    for split, (user, earlier, target) in read(Path(source), reading, places):
        if earlier:
            counts[user] += 1
            queries, qrels = splits.setdefault(split, ([], []))
            name = f"{user}:{counts[user]}"
            queries.append(Query(name, history(earlier[-limits.HISTORY :])))
            qrels.append(Judgement(name, target))
    return {name: SplitSources(*split) for name, split in splits.items()}


def _of_file(path: Path, reading: ReadOptions, places: dict[str, str]) -> _Examples:
    """A whole history's last item is `test`, the one before is `dev`, and the others are `train`.

    Rows that have targets are one split, unless each user has one row and the name says no split.
    """
    histories, examples = read_history_file(path, reading.layout(HISTORIES), places)
    split = split_of(path.name, path.parent)
    if split and histories:
        console.note(
            f"{path} has whole histories, so each one's last two items are dev and test. If the "
            "data is split already, give the folder of its train, dev and test files."
        )
    if split or len({example.user for example in examples}) < len(examples):
        yield from ((split or "train", example) for example in examples)
    else:
        histories |= {user: [*earlier, target] for user, earlier, target in examples}
    for user, items in histories.items():
        held_out = {len(items) - 1: "test", len(items) - 2: "dev"} if len(items) > 2 else {}
        yield from ((held_out.get(n, "train"), _example(user, items, n)) for n in range(len(items)))


def _of_folder(folder: Path, reading: ReadOptions, places: dict[str, str]) -> _Examples:
    """Each file is the split that its name says. A user's history goes on from one to the next."""
    named = collections.defaultdict(list)
    for path in sorted(folder.glob("[!.]*")):
        named[split_of(path.name)].append(path)
    if len(named["train"]) != 1 or named["dev"][1:]:
        raise DsiError(
            f"{folder} is not one data set; give one file of histories, or a folder with one file "
            "named train and at most one named dev or valid"
        )
    if named["test"][1:]:
        names = console.first_few([path.stem for path in named["test"]])
        console.note(f"{folder} has several test files, so --split chooses among {names}.")
    known: Histories = {}
    for split, path in ((s, path) for s in ("train", "dev", "test") for path in named[s]):
        histories, examples = read_history_file(path, reading.layout(HISTORIES), places)
        name = path.stem if named[split][1:] else split
        yield from ((name, example) for example in examples)
        for user, items in histories.items():
            before = known.get(user, [])
            is_whole = len(items) > len(before) and items[: len(before)] == before
            items = items if is_whole else before + items
            yield from ((name, _example(user, items, n)) for n in range(len(before), len(items)))
            if split != "test":
                known[user] = items


def _example(user: str, items: list[str], position: int) -> Example:
    earlier = items[max(0, position - limits.HISTORY) : position]
    return Example(user, tuple(earlier), items[position])


def _in_order_of_ids(places: Mapping[str, str]) -> dict[str, str]:
    are_numbers = all(map(str.isdecimal, places))
    names = sorted(places, key=int if are_numbers else str)
    remedy = "list the items in the rows' order as --items FILE"
    if not are_numbers and names != list(places):
        raise DsiError(f"the vectors may follow the items' ids, or the histories; {remedy}")
    console.note(
        f"The vectors are taken in the order of the items' ids: the first row is item {names[0]!r} "
        f"and the last is item {names[-1]!r}. For another order, {remedy}."
    )
    return {name: places[name] for name in names}
