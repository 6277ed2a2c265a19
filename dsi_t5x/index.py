"""`Index`, the public API: build, load, search, change and evaluate."""

import dataclasses
import os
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
from dsi_t5x.corpus.writing import replacing, require_writable
from dsi_t5x.docids.trie import NONE
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.trec import write_run
from dsi_t5x.model.products import transpose_kernels
from dsi_t5x.retriever import Candidate, Retriever
from dsi_t5x.store import remote
from dsi_t5x.store.manifest import Manifest, read_manifest
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.training.budget import Length

Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hit:
    """A document found. `score` is its `docid`'s log-probability, or with `fast` its logit."""

    id: str
    docid: str
    score: float
    title: str
    text: str


class Index:
    """A Differentiable Search Index in a folder. Get one from `build` or `load`."""

    _prepared: Prepared

    def __init__(self, folder: PathLike) -> None:
        self._location = os.fspath(folder)
        self._read(lambda prepared: None)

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
          columns: Which column plays a role where that is unclear, such as `{"text": "body"}`.
          recipe: The method: `fast`, which is the default, `paper` or `qg`.
          model: A model on the Hugging Face hub or in a folder, or a name from `gin/models`. For
            `fast` it is a retrieval encoder, and otherwise a T5.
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
        length = Length(steps, minutes)
        # Searching needs none of these, and they are slow to import.
        from dsi_t5x import recipes
        from dsi_t5x.building import build, docid_choice, job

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
            settings=recipes.resolve(recipe, model, [gin] if isinstance(gin, str) else gin),
            seed=seed,
            length=length,
            generated=generated,
        )
        build.build(request, Path(out), prepare_only=prepare_only, overwrite=overwrite)
        return cls.load(out)

    def __len__(self) -> int:
        return self._prepared.manifest.documents

    def search(self, text: str, k: int = 10) -> list[Hit]:
        """The best `k` documents for a query, best first. `k` may be from 1 to 1,000."""
        return self.search_many([text], k)[0]

    def search_many(self, texts: Iterable[str], k: int = 10) -> list[list[Hit]]:
        """One list of hits for each text. This is faster than searching for each in turn."""
        if isinstance(texts, str):
            raise DsiError("search_many takes a list of texts; for a single one, call search")
        retriever, checked = self._trained(), _checked(texts, k)
        label = "Searching" if len(checked) > 1 else None
        return [
            [self._hit(candidate) for candidate in ranking if candidate.row != NONE]
            for ranking in retriever.rank(retriever.encode_queries(checked), int(k), label)
        ]

    def explain(self, text: str, k: int = 10, document: str | None = None) -> dict[str, Any]:
        """The path of each hit through the tree, and of `document`, whether it is a hit or not.

        `docs/evaluation.md` describes the result.
        """
        from dsi_t5x.analysis import paths

        table = self._read(lambda prepared: prepared.table)
        named = [] if document is None else [to_id("document", document)]
        if named and named[0] not in table.rows:
            raise DsiError(f"{self._location} has no document {document!r}; check the id")
        retriever, texts = self._trained().constrained(), _checked([text], k)
        rows = [hit.row for hit in retriever.rank(retriever.encode_queries(texts), k)[0]]
        watched = np.array([rows + [table.rows[name] for name in named]])
        (found,) = paths.follow(retriever, table, texts, watched, k)
        return {
            "beam": retriever.beams(k),
            "hits": found[: len(rows)],
            "document": found[-1] if named else None,
        }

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

        A `fast` index trains only if `minutes` or `steps` is given. The others always do.
        """
        length = Length(steps, minutes)
        from dsi_t5x.updating import add, revision

        old = revision.open_for_change(self._location)
        changes = add.add(old, source, columns, generated_queries, length)
        self._read(lambda prepared: None)
        return changes

    def remove(self, ids: str | Iterable[str]) -> None:
        """Removes documents for good. The weights may still hold traces of their text."""
        from dsi_t5x.updating import remove, revision

        names = [to_id("ids", name) for name in ([ids] if isinstance(ids, str) else ids)]
        remove.remove(revision.open_for_change(self._location), names)
        self._read(lambda prepared: None)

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
        from dsi_t5x.analysis.trial import Questions, Trial
        from dsi_t5x.evaluation.summary import as_run

        judged = self._read(Questions(dataset, split, queries, qrels, columns).read)

        def score(prepared: Prepared) -> dict[str, Any]:
            trial = Trial.run(prepared, self._trained(), judged)
            if run is not None:
                write_run(as_run(trial.rankings), Path(run), prepared.manifest.recipe)
            return trial.scores(baselines)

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
        from dsi_t5x.analysis import report
        from dsi_t5x.analysis.trial import Questions, Trial

        require_writable(Path(out))
        judged = self._read(Questions(dataset, split, queries, qrels, columns).read)
        name = Path(self._location).resolve().name
        subject = "those given" if dataset is None else Path(dataset).resolve().name
        page = self._read(
            lambda p: report.page(Trial.run(p, self._trained(), judged), name, subject, baselines)
        )
        with replacing(Path(out)) as file:
            file.write(page)

    def info(self) -> dict[str, Any]:
        """What the index holds and how it was made, as `dsi info --json` prints it."""
        return self._read(Prepared.facts)

    def _read(self, read: Callable[[Prepared], Result]) -> Result:
        """Reads from the folder's current build, and again if a writer replaces it meanwhile."""
        while True:
            manifest = self._manifest()
            try:
                if not hasattr(self, "_prepared") or manifest != self._prepared.manifest:
                    self._open()
                return read(self._prepared)
            except (DsiError, OSError):
                if self._manifest() == manifest:
                    raise

    def _manifest(self) -> Manifest:
        if remote.is_remote(self._location):
            return Prepared.open(self._location).manifest
        return read_manifest(Path(self._location))

    def _open(self) -> None:
        """Search needs no file after this."""
        prepared = Prepared.open(self._location, whole=True)
        retriever = None
        if prepared.manifest.training is not None:
            dtype = prepared.manifest.settings.network.dtype
            retriever = prepared.retriever(transpose_kernels(prepared.read_weights(), dtype))
        documents = prepared.files.map_documents()
        self._prepared, self._retriever, self._documents = prepared, retriever, documents

    def _trained(self) -> Retriever:
        if self._retriever is None:
            raise DsiError(
                f"{self._location} is prepared but not trained; "
                "run dsi index without --prepare-only"
            )
        return self._retriever

    def _hit(self, candidate: Candidate) -> Hit:
        document, docid = self._documents[candidate.row]
        return Hit(**document._asdict(), docid=docid, score=candidate.score)


def _checked(texts: Iterable[str], k: int) -> list[str]:
    if not isinstance(k, int | np.integer) or not 1 <= k <= limits.K:
        raise DsiError(f"k is {k!r}; give a whole number from 1 to {limits.K:,}")
    return [to_query(f"query {i}", i, text).text for i, text in enumerate(texts, start=1)]
