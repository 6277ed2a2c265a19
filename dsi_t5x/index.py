"""`Index`, the public API: build, load, search, change and evaluate."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from dsi_t5x import limits
from dsi_t5x.corpus.columns import Columns
from dsi_t5x.corpus.fields import to_id, to_query
from dsi_t5x.corpus.generated import read_generated_for
from dsi_t5x.corpus.reader import PathLike, Source
from dsi_t5x.corpus.records import Changes
from dsi_t5x.corpus.sources import read_corpus
from dsi_t5x.corpus.teacher import read_scores
from dsi_t5x.corpus.writing import replacing, require_writable
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.trec import write_run
from dsi_t5x.models.choice import complete
from dsi_t5x.search.snapshot import Hit, Snapshot
from dsi_t5x.store import remote
from dsi_t5x.store.manifest import Manifest, read_manifest
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import TrainingLength

Result = TypeVar("Result")


class Index:
    """A Differentiable Search Index in a folder. Get one from `build` or `load`."""

    _snapshot: Snapshot

    def __init__(self, folder: PathLike) -> None:
        self._location = os.fspath(folder)
        self._read(id)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Opens an index folder. This needs no network."""
        return cls(folder)

    @classmethod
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
        recipe: str | None = None,
        model: PathLike | None = None,
        docids: PathLike = "semantic",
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
          recipe: The method: `fast`, which is the default, `pag`, `ripor`, `paper` or `qg`.
          model: A model on the Hugging Face hub or in a folder, or a name from `gin/models`. For
            `paper` and `qg` it is a T5, and otherwise a retrieval encoder.
          docids: `semantic`, `naive`, `atomic`, or the path of a docid table.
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
        from dsi_t5x import recipes
        from dsi_t5x.indexing import build, docid_choice, job

        corpus = read_corpus(source, columns)
        train, dev = job.read_splits(corpus, queries, qrels, dev_qrels, columns)
        generated = None
        if generated_queries is not None:
            generated = read_generated_for(Path(generated_queries), corpus.places)
        choice = docid_choice.DocidChoice.read(corpus.places, docids, embeddings, seed)
        recipe = recipes.choose(recipe, model, choice.kind)
        request = job.Job(
            corpus=corpus,
            train=train,
            dev=dev,
            docids=choice,
            recipe=recipe,
            settings=complete(recipes.read(recipe, model, [gin] if isinstance(gin, str) else gin)),
            seed=seed,
            length=length,
            generated=generated,
            teacher_scores=read_scores(Path(teacher_scores)) if teacher_scores else {},
        )
        build.build(request, Path(out), prepare_only=prepare_only, overwrite=overwrite)
        return cls.load(out)

    def __len__(self) -> int:
        return self._snapshot.stored.manifest.documents

    def search(self, text: str, k: int = 10) -> list[Hit]:
        """The best `k` documents for a query, best first. `k` may be from 1 to 1,000."""
        return self.search_many([text], k)[0]

    def search_many(self, texts: Iterable[str], k: int = 10) -> list[list[Hit]]:
        """One list of hits for each text. This is faster than searching for each in turn."""
        if isinstance(texts, str):
            raise DsiError("search_many takes a list of texts; for a single one, call search")
        return self._snapshot.search(_checked(texts, k), int(k))

    def explain(self, text: str, k: int = 10, document: str | None = None) -> dict[str, Any]:
        """The path of each hit through the tree, and of `document`, whether it is a hit or not.

        `docs/evaluation.md` describes the result.
        """
        [query] = _checked([text], k)
        name = None if document is None else to_id("document", document)
        return self._read(lambda snapshot: snapshot.explain(query, int(k), name))

    def add(
        self,
        source: Source,
        *,
        generated_queries: PathLike | None = None,
        columns: Columns | None = None,
        minutes: float | None = None,
        steps: int | None = None,
    ) -> Changes:
        """Adds documents to the index and its folder. One whose id is in use replaces the old one.

        A `fast` or `pag` index trains only if `minutes` or `steps` is given. The others always do.
        """
        length = TrainingLength(steps, minutes)
        from dsi_t5x.indexing.add import add

        return self._change(lambda old: add(old, source, columns, generated_queries, length))

    def remove(self, ids: str | Iterable[str]) -> None:
        """Removes documents for good. The weights may still hold traces of their text."""
        from dsi_t5x.indexing.remove import remove

        names = [to_id("ids", name) for name in ([ids] if isinstance(ids, str) else ids)]
        self._change(lambda old: remove(old, names))

    def evaluate(
        self,
        dataset: PathLike | None = None,
        split: str = "test",
        *,
        queries: Source | None = None,
        qrels: Source | None = None,
        columns: Columns | None = None,
        baselines: bool = False,
        run: PathLike | None = None,
    ) -> dict[str, Any]:
        """Scores the index on judged queries. `docs/evaluation.md` describes the result.

        Args:
          dataset: A source that brings queries and judgements, or a folder prepared from one.
          split: Which of a folder's splits to use.
          queries: Queries to use in place of the folder's, as a file or in memory.
          qrels: Judgements to use in place of the folder's, likewise.
          columns: Which of their columns plays a role, where that is unclear.
          baselines: Also score BM25 and a dual encoder, on the same documents and queries.
          run: A file to write the rankings to, as a TREC run.
        """
        from dsi_t5x.evaluation.answers import Answers, EvaluationSet
        from dsi_t5x.evaluation.summary import as_run

        judged = self._read(EvaluationSet(dataset, split, queries, qrels, columns).read)

        def score(snapshot: Snapshot) -> dict[str, Any]:
            answers = Answers.run(snapshot, judged)
            if run is not None:
                write_run(as_run(answers.rankings), Path(run), snapshot.stored.manifest.recipe)
            return answers.scores(baselines)

        return self._read(score)

    def report(
        self,
        dataset: PathLike | None = None,
        split: str = "test",
        *,
        out: PathLike,
        queries: Source | None = None,
        qrels: Source | None = None,
        columns: Columns | None = None,
        baselines: bool = True,
    ) -> None:
        """Writes an HTML page on how the index does. The arguments are those of `evaluate`."""
        from dsi_t5x.evaluation.answers import Answers, EvaluationSet
        from dsi_t5x.evaluation.report.page import page

        require_writable(Path(out))
        judged = self._read(EvaluationSet(dataset, split, queries, qrels, columns).read)
        name = Path(self._location).resolve().name
        subject = "those given" if dataset is None else Path(dataset).resolve().name
        html = self._read(lambda s: page(Answers.run(s, judged), name, subject, baselines))
        with replacing(Path(out)) as file:
            file.write(html)

    def info(self) -> dict[str, Any]:
        """What the index holds and how it was made, as `dsi info --json` prints it."""
        return self._read(lambda snapshot: snapshot.stored.facts())

    def _read(self, read: Callable[[Snapshot], Result], checked_at: float = 0) -> Result:
        """Reads from the folder's current build, and again if a writer replaces it meanwhile."""
        while True:
            manifest = self._manifest()
            try:
                if not hasattr(self, "_snapshot") or manifest != self._snapshot.stored.manifest:
                    stored = StoredIndex.open(self._location, whole=True, checked_at=checked_at)
                    self._snapshot = Snapshot(stored)
                return read(self._snapshot)
            except (DsiError, OSError):
                if self._manifest() == manifest:
                    raise

    def _manifest(self) -> Manifest:
        if remote.is_remote(self._location):
            return StoredIndex.open(self._location).manifest
        return read_manifest(Path(self._location))

    def _change(self, change: Callable[[StoredIndex], Result]) -> Result:
        from dsi_t5x.indexing.revision import open_for_change

        result = change(open_for_change(self._snapshot.stored))
        self._read(id, checked_at=time.time())  # The commit has just taken the checksums.
        return result


def _checked(texts: Iterable[str], k: int) -> list[str]:
    if not isinstance(k, int | np.integer) or not 1 <= k <= limits.K:
        raise DsiError(f"k is {k!r}; give a whole number from 1 to {limits.K:,}")
    return [to_query(f"query {i}", i, text).text for i, text in enumerate(texts, start=1)]
