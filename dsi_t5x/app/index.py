"""`Index`, the public API: build, load, search, change and evaluate."""

import collections
import functools
import inspect
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar, Unpack, get_args

import numpy as np

from dsi_t5x import console, own_code
from dsi_t5x.app.arguments import (
    AddArguments,
    BuildArguments,
    Globs,
    JudgedArguments,
    SyncArguments,
    TrainingArguments,
)
from dsi_t5x.app.corpus.fields import to_id
from dsi_t5x.app.corpus.options import strings
from dsi_t5x.app.corpus.reader import PathLike, Source, is_path
from dsi_t5x.app.corpus.writing import replacing, require_writable
from dsi_t5x.app.search.current import Current
from dsi_t5x.app.search.filters import Filter, Where
from dsi_t5x.app.search.hits import Hit
from dsi_t5x.app.search.snapshot import Asked, Snapshot, checked_queries
from dsi_t5x.app.store import writer
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.tiger import reads_histories
from dsi_t5x.records import Changes, Document, SyncChanges
from dsi_t5x.store.remote import is_remote

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


def _public(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Checks the names of the options, and makes a `DsiError` of a bad path or a failed file."""
    signature = inspect.signature(method)
    kinds = get_args(method.__annotations__.get("options"))
    hints = collections.ChainMap(method.__annotations__, *(kind.__annotations__ for kind in kinds))

    @functools.wraps(method)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        given = signature.bind(*args, **kwargs).arguments
        options = given.pop("options", {})
        for name in options.keys() - (hints.keys() - {"options", "return"}):
            raise TypeError(f"{method.__name__}() got an unexpected keyword argument {name!r}")
        for name, value in (given | options).items():
            is_given_path = hints.get(name) == (PathLike | None) and value is not None
            if (is_given_path or hints.get(name) == PathLike) and not is_path(value):
                raise DsiError(f"{name} is {value!r:.40}; give a string or a path")
        try:
            return method(*args, **kwargs)
        except OSError as error:
            raise DsiError(
                f"{error.filename}: {error.strerror}" if error.filename else str(error)
            ) from error

    return call


def _say_notes(queries: Sequence[str], notes: Iterable[list[str]]) -> None:
    by_note = collections.defaultdict(list)
    for query, own in zip(queries, notes, strict=True):
        for note in own:
            by_note[note].append(console.snippet(query, 40))
    for note, own in by_note.items():
        console.note(f"For {console.first_few(own)}, {note}.")


class Index:
    """A Differentiable Search Index in a folder. Get one from `build` or `load`.

    Threads may share it. Each call sees the folder as one whole build, which is its latest.
    """

    @_public
    def __init__(self, folder: PathLike, *, code: PathLike | Iterable[PathLike] = ()) -> None:
        for file in code if isinstance(code, Iterable) and not is_path(code) else [code]:
            if not is_path(file):
                raise DsiError(f"code is {code!r:.40}; give a path or a list of paths")
            own_code.load(file)
        self._current = Current(os.fspath(folder))
        manifest = self._current.read(lambda snapshot: snapshot.stored.manifest)
        for build in () if is_remote(folder) else writer.unfinished(Path(folder), manifest):
            console.note(
                f"{build} is unfinished, and may hold text that the index does not. Unless it is "
                "being written, the same command resumes it, and any other change clears it."
            )

    @classmethod
    def load(cls, folder: PathLike, *, code: PathLike | Iterable[PathLike] = ()) -> Self:
        """Opens an index folder. This needs no network.

        `code` names the Python files of a model or a loss of your own, and runs them.
        """
        return cls(folder, code=code)

    @classmethod
    @_public
    def build(cls, source: Source, out: PathLike, **options: Unpack[BuildArguments]) -> Self:
        """Indexes `source` into the folder `out`, and opens it.

        Args:
          source: A file, a folder, a data set's name, another index, or documents in memory.
          out: A new or empty folder, or one that holds an index.
          options: Those of `dsi index`, by their names. `arguments.py` describes each.

        Raises:
          DsiError: The input or a setting is wrong, or `out` holds something else.
        """
        from dsi_t5x.app.indexing.build import build  # It is slow to import, and search needs none.

        build(source, Path(out), options)
        return cls.load(out)

    def __len__(self) -> int:
        return self._current.read(lambda snapshot: snapshot.stored.manifest.documents)

    def search(
        self,
        text: Asked,
        k: int = 10,
        *,
        where: Where | None = None,
        under: Globs | None = None,
        beam: int | None = None,
        passages: bool = False,
    ) -> list[Hit]:
        """The best `k` documents for a query, best first. `k` may be from 1 to 1,000.

        Args:
          text: The query. For the recipe `tiger`, it may be a list of items' ids, oldest first.
          where: The value that a field must have, or a list of values, such as `{"team": "ops"}`.
          under: The folder that ids must begin with, or a list of folders.
          beam: The beam's width, from `k` to 1,000, in place of the index's own.
          passages: Return the best `k` passages, of which several may be from one document.
        """
        [hits] = self.search_many([text], k, where=where, under=under, beam=beam, passages=passages)
        return hits

    def search_many(
        self,
        texts: Iterable[Asked],
        k: int = 10,
        *,
        where: Where | None = None,
        under: Globs | None = None,
        beam: int | None = None,
        passages: bool = False,
    ) -> list[list[Hit]]:
        """One list of hits for each text. This is faster than searching for each in turn."""
        if isinstance(texts, str) or not isinstance(texts, Iterable):
            raise DsiError("search_many takes a list of texts; for a single one, call search")
        queries, allowed = self._checked(texts, k), Filter.of(where, under)

        def search(snapshot: Snapshot) -> list[list[Hit]]:
            label = "Searching" if queries[1:] else None
            found = snapshot.search(queries, int(k), allowed, label, beam, passages)
            notes = functools.partial(snapshot.notes, allowed=allowed)
            _say_notes(queries, map(notes, queries, found))
            return found

        return self._current.read(search)

    def warm_up(self) -> None:
        """Compiles now all that `search` can need, so that no `k`, query or filter waits later."""
        self._current.read(Snapshot.warm_up)

    def score(self, query: Asked, ids: Iterable[str]) -> list[float]:
        """What a search scores each of these documents, even one that its beam would lose."""
        [text] = self._checked([query], 1)
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
            raise DsiError(f"ids is {ids!r:.40}; give a list of ids")
        names = [to_id("ids", name) for name in ids]
        _say_notes([text], [self._current.read(lambda snapshot: snapshot.notes(text))])
        return self._current.read(lambda snapshot: snapshot.score(text, names))

    def embed(self, texts: Iterable[str], *, as_queries: bool = False) -> np.ndarray:
        """A unit vector for each text, from the index's encoder, read as a document or a query."""
        if isinstance(texts, str) or not isinstance(texts, Iterable):
            raise DsiError("embed takes a list of texts")
        given = strings("texts", list(texts))
        return self._current.read(lambda snapshot: snapshot.embed(given, as_queries))

    def explain(
        self, text: Asked, k: int = 10, document: str | None = None, *, beam: int | None = None
    ) -> dict[str, Any]:
        """The path of each hit through the tree, and of `document`, whether it is a hit or not.

        `docs/evaluation.md` describes the result.
        """
        [query] = self._checked([text], k)
        ids = [] if document is None else [to_id("document", document)]
        _say_notes([query], [self._current.read(lambda snapshot: snapshot.notes(query))])
        return self._current.read(lambda snapshot: snapshot.explain(query, int(k), ids, beam))

    @_public
    def train(
        self,
        *,
        out: PathLike | None = None,
        recipe: str | None = None,
        **options: Unpack[TrainingArguments],
    ) -> Self:
        """Trains on from the index's weights, and returns it, or else the new index in `out`.

        Judgements to train on and generated queries join the index's own. `dev_qrels`,
        `teacher_scores` and `gin` take the place of what it has, as do the settings of a
        `recipe` for a second stage, such as `ddro`.
        """
        from dsi_t5x.app.indexing.train import train

        self._change(lambda old: train(old, out, options, recipe))
        return self if out is None else self.load(out)

    @_public
    def add(
        self, source: Source, *, out: PathLike | None = None, **options: Unpack[AddArguments]
    ) -> Changes:
        """Adds documents to the index and its folder. One whose id is in use replaces the old one.

        A T5 trains on whatever is new. Any index trains if it is given `minutes` or `steps`.
        With `out`, the result goes to that folder, and this index stays as it is.
        """
        from dsi_t5x.app.indexing.add import add

        return self._change(lambda old: add(old, source, out, options))

    @_public
    def sync(self, source: Source | None = None, **options: Unpack[SyncArguments]) -> SyncChanges:
        """Adds, replaces and removes documents in one commit, until the index matches `source`.

        That is by default the source that was last used. Options for reading it join the earlier
        ones, and what `add` and `remove` did stays.
        """
        from dsi_t5x.app.indexing.sync import sync

        return self._change(lambda old: sync(old, source, options))

    @_public
    def remove(self, ids: PathLike | Iterable[PathLike]) -> list[str]:
        """Removes documents for good, by id or by path, and returns their ids.

        The weights may still hold traces of their text.
        """
        from dsi_t5x.app.indexing.add import remove

        if isinstance(ids, Document | bytes):
            raise DsiError(f"ids is a {type(ids).__name__}; give an id, a path or a list of them")
        given = ids if isinstance(ids, Iterable) and not is_path(ids) else [ids]
        names = [to_id("ids", os.fspath(name) if is_path(name) else name) for name in given]
        return self._change(lambda old: remove(old, names), only_removes=True)

    @_public
    def evaluate(
        self,
        dataset: PathLike | None = None,
        split: str = "test",
        *,
        baselines: bool = False,
        measures: str | Sequence[str] = (),
        beam: int | None = None,
        run: PathLike | None = None,
        runs: PathLike | None = None,
        per_query: PathLike | None = None,
        **options: Unpack[JudgedArguments],
    ) -> dict[str, Any]:
        """Scores the index on judged queries. `docs/evaluation.md` describes the result.

        Args:
          dataset: A source that brings queries and judgements, or a folder prepared from one.
          split: Which of a folder's splits to use.
          baselines: Also score BM25, a dual encoder and other rivals, on the same queries.
          measures: Names from ir_measures, such as `"nDCG@100"`, in place of the usual ones.
          beam: The beam's width, in place of the index's own.
          run: A file to write the rankings to, as a TREC run.
          runs: A folder for the runs of the index and of the baselines, which are then scored too.
          per_query: A CSV file to write each system's scores on each query to.
          options: `queries` and `qrels` in place of the data set's, and how to read them.
        """
        from dsi_t5x.app.evaluation.answers import Answers, Outputs, read_judged
        from dsi_t5x.evaluation.measures import named

        chosen, outputs = named(strings("measures", measures)), Outputs(run, runs, per_query)
        judged = self._current.read(lambda s: read_judged(s, dataset, split, **options))

        def score(snapshot: Snapshot) -> dict[str, Any]:
            answers = Answers(snapshot, judged, baselines or runs is not None, chosen, beam)
            outputs.write(answers)
            return answers.scores()

        return self._current.read(score)

    @_public
    def report(
        self,
        dataset: PathLike | None = None,
        split: str = "test",
        *,
        out: PathLike,
        baselines: bool = True,
        **options: Unpack[JudgedArguments],
    ) -> None:
        """Writes an HTML page on how the index does. The arguments are those of `evaluate`."""
        from dsi_t5x.app.evaluation.answers import Answers, read_judged
        from dsi_t5x.app.evaluation.report.page import page

        require_writable(Path(out))
        judged = self._current.read(lambda s: read_judged(s, dataset, split, **options))
        name = Path(self._current.location).resolve().name
        subject = "those given" if dataset is None else Path(dataset).resolve().name
        html = self._current.read(lambda s: page(Answers(s, judged, baselines), name, subject))
        with replacing(Path(out)) as file:
            file.write(html)

    def info(self) -> dict[str, Any]:
        """What the index holds and how it was made, as `dsi info --json` prints it."""
        return self._current.read(lambda snapshot: snapshot.stored.facts())

    def _checked(self, queries: Iterable[Asked], k: int) -> list[str]:
        settings = self._current.read(lambda snapshot: snapshot.stored.manifest.settings)
        return checked_queries(queries, k, reads_histories(settings))

    def _change(
        self, change: Callable[[StoredIndex], Result], only_removes: bool = False
    ) -> Result:
        from dsi_t5x.app.indexing.change import open_for_change

        opened = self._current.read(lambda snapshot: snapshot.stored)
        result = change(open_for_change(opened, only_removes))
        self._current.read(id, checked_at=time.time())  # The commit has just taken the checksums.
        return result
