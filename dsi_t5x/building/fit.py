"""Joins a job's mixture, network and budget, and runs the one-machine loop on them."""

import functools
import math

import jax

from dsi_t5x import console
from dsi_t5x.building.job import Job
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import Trie
from dsi_t5x.model.t5 import T5, Params
from dsi_t5x.model.tokenizer import Tokenizer
from dsi_t5x.pipeline.mixture import batches, build_mixture
from dsi_t5x.pipeline.preprocessors import ExampleMaker
from dsi_t5x.retriever import Retriever
from dsi_t5x.store.build_folder import BuildFolder
from dsi_t5x.store.manifest import TrainingSummary
from dsi_t5x.training.budget import Budget, StepBudget, TimeBudget
from dsi_t5x.training.checks import INDEXING_ACCURACY, Checks
from dsi_t5x.training.loop import train
from dsi_t5x.training.step import TrainStep, choose_batch_size

_POOR_ACCURACY = 0.5


def fit(
    job: Job,
    network: T5,
    params: Params,
    table: DocidTable,
    tokenizer: Tokenizer,
    folder: BuildFolder,
) -> tuple[Params, TrainingSummary]:
    settings = job.settings
    batch_size = choose_batch_size(settings.training.batch_size)
    maker = ExampleMaker.create(settings.tasks, tokenizer, network.config.vocab_size)
    mixture = build_mixture(
        "dsi",
        folder.examples,
        maker,
        vocab_size=network.config.vocab_size + network.num_docid_tokens,
        documents=len(table.ids),
        pairs=len(job.pairs),
    )
    retriever = Retriever(
        network=network,
        params=params,
        tokenizer=tokenizer,
        trie=Trie.build(table.tokens),
        tasks=settings.tasks,
        decoding=settings.decoding,
    )
    steps_per_epoch = (
        len(table.ids) / batch_size * mixture.total_rate / settings.tasks.indexing_rate
    )
    devices = console.counted(jax.local_device_count(), f"{jax.default_backend().upper()} device")
    console.note(f"Training on {devices}, in batches of {batch_size}.")
    trained = train(
        TrainStep(network, job.seed),
        params,
        batches_from=functools.partial(
            batches, mixture, maker.lengths(table.depth), batch_size, job.seed
        ),
        check=Checks(retriever, job.corpus.documents, job.dev),
        training=settings.training,
        budget=_budget(job, steps_per_epoch),
        folder=folder,
    )

    dev = dict(trained.scores)
    accuracy = dev.pop(INDEXING_ACCURACY)
    if accuracy < _POOR_ACCURACY:
        console.note(
            f"Only {accuracy:.0%} of documents are found by their own text, so queries will do "
            f"badly. Each was shown {trained.steps / steps_per_epoch:.1f} times; "
            + (
                "Tasks.indexing_method='inputs2targets' learns soonest."
                if settings.tasks.writes_text
                else "give more --minutes or --steps."
            )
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
