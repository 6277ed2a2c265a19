"""A build, step by step: tokens, docids, first weights, the files, training and the commit."""

import dataclasses
import functools
from pathlib import Path

import jax

from dsi_t5x import console, recipes
from dsi_t5x.corpus import teacher
from dsi_t5x.corpus.generated import GeneratedQueries, read_generated
from dsi_t5x.corpus.splits import Split
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.summary import trained_on
from dsi_t5x.indexing.inspection import inspect_texts
from dsi_t5x.indexing.job import Job
from dsi_t5x.indexing.lessons import require_teachable
from dsi_t5x.models.base import Model
from dsi_t5x.models.choice import create_model
from dsi_t5x.models.corpus import Beginning, TokenizedCorpus, known_pairs
from dsi_t5x.models.pretrained import pretrained_tokenizer
from dsi_t5x.store import writer
from dsi_t5x.store.build_folder import BuildFolder
from dsi_t5x.store.manifest import UNTRAINED, Manifest
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.training.budget import usual_steps


def build(job: Job, out: Path, *, prepare_only: bool, overwrite: bool) -> None:
    """Makes `out` hold the job's index, or with `prepare_only` all that training needs."""
    existing = writer.existing_index(out, overwrite)
    model = create_model(job.settings, pretrained_tokenizer(job.settings))
    model.require_fit()
    if model.own_docids and job.docids.identity != "semantic":
        raise DsiError(f"{job.recipe} makes its own docids; leave out --docids and --embeddings")
    if job.teacher_scores:
        require_teachable(model)
    # Test judgements are for `t5x.eval`, so they are read only into a folder prepared for T5X.
    test = job.read_test() if prepare_only or (existing and "test" in existing.splits) else Split()
    digests = job.digests(test) | {"tokenizer": model.tokenizer.digest}
    if existing and not overwrite and job.is_done(existing, digests, out, prepare_only):
        writer.tidy(out)
        console.note(f"{out} is up to date.")
        return

    console.note(job.describe(model.own_docids))
    corpus = TokenizedCorpus.of(job.corpus.documents, model.tokenizer)
    inspect_texts(corpus, job.train.queries, model)
    corpus = corpus.repeated_for(job.docids.given) if job.docids.given else model.passages(corpus)

    with writer.new_build(out, digests) as folder:
        generated = _generated_queries(job, folder)
        trained_on(job.dev.queries, job.train.queries, generated)
        if job.teacher_scores:
            teacher.require_usable(job.teacher_scores, job.train, generated, job.corpus.places)
        table, weights = model.begin(_beginning(job, model, corpus, generated, folder))
        # A folder that is only prepared needs no weights, except for a warm start.
        params = jax.device_put(weights()) if model.warm_starts or not prepare_only else None
        manifest = _write_data(job, model, table, generated, test, digests, folder)
        stored = StoredIndex.unfinished(manifest, folder, table, model.tokenizer)
        trains = not prepare_only and _trains(job, model, manifest)
        if trains or prepare_only:
            from dsi_t5x.mixture.examples import write_examples  # It imports TensorFlow.

            write_examples(folder.examples, stored, corpus, generated, model)
        else:
            manifest = dataclasses.replace(manifest, training=UNTRAINED)
        if trains and params is not None:
            from dsi_t5x.mixture.task_data import TaskData
            from dsi_t5x.training.fit import Fit

            params, summary = Fit(TaskData(stored, model), corpus, params).run(job.length)
            manifest = dataclasses.replace(manifest, training=summary)
            if summary.failure and existing and existing.training:
                raise DsiError(f"{summary.failure}. The index in {out} is as it was")
        if params is not None:
            folder.write_weights(params, table.fingerprint)
        writer.commit(folder, manifest)
    if manifest.training and manifest.training.failure:
        raise DsiError(
            f"{manifest.training.failure}, and give --overwrite. Meanwhile {out} holds the last "
            f"sound weights, of step {manifest.training.steps:,}"
        )
    console.note(f"{'Prepared' if prepare_only else 'Indexed'} {out}.")


def _trains(job: Job, model: Model, manifest: Manifest) -> bool:
    is_asked = job.length.is_given or job.teacher_scores or job.settings.loss.function
    if is_asked or not model.warm_starts:
        return True
    return usual_steps(job.settings, manifest.sizes, job.settings.training.batch_size or 1) > 0


def _generated_queries(job: Job, folder: BuildFolder) -> GeneratedQueries:
    if job.generated or not job.settings.generation.per_document:
        return job.generated or {}
    from dsi_t5x.mixture.query_shards import generate

    generate(job.corpus.documents, job.settings.generation, job.seed, str(folder.generating))
    return read_generated(folder.generating)


def _beginning(
    job: Job,
    model: Model,
    corpus: TokenizedCorpus,
    generated: GeneratedQueries,
    folder: BuildFolder,
) -> Beginning:
    pretrained, documents = functools.cache(model.read_pretrained), lambda: corpus.documents
    embed = functools.cache(lambda: model.embed(pretrained, corpus, str(folder.embedding)))
    return Beginning(
        corpus=corpus,
        pairs=known_pairs(job.train, generated, job.corpus.places, job.settings.tasks),
        pretrained=pretrained,
        embed=embed,
        chosen_table=lambda: job.docids.table(job.settings, documents, embed),
        seed=job.seed,
    )


def _write_data(
    job: Job,
    model: Model,
    table: DocidTable,
    generated: GeneratedQueries,
    test: Split,
    digests: dict[str, str],
    folder: BuildFolder,
) -> Manifest:
    """Writes all but the weights and examples, and returns the manifest of a prepared index."""
    folder.write_corpus(job.corpus.documents, table)
    folder.write_tokenizer(model.tokenizer)
    folder.write_gin(recipes.as_gin(job.settings))
    splits = {"train": job.train, "dev": job.dev, "test": test}
    by_id = {document.id: document for document in job.corpus.documents}
    splits = {name: split.beside(by_id.get) for name, split in splits.items() if split.queries}
    for name, split in splits.items():
        folder.write_split(name, split)
    folder.write_generated(generated)
    folder.write_teacher_scores(job.teacher_scores)
    return Manifest(
        build=folder.path.name,
        recipe=job.recipe,
        docids=model.own_docids or job.docids.kind,
        seed=job.seed,
        settings=job.settings,
        inputs=digests,
        docid_fingerprint=table.fingerprint,
        documents=len(table.rows),
        passages=len(table.live),
        training_pairs=sum(1 for _ in job.train.pairs(table.rows)),
        generated_pairs=sum(len(generated.get(name, ())) for name in table.rows),
        text_root=job.corpus.text_root,
        source=job.source,
        splits=tuple(splits),
        training=None,
    )
