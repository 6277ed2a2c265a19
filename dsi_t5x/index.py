"""`Index`, the public API: build, load, search, change and evaluate."""

import collections
import functools
import inspect
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

import numpy as np

from dsi_t5x import console, own_code
from dsi_t5x.corpus.columns import Columns
from dsi_t5x.corpus.fields import to_id
from dsi_t5x.corpus.options import Globs, PerKind, ReadOptions, strings
from dsi_t5x.corpus.reader import PathLike, Source, is_path
from dsi_t5x.corpus.writing import replacing, require_writable
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Changes, Document, SyncChanges
from dsi_t5x.search.current import Current
from dsi_t5x.search.filters import Filter, Where
from dsi_t5x.search.hits import Hit
from dsi_t5x.search.snapshot import Snapshot, checked_queries
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import TrainingLength

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_PATHS = (
    "out",
    "folder",
    "dataset",
    "run",
    "runs",
    "per_query",
    "model",
    "docids",
    "generated_queries",
    "teacher_scores",
)


def _public(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes a `DsiError` of what is no path, and of a file that cannot be read or written."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            is_default = value is signature.parameters[name].default
            if name in _PATHS and not (is_path(value) or is_default):
                raise DsiError(f"{name} is {value!r:.40}; give a string or a path")
        try:
            return method(*args, **kwargs)
        except OSError as error:
            raise DsiError(
                f"{error.filename}: {error.strerror}" if error.filename else str(error)
            ) from error

    return call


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

    @classmethod
    def load(cls, folder: PathLike, *, code: PathLike | Iterable[PathLike] = ()) -> Self:
        """Opens an index folder. This needs no network.

        `code` names the Python files of a model or a loss of your own, and runs them.
        """
        return cls(folder, code=code)

    @classmethod
    @_public
    def build(
        cls,
        source: Source,
        out: PathLike,
        *,
        queries: Source | None = None,
        qrels: Source | None = None,
        dev_qrels: Source | None = None,
        generated_queries: PathLike | None = None,
        teacher_scores: PathLike | None = None,
        columns: Columns | None = None,
        format: PerKind = None,
        encoding: PerKind = None,
        include: Globs = (),
        exclude: Globs = (),
        min_grade: int = 1,
        accept_mismatch: bool = False,
        recipe: str | None = None,
        model: PathLike | None = None,
        docids: PathLike | None = None,
        embeddings: PathLike | np.ndarray | None = None,
        minutes: float | None = None,
        steps: int | None = None,
        seed: int = 0,
        gin: str | Sequence[str] = (),
        prepare_only: bool = False,
        overwrite: bool = False,
    ) -> Self:
        """Indexes `source` into the folder `out`, and opens it.

        Args:
          source: A file, a folder, a data set's name, or documents in memory. See docs/inputs.md.
          out: A new or empty folder, or one that holds an index.
          queries: The texts of the queries that `qrels` and `dev_qrels` name.
          qrels: Judgements to train on. With none, the index is zero-shot.
          dev_qrels: Judgements to watch progress with.
          generated_queries: Your own generated queries, as a file or a folder of shards.
          teacher_scores: A teacher's scores for the training queries, likewise.
          columns: Which column plays a role where that is unclear, such as `{"text": "body"}`.
          format: The source's format, or each input's, such as `{"queries": "lines"}`.
          encoding: Likewise, if it is not UTF-8.
          include: Globs. Of a folder, only the files that match one are read.
          exclude: Globs of files to leave out.
          min_grade: The lowest grade that counts as relevant.
          accept_mismatch: Go on though many queries and judgements fail to join.
          recipe: The method: `pag`, `ripor`, `fast`, `paper`, `qg` or `keywords`.
          model: A model on the Hugging Face hub or in a folder, or a name from `gin/models`. For
            the last three recipes it is a T5, and otherwise a retrieval encoder.
          docids: A scheme from docs/docids.md, the path of a docid table, or `FILE.py:FUNCTION`.
            By default, the recipe's.
          embeddings: Vectors to cluster, one row a document, as an array or a `.npy` file.
          minutes: How long the whole call may take.
          steps: How many steps to train for, in place of `minutes`.
          seed: Decides the docids, the order of examples and dropout.
          gin: Gin bindings, such as `"Clustering.c=10"`.
          prepare_only: Stop before training.
          overwrite: Replace the index in `out`.

        Raises:
          DsiError: The input or a setting is wrong, or `out` holds something else.
        """
        length = TrainingLength(steps, minutes)
        # Searching needs none of these, and they are slow to import.
        from dsi_t5x.indexing.build import build
        from dsi_t5x.indexing.request import Request

        job = Request(
            source=source,
            out=Path(out),
            queries=queries,
            qrels=qrels,
            dev_qrels=dev_qrels,
            generated_queries=generated_queries,
            teacher_scores=teacher_scores,
            reading=ReadOptions.of(
                "documents", columns, format, encoding, include, exclude, min_grade, accept_mismatch
            ),
            recipe=recipe,
            model=model,
            docids=docids,
            embeddings=embeddings,
            length=length,
            seed=seed,
            gin=strings("gin", gin),
            prepare_only=prepare_only,
            overwrite=overwrite,
        ).job()
        build(job, Path(out), prepare_only=prepare_only, overwrite=overwrite)
        return cls.load(out)

    def __len__(self) -> int:
        return self._current.read(lambda snapshot: snapshot.stored.manifest.documents)

    def search(
        self,
        text: str,
        k: int = 10,
        *,
        where: Where | None = None,
        under: Globs | None = None,
        beam: int | None = None,
    ) -> list[Hit]:
        """The best `k` documents for a query, best first. `k` may be from 1 to 1,000.

        Args:
          where: The value that a field must have, or a list of values, such as `{"team": "ops"}`.
          under: The folder that ids must begin with, or a list of folders.
          beam: The beam's width, from `k` to 1,000, in place of the index's own.
        """
        return self.search_many([text], k, where=where, under=under, beam=beam)[0]

    def search_many(
        self,
        texts: Iterable[str],
        k: int = 10,
        *,
        where: Where | None = None,
        under: Globs | None = None,
        beam: int | None = None,
    ) -> list[list[Hit]]:
        """One list of hits for each text. This is faster than searching for each in turn."""
        if isinstance(texts, str) or not isinstance(texts, Iterable):
            raise DsiError("search_many takes a list of texts; for a single one, call search")
        queries, allowed = checked_queries(texts, k), Filter.of(where, under)

        def search(snapshot: Snapshot) -> list[list[Hit]]:
            label = "Searching" if queries[1:] else None
            found = snapshot.search(queries, int(k), allowed, label, beam)
            doubts = collections.defaultdict(list)
            for query, hits in zip(queries, found, strict=True):
                doubts[snapshot.doubt(query, hits)].append(console.snippet(query, 40))
            for doubt in filter(None, doubts):
                console.note(f"For {console.first_few(doubts[doubt])}, {doubt}.")
            return found

        return self._current.read(search)

    def warm_up(self) -> None:
        """Compiles now all that `search` can need, so that no `k`, query or filter waits later."""
        self._current.read(Snapshot.warm_up)

    def score(self, query: str, ids: Iterable[str]) -> list[float]:
        """What a search scores each of these documents, even one that its beam would lose."""
        [text] = checked_queries([query], 1)
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
            raise DsiError(f"ids is {ids!r:.40}; give a list of ids")
        names = [to_id("ids", name) for name in ids]
        return self._current.read(lambda snapshot: snapshot.score(text, names))

    def embed(self, texts: Iterable[str], *, as_queries: bool = False) -> np.ndarray:
        """A unit vector for each text, from the index's encoder, read as a document or a query."""
        if isinstance(texts, str) or not isinstance(texts, Iterable):
            raise DsiError("embed takes a list of texts")
        given = strings("texts", list(texts))
        return self._current.read(lambda snapshot: snapshot.embed(given, as_queries))

    def explain(
        self, text: str, k: int = 10, document: str | None = None, *, beam: int | None = None
    ) -> dict[str, Any]:
        """The path of each hit through the tree, and of `document`, whether it is a hit or not.

        `docs/evaluation.md` describes the result.
        """
        [query] = checked_queries([text], k)
        name = None if document is None else to_id("document", document)
        return self._current.read(lambda snapshot: snapshot.explain(query, int(k), name, beam))

    @_public
    def train(
        self,
        *,
        out: PathLike | None = None,
        queries: Source | None = None,
        qrels: Source | None = None,
        dev_qrels: Source | None = None,
        generated_queries: PathLike | None = None,
        teacher_scores: PathLike | None = None,
        columns: Columns | None = None,
        format: PerKind = None,
        encoding: PerKind = None,
        min_grade: int = 1,
        accept_mismatch: bool = False,
        minutes: float | None = None,
        steps: int | None = None,
        seed: int | None = None,
        gin: str | Sequence[str] = (),
        overwrite: bool = False,
    ) -> Self:
        """Trains on from the index's weights, and returns it, or else the new index in `out`.

        The arguments are those of `build`. Judgements to train on and generated queries join the
        index's own. `dev_qrels`, `teacher_scores` and `gin` take the place of what it has.
        """
        length = TrainingLength(steps, minutes)
        from dsi_t5x.indexing.further import Further

        further = Further(
            out=out,
            queries=queries,
            qrels=qrels,
            dev_qrels=dev_qrels,
            generated_queries=generated_queries,
            teacher_scores=teacher_scores,
            reading=ReadOptions.of(
                "queries", columns, format, encoding, (), (), min_grade, accept_mismatch
            ),
            seed=seed,
            gin=strings("gin", gin),
            overwrite=overwrite,
        )
        self._change(lambda old: further.train(old, length))
        return self if out is None else self.load(out)

    @_public
    def add(
        self,
        source: Source,
        *,
        generated_queries: PathLike | None = None,
        columns: Columns | None = None,
        format: PerKind = None,
        encoding: PerKind = None,
        include: Globs = (),
        exclude: Globs = (),
        minutes: float | None = None,
        steps: int | None = None,
        dry_run: bool = False,
    ) -> Changes:
        """Adds documents to the index and its folder. One whose id is in use replaces the old one.

        A T5 trains on whatever is new. Any index trains if it is given `minutes` or `steps`.
        """
        length = TrainingLength(steps, minutes)
        from dsi_t5x.indexing.add import add

        reading = ReadOptions.of("documents", columns, format, encoding, include, exclude)
        return self._change(
            lambda old: add(old, source, reading, generated_queries, length, dry_run)
        )

    @_public
    def sync(
        self,
        source: Source | None = None,
        *,
        columns: Columns | None = None,
        format: PerKind = None,
        encoding: PerKind = None,
        include: Globs = (),
        exclude: Globs = (),
        minutes: float | None = None,
        steps: int | None = None,
        dry_run: bool = False,
        force: bool = False,
    ) -> SyncChanges:
        """Adds, replaces and removes documents in one commit, until the index matches `source`.

        The source and the options for reading it are by default those that were last used. One that
        has none of the index's documents is refused, unless `force` is given.
        """
        length = TrainingLength(steps, minutes)
        from dsi_t5x.indexing.add import sync

        reading = ReadOptions.of("documents", columns, format, encoding, include, exclude)
        return self._change(lambda old: sync(old, source, reading, length, dry_run, force))

    @_public
    def remove(self, ids: PathLike | Iterable[PathLike]) -> list[str]:
        """Removes documents for good, by id or by path, and returns their ids.

        The weights may still hold traces of their text.
        """
        from dsi_t5x.indexing.add import remove

        if isinstance(ids, Document | bytes):
            raise DsiError(f"ids is a {type(ids).__name__}; give an id, a path or a list of them")
        given = ids if isinstance(ids, Iterable) and not is_path(ids) else [ids]
        names = [to_id("ids", os.fspath(name) if is_path(name) else name) for name in given]
        return self._change(lambda old: remove(old, names))

    @_public
    def evaluate(
        self,
        dataset: PathLike | None = None,
        split: str = "test",
        *,
        queries: Source | None = None,
        qrels: Source | None = None,
        columns: Columns | None = None,
        format: PerKind = None,
        encoding: PerKind = None,
        min_grade: int = 1,
        accept_mismatch: bool = False,
        baselines: bool = False,
        measures: str | Sequence[str] = (),
        beam: int | None = None,
        run: PathLike | None = None,
        runs: PathLike | None = None,
        per_query: PathLike | None = None,
    ) -> dict[str, Any]:
        """Scores the index on judged queries. `docs/evaluation.md` describes the result.

        Args:
          dataset: A source that brings queries and judgements, or a folder prepared from one.
          split: Which of a folder's splits to use.
          queries: Queries to use in place of the folder's, as a file or in memory.
          qrels: Judgements to use in place of the folder's, likewise.
          columns: Which of their columns plays a role, where that is unclear.
          format: The queries' format, or each input's, such as `{"qrels": "spaces"}`.
          encoding: Likewise, if it is not UTF-8.
          min_grade: The lowest grade that counts as relevant. nDCG still counts every grade.
          accept_mismatch: Go on though many queries and judgements fail to join.
          baselines: Also score BM25, a dual encoder and the two fused, on the same queries.
          measures: Names from ir_measures, such as `"nDCG@100"`, in place of the usual ones.
          beam: The beam's width, in place of the index's own.
          run: A file to write the rankings to, as a TREC run.
          runs: A folder for the runs of the index and of the baselines, which are then scored too.
          per_query: A CSV file to write each system's scores on each query to.
        """
        from dsi_t5x.evaluation.answers import Answers, Outputs, read_judged
        from dsi_t5x.evaluation.measures import named

        chosen, outputs = named(strings("measures", measures)), Outputs(run, runs, per_query)
        outputs.require_writable()
        given: dict[str, Any] = {"columns": columns, "format": format, "encoding": encoding}
        given |= {"min_grade": min_grade, "accept_mismatch": accept_mismatch}
        judged = self._current.read(
            lambda s: read_judged(s, dataset, split, queries, qrels, **given)
        )

        def score(snapshot: Snapshot) -> dict[str, Any]:
            answers = Answers.run(snapshot, judged, baselines or runs is not None, chosen, beam)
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
        queries: Source | None = None,
        qrels: Source | None = None,
        columns: Columns | None = None,
        format: PerKind = None,
        encoding: PerKind = None,
        min_grade: int = 1,
        accept_mismatch: bool = False,
        baselines: bool = True,
    ) -> None:
        """Writes an HTML page on how the index does. The arguments are those of `evaluate`."""
        from dsi_t5x.evaluation.answers import Answers, read_judged
        from dsi_t5x.evaluation.report.page import page

        require_writable(Path(out))
        given: dict[str, Any] = {"columns": columns, "format": format, "encoding": encoding}
        given |= {"min_grade": min_grade, "accept_mismatch": accept_mismatch}
        judged = self._current.read(
            lambda s: read_judged(s, dataset, split, queries, qrels, **given)
        )
        name = Path(self._current.location).resolve().name
        subject = "those given" if dataset is None else Path(dataset).resolve().name
        html = self._current.read(lambda s: page(Answers.run(s, judged, baselines), name, subject))
        with replacing(Path(out)) as file:
            file.write(html)

    def info(self) -> dict[str, Any]:
        """What the index holds and how it was made, as `dsi info --json` prints it."""
        return self._current.read(lambda snapshot: snapshot.stored.facts())

    def _change(self, change: Callable[[StoredIndex], Result]) -> Result:
        from dsi_t5x.indexing.revision import open_for_change

        result = change(open_for_change(self._current.read(lambda snapshot: snapshot.stored)))
        self._current.read(id, checked_at=time.time())  # The commit has just taken the checksums.
        return result
