"""Runs the one-machine loop on a prepared folder."""

import functools
import math

import jax

from dsi_t5x import console
from dsi_t5x.building.job import Job
from dsi_t5x.model.t5 import Params
from dsi_t5x.pipeline.mixture import batches
from dsi_t5x.pipeline.task_data import TaskData
from dsi_t5x.store.manifest import TrainingSummary
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.training.budget import Budget, StepBudget, TimeBudget
from dsi_t5x.training.checks import INDEXING_ACCURACY, Checks
from dsi_t5x.training.loop import train
from dsi_t5x.training.step import TrainStep, choose_batch_size

_POOR_ACCURACY = 0.5


def fit(job: Job, prepared: Prepared, params: Params) -> tuple[Params, TrainingSummary]:
    settings, tasks, manifest = job.settings, job.settings.tasks, prepared.manifest
    batch_size = choose_batch_size(settings.training.batch_size)
    queries_per_document = (
        bool(manifest.training_pairs) * tasks.retrieval_rate / tasks.indexing_rate
    )
    steps_per_epoch = manifest.documents * (1 + queries_per_document) / batch_size
    retriever = prepared.retriever(params)

    devices = console.counted(jax.local_device_count(), f"{jax.default_backend().upper()} device")
    console.note(f"Training on {devices}, in batches of {batch_size}.")
    trained = train(
        TrainStep(retriever.network, job.seed),
        params,
        batches_from=functools.partial(batches, TaskData(prepared, settings), batch_size, job.seed),
        check=Checks(retriever, prepared),
        training=settings.training,
        budget=_budget(job, steps_per_epoch),
        folder=prepared.files,
    )

    dev = dict(trained.scores)
    accuracy = dev.pop(INDEXING_ACCURACY)
    if accuracy < _POOR_ACCURACY:
        remedy = "give more --minutes or --steps"
        if tasks.writes_text:
            remedy = "the indexing method 'inputs2targets' learns soonest"
        console.note(
            f"Only {accuracy:.0%} of documents are found by their own text, so queries will do "
            f"badly. Each was shown {trained.steps / steps_per_epoch:.1f} times; {remedy}."
        )
    return trained.params, TrainingSummary(
        steps=trained.steps, batch_size=batch_size, indexing_accuracy=accuracy, dev=dev
    )


def _budget(job: Job, steps_per_epoch: float) -> Budget:
    if job.minutes is not None:
        return TimeBudget(job.started + 60 * job.minutes)
    if job.steps is not None:
        return StepBudget(job.steps)
    training = job.settings.training
    return StepBudget(max(training.min_steps, math.ceil(training.epochs * steps_per_epoch)))
