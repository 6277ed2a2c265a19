"""A corpus, queries or judgements from a source: a file, a folder, a name, or data in memory."""

import collections
import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dsi_t5x import console
from dsi_t5x.app.corpus import folders, secrets
from dsi_t5x.app.corpus.columns import DOCUMENTS, JUDGEMENTS, QUERIES, Layout
from dsi_t5x.app.corpus.folders import LeftOut
from dsi_t5x.app.corpus.formats import by_file, libraries, whole_files
from dsi_t5x.app.corpus.options import USUAL, ReadOptions
from dsi_t5x.app.corpus.reader import Found, PathLike, Reader, Source, is_path
from dsi_t5x.app.corpus.spool import Listed, Spool
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, Judgement, Query

Known = Mapping[str, Document]
"""An index's documents, by id."""
NONE_KNOWN: Known = {}
_SPLIT_WORDS = {  # In a name that says two, the held-out one wins.
    "test": r"test(?:s|ing)?|eval(?:uation)?|h[eo]ld[ _-]?out|unseen",
    "dev": r"dev(?:elopment)?|val(?:id|idation)?",
    "train": r"train(?:ing)?",
}


class SplitSources(NamedTuple):
    """Where a split's queries and judgements are."""

    queries: Source
    qrels: Source


@dataclasses.dataclass
class Corpus:
    documents: Sequence[Document] = dataclasses.field(default_factory=list)
    places: dict[str, str] = dataclasses.field(default_factory=dict)
    """Where each id was read, for messages."""
    text_root: str | None = None
    """The folder that ids made from paths are relative to."""
    splits: dict[str, SplitSources] = dataclasses.field(default_factory=dict)
    """The queries and judgements that the source brings with it."""
    numbered: set[str] = dataclasses.field(default_factory=set)
    """The ids that were made from a row's position."""
    unreadable: list[str] = dataclasses.field(default_factory=list)
    """Paths in the folder that are there, but could not be read. A folder's ends in a slash."""


def read_corpus(
    source: Source,
    reading: ReadOptions = USUAL,
    text_root: str | None = None,
    first_number: int = 0,
    known: Known = NONE_KNOWN,
    layout: Layout = DOCUMENTS,
) -> Corpus:
    """`Reader` says what the root and the number are for. `known` saves converting a file again."""
    corpus = Corpus(text_root=text_root)
    corpus.documents = list(_documents(source, reading, corpus, first_number, known, layout))
    return _checked(source, corpus)


def spool_corpus(source: Source, reading: ReadOptions = USUAL) -> Corpus:
    """Reads a corpus of any size. Its documents wait on disk, and only their ids are in memory."""
    corpus = Corpus()
    documents = console.counting("Reading", _documents(source, reading, corpus))
    corpus.documents = Listed(Spool((document.id, document) for document in documents))
    return _checked(source, corpus)


def brought_splits(source: PathLike) -> dict[str, SplitSources]:
    """A data set's splits. Its documents are read only if they are among its questions."""
    if splits := _splits_apart(source):
        return splits
    collections.deque(_documents(source, USUAL, corpus := Corpus()), maxlen=0)
    return corpus.splits


def read_queries(source: Source, reading: ReadOptions = USUAL) -> list[Query]:
    queries: dict[str, tuple[Query, str]] = {}
    for place, record, in_set in (reader := Reader(reading.layout(QUERIES))).read(source):
        reader.show(source, record)
        if isinstance(record, Query):
            first, first_place = queries.setdefault(record.id, (record, place))
            if first is not record and not (in_set and first == record):
                raise _repeated(record.id, place, first_place)
    if not queries:
        raise DsiError(f"{name_of(source, 'queries')} is empty; give at least one query")
    return [query for query, _ in queries.values()]


def read_judgements(
    source: Source, reading: ReadOptions = USUAL
) -> tuple[list[Judgement], list[Query]]:
    """Judgements, of which a mere repeat counts once, and the queries if it is a question set."""
    judgements: dict[tuple[str, str], tuple[Judgement, str]] = {}
    queries: dict[str, Query] = {}
    for place, new, _ in (reader := Reader(reading.layout(JUDGEMENTS))).read(source):
        reader.show(source, new)
        if isinstance(new, Query):
            queries[new.id] = new
        elif isinstance(new, Judgement):
            old, old_place = judgements.setdefault((new.query_id, new.document_id), (new, place))
            if old != new:
                raise DsiError(
                    f"{place}: query {new.query_id!r} and document {new.document_id!r} have grade "
                    f"{new.grade} here and {old.grade} at {old_place}; keep one"
                )
    return [judgement for judgement, _ in judgements.values()], list(queries.values())


def name_of(source: Source, in_memory: str) -> str:
    return os.fspath(source) if is_path(source) else in_memory


def beir_queries(folder: PathLike) -> Path:
    plain, packed = (Path(folder, f"queries.jsonl{end}") for end in ("", ".gz"))
    return packed if packed.exists() and not plain.exists() else plain


def _parts(
    source: Source, reader: Reader, reading: ReadOptions, known: Known, left_out: LeftOut
) -> Iterator[tuple[str, Iterable[Found]]]:
    """Each part of a source: the split that its questions belong to, and its records."""
    if is_path(source) and (folder := Path(source)).is_dir():
        names, are_whole = folders.list_folder(folder, reading, left_out)
        with console.progress_bar("Reading", len(names)) as bar:
            for name in names:
                found: Iterable[Found] = reader.read(path := folder / name, folder)
                if are_whole:
                    found = []
                    with left_out.if_unreadable(path, name):
                        found = [_whole(path, folder, reader, known)]
                if not folders.is_asked_for(name, reading):
                    found = filter(_has_no_secret, found)
                stem = name.removesuffix(".gz").rsplit(".", 1)[0]
                yield "" if are_whole else split_of(name, folder) or stem, found
                bar.update()
    elif reading.include or reading.exclude:
        raise DsiError("include and exclude choose among a folder's files; give a folder")
    elif not is_path(source):
        yield "train", reader.read(source)
    elif libraries.is_named(source):
        yield split_of(os.fspath(source)) or "test", reader.read(source)
    elif whole_files.is_whole(path := Path(source), reader.layout):
        yield "", [_whole(path, None, reader, known)]
    else:
        yield split_of(path.name, path.parent) or "train", reader.read(source)


def _whole(path: Path, folder: Path | None, reader: Reader, known: Known) -> Found:
    name = whole_files.path_id(path, reader.root(path, folder))
    return str(path), whole_files.read_whole(path, name, reader.layout, known), False


def _has_no_secret(found: Found) -> bool:
    place, record, _ = found
    if isinstance(record, Document) and secrets.are_held_by(record):
        console.note(folders.SECRET.format(place))
        return False
    return True


def _documents(
    source: Source,
    reading: ReadOptions,
    corpus: Corpus,
    first: int = 0,
    known: Known = NONE_KNOWN,
    layout: Layout = DOCUMENTS,
) -> Iterator[Document]:
    """Yields each document once, and fills in the rest of `corpus`."""
    corpus.splits = _splits_apart(source) if is_path(source) else {}
    texts: dict[str, int] = {}
    revised: list[str] = []
    questions: dict[str, tuple[dict[Query, None], list[Judgement]]] = {}
    reader, left_out = Reader(reading.layout(layout), corpus.text_root, first), LeftOut()
    corpus.unreadable = left_out.unreadable
    try:
        for split, records in _parts(source, reader, reading, known, left_out):
            for place, record, in_set in records:
                reader.show(source, record)
                if isinstance(record, Query):
                    questions.setdefault(split, ({}, []))[0][record] = None
                elif isinstance(record, Judgement):
                    questions[split][1].append(record)
                elif record.id not in corpus.places:
                    corpus.places[record.id] = place
                    if in_set:
                        texts[record.id] = hash(record)
                    yield record
                elif not in_set:
                    raise _repeated(record.id, place, corpus.places[record.id])
                elif texts.get(record.id) != hash(record):
                    revised.append(record.id)
    finally:
        left_out.report()
    if revised:
        count = console.counted(len(revised), "other version")
        console.note(f"Left out {count} of documents already read: {console.first_few(revised)}")
    corpus.splits |= {name: SplitSources(list(q), j) for name, (q, j) in questions.items()}
    corpus.text_root, corpus.numbered = reader.text_root, reader.numbered


def _splits_apart(source: PathLike) -> dict[str, SplitSources]:
    """The splits of a BEIR folder, or the one of an ir_datasets name."""
    if libraries.is_named(name := os.fspath(source), libraries.IR_DATASETS):
        judged = libraries.has_judgements(name)
        return {split_of(name) or "test": SplitSources(name, name)} if judged else {}
    splits: dict[str, Path] = {}
    queries = beir_queries(source)
    for end in (e + gz for e in (".txt", *by_file.SUFFIXES, ".tsv") for gz in (".gz", "")):
        if queries.exists() and (lone := Path(source, f"qrels{end}")).exists():  # As LIMIT's.
            splits.setdefault("test", lone)
        splits |= {p.name.removesuffix(end): p for p in Path(source).glob(f"qrels/*{end}")}
    return {name: SplitSources(queries, splits[name]) for name in sorted(splits)}


def split_of(name: str, folder: Path | None = None) -> str | None:
    """What a path's last telling part says, or else a `folder` whose name says nothing more."""
    parts = re.split("[/:]", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    own = folder.resolve().name.lower() if folder else ""
    for part, find in [*((part, re.search) for part in reversed(parts)), (own, re.fullmatch)]:
        for split, words in _SPLIT_WORDS.items():
            if find(rf"(?<![a-z])(?:{words})(?:[ _-]?(?:sets?|data|split))?(?![a-z])", part):
                return split
    return None


def _checked(source: Source, corpus: Corpus) -> Corpus:
    if not corpus.places:
        state = "holds no readable document" if Path(str(source)).is_dir() else "is empty"
        if corpus.splits and Path(str(source)).is_file():
            state = "holds questions alone"
        raise DsiError(f"{name_of(source, 'documents')} {state}; give at least one document")
    own = (name for name, split in corpus.splits.items() if not is_path(split.qrels))
    if held_out := [name for name in own if name != "train"]:
        console.note(
            f"The questions of {console.first_few(held_out)} are not named as training data, and "
            "are held out. To train on a file's questions, give it as --qrels."
        )
    return corpus


def _repeated(name: str, place: str, first_place: str) -> DsiError:
    return DsiError(
        f"{place}: the id {name!r} is already used at {first_place}; "
        "give each record an id of its own"
    )
