"""Runs the one-machine loop on a prepared folder."""

import dataclasses
import functools
import math
import time
from collections.abc import Mapping

import jax

from dsi_t5x import console
from dsi_t5x.model.t5 import Params
from dsi_t5x.pipeline.mixture import batches
from dsi_t5x.pipeline.task_data import TaskData
from dsi_t5x.store.manifest import TrainingSummary
from dsi_t5x.store.prepared import Prepared
from dsi_t5x.training.budget import Length
from dsi_t5x.training.checks import INDEXING_ACCURACY, Checks, Judge
from dsi_t5x.training.loop import train
from dsi_t5x.training.step import TrainStep, choose_batch_size

_POOR_ACCURACY = 0.5


def fit(prepared: Prepared, params: Params, length: Length) -> tuple[Params, TrainingSummary]:
    """Trains from `params`. The fast network gets them back if training made it worse."""
    if not prepared.manifest.settings.fast.enabled:
        return run_loop(prepared, params, length)

    retriever, began = prepared.retriever(params), time.monotonic()
    judge = Judge(retriever, prepared)
    before = judge(params)
    console.note(f"Before training, Hits@1 is {before[0]:.1%} on {judge.subject}.")
    trained, summary = run_loop(prepared, params, length, reserve=time.monotonic() - began)
    after = judge(trained)
    console.note(f"After training, it is {after[0]:.1%}.")
    if after >= before:
        return trained, summary
    console.note("The ranking was better before training, so those weights are kept.")
    scores = Checks(retriever, prepared)(params)
    kept = _summary(summary.steps, summary.batch_size, scores)
    return params, dataclasses.replace(kept, kept_warm_start=True, failure=summary.failure)


def run_loop(
    prepared: Prepared, params: Params, length: Length, reserve: float = 0.0
) -> tuple[Params, TrainingSummary]:
    """Trains from `params`, and leaves `reserve` seconds of a time limit to the caller."""
    manifest, settings = prepared.manifest, prepared.manifest.settings
    data, training = TaskData(prepared, settings), settings.training
    batch_size = choose_batch_size(training.batch_size)
    epoch = manifest.documents * sum(data.rates.values()) / data.rates["indexing"] / batch_size
    usual_steps = max(training.min_steps, math.ceil(training.epochs * epoch))
    usual_steps = min(usual_steps, training.max_steps or usual_steps)
    retriever = prepared.retriever(params)

    devices = console.counted(jax.local_device_count(), f"{jax.default_backend().upper()} device")
    console.note(f"Training on {devices}, in batches of {batch_size}.")
    trained = train(
        TrainStep(retriever.network, params, prepared.trie, manifest.seed),
        batches_from=functools.partial(batches, data, batch_size, manifest.seed),
        check=Checks(retriever, prepared),
        training=training,
        budget=length.budget(usual_steps, reserve),
        checkpoint_dir=prepared.files.checkpoints / manifest.docid_fingerprint,
        summary_dir=prepared.files.tensorboard,
    )

    prepared.files.write_curves(trained.curves)

    if (accuracy := trained.scores[INDEXING_ACCURACY]) < _POOR_ACCURACY and not trained.failure:
        remedy = "give more --minutes or --steps"
        if settings.tasks.writes_text:
            remedy = "the indexing method 'inputs2targets' learns soonest"
        console.note(
            f"Only {accuracy:.0%} of documents are found by their own text, so queries will do "
            f"badly. Each was shown {trained.steps / epoch:.1f} times; {remedy}."
        )
    summary = _summary(trained.steps, batch_size, trained.scores)
    return trained.params, dataclasses.replace(summary, failure=trained.failure)


def _summary(steps: int, batch_size: int, scores: Mapping[str, float]) -> TrainingSummary:
    dev = dict(scores)
    accuracy = dev.pop(INDEXING_ACCURACY)
    return TrainingSummary(steps=steps, batch_size=batch_size, indexing_accuracy=accuracy, dev=dev)
