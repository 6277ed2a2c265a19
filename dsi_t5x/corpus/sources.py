"""A corpus, queries or judgements from a source: a file, a folder, a name, or data in memory."""

import collections
import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dsi_t5x import console
from dsi_t5x.corpus.columns import DOCUMENTS, JUDGEMENTS, QUERIES
from dsi_t5x.corpus.files import or_gzipped, suffix
from dsi_t5x.corpus.folders import LeftOut, list_folder, walk
from dsi_t5x.corpus.formats import by_file, libraries, whole_files
from dsi_t5x.corpus.formats.question_sets import Record
from dsi_t5x.corpus.options import USUAL, ReadOptions
from dsi_t5x.corpus.reader import PathLike, Reader, Source, is_path
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, Judgement, Query

Known = Mapping[str, Document]
"""An index's documents, by id."""
NONE_KNOWN: Known = {}
_SPLIT_WORDS = {"train": "train|training", "dev": "dev|val|valid|validation", "test": "test"}


class SplitSources(NamedTuple):
    """Where a split's queries and judgements are."""

    queries: Source
    qrels: Source


@dataclasses.dataclass
class Corpus:
    documents: list[Document] = dataclasses.field(default_factory=list)
    places: dict[str, str] = dataclasses.field(default_factory=dict)
    """Where each id was read, for messages."""
    text_root: str | None = None
    """The folder that ids made from paths are relative to."""
    splits: dict[str, SplitSources] = dataclasses.field(default_factory=dict)
    """The queries and judgements that the source brings with it."""
    files: dict[str, Path | None] = dataclasses.field(default_factory=dict)
    """The file that each id was read from."""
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
) -> Corpus:
    """`Reader` says what the root and the number are for. `known` saves converting a file again."""
    corpus, reader = Corpus(), Reader(reading.layout(DOCUMENTS), text_root, first_number)
    corpus.documents = list(_documents(source, reader, reading, corpus, known))
    corpus.text_root, corpus.numbered = reader.text_root, reader.numbered
    _require_some(source, corpus)
    return corpus


def stream_corpus(
    source: PathLike, reading: ReadOptions = USUAL
) -> tuple[dict[str, str], Callable[[], Iterator[Document]]]:
    """Checks a corpus without holding its text. Returns its places, and a way to read it again."""
    corpus, reader = Corpus(), Reader(reading.layout(DOCUMENTS))
    collections.deque(_documents(source, reader, reading, corpus), maxlen=0)
    _require_some(source, corpus)
    return corpus.places, lambda: _documents(source, reader, reading, Corpus())


def read_text_files_alone(folder: PathLike) -> Corpus:
    """A folder as it was read for format version 1, which knew no other kinds and no .gitignore."""
    reader, names = Reader(DOCUMENTS), sorted(walk(Path(folder), LeftOut()))
    names = [n for n in names if whole_files.is_whole(Path(folder, n), DOCUMENTS)]
    names = [name for name in names if suffix(Path(name)) in whole_files.TEXT]
    found = list(_whole(Path(folder), names, reader, NONE_KNOWN, LeftOut()))
    places = {record.id: place for place, record, _ in found}
    return Corpus([record for _, record, _ in found], places, reader.text_root)


def brought_splits(source: PathLike) -> dict[str, SplitSources]:
    """A data set's splits. Its documents are read only if they are among its questions."""
    if splits := _splits_apart(source):
        return splits
    collections.deque(_documents(source, Reader(DOCUMENTS), USUAL, corpus := Corpus()), maxlen=0)
    return corpus.splits


def read_queries(source: Source, reading: ReadOptions = USUAL) -> list[Query]:
    queries: dict[str, tuple[Query, str]] = {}
    for place, record, in_set in Reader(reading.layout(QUERIES)).read(source):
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
    for place, new, _ in Reader(reading.layout(JUDGEMENTS)).read(source):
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
    return or_gzipped(Path(folder, "queries.jsonl"))


def _whole(
    folder: Path, names: Sequence[str], reader: Reader, known: Known, left_out: LeftOut
) -> Iterator[tuple[str, Document, bool]]:
    """A folder's documents. One that cannot be read is named, and stops no other."""
    prefix = f"{os.path.relpath(folder.resolve(), reader.root(folder, folder))}/".removeprefix("./")
    with console.progress_bar("Reading", len(names)) as bar:
        for name in names:
            try:
                document = whole_files.read_whole(
                    folder / name, prefix + name, reader.layout, known
                )
            except DsiError as error:
                left_out.unreadable.append(name.removesuffix(".gz"))
                if isinstance(error, whole_files.MissingLibraryError):
                    left_out.add(f"since {error}", name)
                elif suffix(Path(name)):
                    console.note(f"Left out {error}")
                else:
                    left_out.add("that could not be read as text", name)
            else:
                reader.shown(folder, document)
                yield str(folder / name), document, False
            bar.update()


def _parts(
    source: Source, reader: Reader, reading: ReadOptions, known: Known, left_out: LeftOut
) -> Iterator[tuple[str, Path | None, Iterable[tuple[str, Record, bool]]]]:
    """Each part of a source: the split that its questions belong to, its file and its records."""
    if not (is_path(source) and Path(source).is_dir()):
        if reading.include or reading.exclude:
            raise DsiError("include and exclude choose among a folder's files; give a folder")
        is_file = is_path(source) and not libraries.is_named(source)
        if is_file and whole_files.is_whole(path := Path(str(source)), reader.layout):
            name = whole_files.path_id(path, reader.root(path, None))
            document = whole_files.read_whole(path, name, reader.layout, known)
            yield "train", path, [(str(path), reader.shown(path, document), False)]
        else:
            yield "train", Path(str(source)) if is_file else None, reader.read(source)
        return
    folder = Path(source)
    names, are_whole = list_folder(folder, reading, left_out)
    if are_whole:
        for found in _whole(folder, names, reader, known, left_out):
            yield "train", Path(found[0]), [found]
    left_out.report()
    for name in () if are_whole else names:
        yield _split_named(name, "train"), folder / name, reader.read(folder / name, folder)


def _documents(
    source: Source, reader: Reader, reading: ReadOptions, corpus: Corpus, known: Known = NONE_KNOWN
) -> Iterator[Document]:
    """Yields each document once, and fills in the `places` and `splits` of `corpus`."""
    corpus.splits = _splits_apart(source) if is_path(source) else {}
    texts: dict[str, int] = {}
    revised: list[str] = []
    questions: dict[str, tuple[dict[str, Query], list[Judgement]]] = {}
    left_out = LeftOut()
    corpus.unreadable = left_out.unreadable
    for split, file, records in _parts(source, reader, reading, known, left_out):
        for place, record, in_set in records:
            if isinstance(record, Query):
                questions.setdefault(split, ({}, []))[0][record.id] = record
            elif isinstance(record, Judgement):
                questions[split][1].append(record)
            elif record.id not in corpus.places:
                corpus.places[record.id], corpus.files[record.id] = place, file
                if in_set:
                    texts[record.id] = hash(record)
                yield record
            elif not in_set:
                raise _repeated(record.id, place, corpus.places[record.id])
            elif texts.get(record.id) != hash(record):
                revised.append(record.id)
    if revised:
        count = console.counted(len(revised), "other version")
        console.note(f"Left out {count} of documents already read: {console.first_few(revised)}")
    corpus.splits |= {name: SplitSources(list(q.values()), j) for name, (q, j) in questions.items()}


def _splits_apart(source: PathLike) -> dict[str, SplitSources]:
    """The splits of a BEIR folder, or the one of an ir_datasets name."""
    if libraries.is_named(source, libraries.IR_DATASETS):
        name = os.fspath(source)
        judged = libraries.has_judgements(name)
        return {_split_named(name, "test"): SplitSources(name, name)} if judged else {}
    endings = [e + packed for e in (".txt", *by_file.SUFFIXES, ".tsv") for packed in (".gz", "")]
    found = ((e, path) for e in endings for path in Path(source).glob(f"qrels/*{e}"))
    splits = {path.name.removesuffix(ending): path for ending, path in found}  # The last wins.
    return {name: SplitSources(beir_queries(source), splits[name]) for name in sorted(splits)}


def _split_named(name: str, default: str) -> str:
    for split, words in _SPLIT_WORDS.items():
        if re.search(rf"(?<![a-z])({words})(?![a-z])", name.lower()):
            return split
    return default


def _require_some(source: Source, corpus: Corpus) -> None:
    if not corpus.places:
        state = "holds no readable document" if Path(str(source)).is_dir() else "is empty"
        if corpus.splits and Path(str(source)).is_file():
            state = "holds questions alone"
        raise DsiError(f"{name_of(source, 'documents')} {state}; give at least one document")


def _repeated(name: str, place: str, first_place: str) -> DsiError:
    return DsiError(
        f"{place}: the id {name!r} is already used at {first_place}; "
        "give each record an id of its own"
    )
