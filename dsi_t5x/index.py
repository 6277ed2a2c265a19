"""`Index`, the public API: build, load, search, change and evaluate."""

import dataclasses
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from dsi_t5x import limits
from dsi_t5x.corpus.columns import Columns
from dsi_t5x.corpus.fields import to_id, to_text
from dsi_t5x.corpus.generated import read_generated_for
from dsi_t5x.corpus.reader import PathLike, Source
from dsi_t5x.corpus.records import Changes
from dsi_t5x.corpus.sources import read_corpus
from dsi_t5x.corpus.splits import read_dataset
from dsi_t5x.docids.trie import NONE
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.trec import write_run
from dsi_t5x.retriever import Candidate
from dsi_t5x.store.manifest import MANIFEST, is_manifest, read_manifest
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.training.budget import Length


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

    def __init__(self, folder: PathLike) -> None:
        self._open(folder)

    def _open(self, folder: PathLike) -> None:
        self._prepared = prepared = Prepared.open(os.fspath(folder), whole=True)
        self._documents, self._retriever = prepared.files.map_documents(), None
        if prepared.manifest.training:
            self._retriever = prepared.retriever(prepared.read_weights())

    def _current(self) -> Prepared:
        """The folder, opened again if another writer has replaced the files that search skips."""
        if read_manifest(self._prepared.files.path.parent) != self._prepared.manifest:
            self._open(self._prepared.location)
        return self._prepared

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
        return [
            [self._hit(candidate) for candidate in ranking if candidate.row != NONE]
            for ranking in self._rank(list(texts), k)
        ]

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

        location = self._prepared.location
        changes = add.add(
            revision.open_for_change(location), source, columns, generated_queries, length
        )
        self._open(location)
        return changes

    def remove(self, ids: str | Iterable[str]) -> None:
        """Removes documents for good. The weights may still hold traces of their text."""
        from dsi_t5x.updating import remove, revision

        names = [to_id("ids", name) for name in ([ids] if isinstance(ids, str) else ids)]
        remove.remove(revision.open_for_change(self._prepared.location), names)
        self._open(self._prepared.location)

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
        from dsi_t5x.evaluation import measures, report

        if dataset is not None and is_manifest(Path(dataset, MANIFEST)):
            stored = Prepared.open(os.fspath(dataset))
            stored.require_split(split)
            own_queries, own_qrels = stored.files.split_files(split)
            dataset, queries, qrels = None, queries or own_queries, qrels or own_qrels
        prepared = self._current()
        table, manifest = prepared.table, prepared.manifest
        training = prepared.trained_on(manifest.settings.tasks)
        judged = read_dataset(dataset, split, queries, qrels, table.rows, columns)
        found = self._rank([query.text for query in judged.queries], measures.DEPTH)
        rankings = {
            query.id: [(None if row == NONE else table.ids[row], score) for row, score in hits]
            for query, hits in zip(judged.queries, found, strict=True)
        }
        recipe, constrained = manifest.recipe, manifest.settings.decoding.constrained
        result = {"recipe": recipe} | report.summary(
            rankings, judged, training, constrained=constrained
        )
        if run is not None:
            write_run(report.as_run(rankings), Path(run), recipe)
        if baselines:
            documents = prepared.files.read_documents(table)
            result["baselines"] = report.baselines(documents, judged, training)
        return result

    def info(self) -> dict[str, Any]:
        """What the index holds and how it was made, as `dsi info --json` prints it."""
        prepared = self._current()
        manifest = json.loads(prepared.manifest.to_json())
        training = prepared.trained_on(prepared.manifest.settings.tasks)
        return {
            "recipe": manifest["recipe"],
            "documents": len(self),
            "training_queries": len(training.queries),
            "seen_documents": len(training.relevant_documents & prepared.table.rows.keys()),
            "docids": manifest["docids"],
            "longest_docid": prepared.trie.depth,
            "docid_table": str(prepared.files.docids),
            "format_version": manifest["version"],
            **{name: manifest[name] for name in ("seed", "training", "settings")},
        }

    def _rank(self, texts: Sequence[str], k: int) -> list[list[Candidate]]:
        if self._retriever is None:
            raise DsiError(
                f"{self._prepared.location} is prepared but not trained; "
                "run dsi index without --prepare-only"
            )
        if not isinstance(k, int | np.integer) or not 1 <= k <= limits.K:
            raise DsiError(f"k is {k!r}; give a whole number from 1 to {limits.K:,}")
        checked = [
            to_text(f"query {i}", "text", text, limits.QUERY_CHARACTERS)
            for i, text in enumerate(texts, start=1)
        ]
        for number, text in enumerate(checked, start=1):
            if not text:
                raise DsiError(f"query {number} is empty; give some text to search for")
        label = "Searching" if len(texts) > 1 else None
        return self._retriever.rank(self._retriever.encode_queries(checked), int(k), label)

    def _hit(self, candidate: Candidate) -> Hit:
        document, docid = self._documents[candidate.row]
        return Hit(**document._asdict(), docid=docid, score=candidate.score)
