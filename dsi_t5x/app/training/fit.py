"""Trains a model on a folder's data, with the one-machine loop."""

import dataclasses
import time
from typing import cast

import jax

from dsi_t5x import console
from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store.build_folder import SAMPLE_SIZE, BuildFolder, fixed_sample
from dsi_t5x.app.training.budget import TrainingLength, usual_steps
from dsi_t5x.app.training.checks import INDEXING_ACCURACY, HitsCheck
from dsi_t5x.app.training.loop import TrainingResult, train
from dsi_t5x.app.training.step import TrainStep, choose_batch_size
from dsi_t5x.evaluation.measures import DEPTH
from dsi_t5x.mixture import rates, sources
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.growth import GrowingModel
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn.params import Params
from dsi_t5x.store.manifest import TrainingSummary
from dsi_t5x.training.widths import trimmed

_POOR_ACCURACY = 0.5
_COMPARED = 2_000
"""Queries on which a warm start is compared with what training made of it."""
_INDEXED_AGAIN = 500


class Fit:
    """One run from `params`."""

    def __init__(
        self, data: TaskData, corpus: TokenizedCorpus, params: Params, seed: int | None = None
    ) -> None:
        model, stored = cast(GrowingModel, data.model), data.stored
        self._data, self._batch_size = data, choose_batch_size(data.settings.training.batch_size)
        self._seed = stored.manifest.seed if seed is None else seed
        self._sizes, self._phases = sources.sizes(data), rates.phases(data)
        self._indexing = f"{rates.benchmark_of(data)}_indexing"
        self._start = Retriever(model, params, stored.trie)
        self._sample = lambda count: corpus.take(fixed_sample(range(len(corpus.documents)), count))
        self._documents = HitsCheck.own_texts(stored, model, self._sample(SAMPLE_SIZE))
        self._dev = HitsCheck.dev(stored, model, data.settings.training.dev_queries)

    def run(self, length: TrainingLength) -> tuple[Params, TrainingSummary]:
        """A warm start is given back if training made it worse."""
        model, stored, start = self._data.model, self._data.stored, self._start
        if not model.settings.pretrained.retrieves:
            return self._summarised(self.train(length))
        began, check = time.monotonic(), HitsCheck.dev(stored, model, _COMPARED)
        if check is None:
            check = HitsCheck.held_out_spans(stored, start, self._sample(_INDEXED_AGAIN))
        before = check(start)
        console.note(f"Before training, Hits@1 is {before[0]:.1%} on {check.subject}.")
        trained = self.train(length, reserve=time.monotonic() - began)
        after = check(dataclasses.replace(start, params=trained.params))
        console.note(f"After training, it is {after[0]:.1%}.")
        if is_worse := after < before:
            console.note("The ranking was better before training, so those weights are kept.")
            trained = trained._replace(params=start.params, scores=self._scores(start.params))
        return self._summarised(trained, kept_warm_start=is_worse)

    def train(self, length: TrainingLength, reserve: float = 0.0) -> TrainingResult:
        """Leaves `reserve` seconds of a time limit to the caller."""
        data, size, start = self._data, self._batch_size, self._start
        training, files = data.settings.training, BuildFolder(data.stored.files.path)
        buckets = data.settings.tasks.length_buckets
        usual = usual_steps(data.settings, self._sizes, size) or max(1, training.min_steps)

        kind = f"{jax.default_backend().upper()} device"
        devices = console.counted(jax.local_device_count(), kind)
        data.count_cut()
        console.note(f"Training on {devices}, in batches of {size}.")
        trained = train(
            TrainStep(data.model, start.params, start.trie, self._seed),
            batches_from=lambda step: trimmed(batches(data, size, self._seed, step), buckets),
            check=self._scores,
            training=training,
            budget=length.budget(usual, reserve),
            checkpoint_dir=files.checkpoints / data.stored.manifest.docid_fingerprint,
            summary_dir=files.tensorboard,
        )
        files.write_curves(trained.curves)
        trained = trained._replace(params=self._refreshed(trained.params))

        accuracy = trained.scores.get(INDEXING_ACCURACY, 1)
        if accuracy < _POOR_ACCURACY and not trained.failure:
            last = self._phases[-1].rates
            shown = trained.steps * size * last[self._indexing] / sum(last.values())
            remedy = "give more --minutes or --steps"
            if data.settings.tasks.writes_text:
                remedy = "the indexing method 'inputs2targets' learns soonest"
            console.note(
                f"Only {accuracy:.0%} of documents are found by their own text, so queries will do "
                f"badly. Each was shown {shown / self._sizes['indexing']:.1f} times; {remedy}."
            )
        return trained

    def _refreshed(self, params: Params) -> Params:
        return params | self._start.model.refreshed(params, self._start.trie)

    def _scores(self, params: Params) -> dict[str, float]:
        """Indexing accuracy is the share of documents that their own text finds first."""
        retriever = dataclasses.replace(self._start, params=self._refreshed(params))
        hits = self._dev(retriever) if self._dev else ()
        dev = {f"hits@{k}": hits[k - 1] for k in (1, DEPTH) if hits}
        if self._indexing not in rates.trained(self._phases):
            return dev
        return {INDEXING_ACCURACY: self._documents(retriever)[0], **dev}

    def _summarised(
        self, trained: TrainingResult, kept_warm_start: bool = False
    ) -> tuple[Params, TrainingSummary]:
        dev = dict(trained.scores)
        return trained.params, TrainingSummary(
            steps=trained.steps,
            batch_size=self._batch_size,
            indexing_accuracy=dev.pop(INDEXING_ACCURACY, None),
            dev=dev,
            kept_warm_start=kept_warm_start,
            failure=trained.failure,
        )
