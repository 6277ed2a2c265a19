"""A job's steps in order: docids, the folder's files, training, and the manifest."""

import dataclasses
from pathlib import Path

from dsi_t5x import console, recipes
from dsi_t5x.building.first_weights import docids_and_weights
from dsi_t5x.building.inspection import inspect_texts
from dsi_t5x.building.job import EVALUATION, LENGTH, Job
from dsi_t5x.corpus.generated import Generated, read_generated
from dsi_t5x.corpus.splits import Split
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.summary import trained_on
from dsi_t5x.generation import shards
from dsi_t5x.store import start, writer
from dsi_t5x.store.manifest import Manifest
from dsi_t5x.store.prepared import Prepared


def build(job: Job, out: Path, *, prepare_only: bool, overwrite: bool) -> None:
    """Makes `out` hold the job's index, or with `prepare_only` all that training needs."""
    settings, documents, pairs = job.settings, job.corpus.documents, job.pairs
    existing = writer.existing_index(out, overwrite)
    tokenizer = start.starting_tokenizer(settings)
    start.require_fit(tokenizer, settings)
    # Test judgements are for `t5x.eval`, so they are read only into a folder prepared for T5X.
    for_t5x = prepare_only or (existing and "test" in existing.splits)
    splits = {"train": job.train, "dev": job.dev, "test": job.read_test() if for_t5x else Split()}
    digests = job.digests(splits["test"]) | {"tokenizer": tokenizer.digest}
    if existing and not overwrite and _is_up_to_date(existing, digests, out, prepare_only):
        if existing.training and existing.training.failure:
            raise DsiError(f"{existing.training.failure}, and give --overwrite")
        writer.tidy(out)
        console.note(f"{out} is up to date.")
        return

    console.note(_describe(job))
    inspect_texts(documents, job.train.queries, tokenizer, settings)
    trained_on(job.dev.queries, job.train.queries)

    # These import TensorFlow, which takes seconds that a refusal above should not wait for.
    from dsi_t5x.building.fit import fit
    from dsi_t5x.pipeline.examples import write_examples

    with writer.new_build(out, digests) as folder:
        table, params = docids_and_weights(
            job, tokenizer, folder.embedding, prepare_only=prepare_only
        )
        folder.write_corpus(documents, table)
        folder.write_tokenizer(tokenizer)
        folder.write_gin(recipes.as_gin(settings))
        generated = _generated(job, folder.generating)
        folder.write_generated(generated)
        write_examples(folder.examples, documents, job.train, generated, table, tokenizer)
        manifest = Manifest(
            build=folder.path.name,
            recipe=job.recipe,
            docids=job.docids.kind,
            seed=job.seed,
            settings=settings,
            inputs=digests,
            docid_fingerprint=table.fingerprint,
            documents=len(documents),
            training_pairs=len(pairs),
            generated_pairs=sum(map(len, generated.values())),
            text_root=job.corpus.text_root,
            splits=tuple(name for name, split in splits.items() if split.queries),
            training=None,
        )
        for name in manifest.splits:
            folder.write_split(name, splits[name])
        if params is not None:
            if not prepare_only:
                params, summary = fit(Prepared(str(out), manifest, folder), params, job.length)
                manifest = dataclasses.replace(manifest, training=summary)
                if summary.failure and existing and existing.training:
                    raise DsiError(f"{summary.failure}. The index in {out} is as it was")
            folder.write_weights(params, table.fingerprint)
        writer.commit(folder, manifest)
    if manifest.training and manifest.training.failure:
        raise DsiError(
            f"{manifest.training.failure}, and give --overwrite. Meanwhile {out} holds the last "
            f"sound weights, of step {manifest.training.steps:,}"
        )
    console.note(f"{'Prepared' if prepare_only else 'Indexed'} {out}.")


def _generated(job: Job, scratch: Path) -> Generated:
    """The user's generated queries, or new ones if the settings ask for any."""
    if job.generated or not job.settings.generation.per_document:
        return job.generated or {}
    shards.generate(job.corpus.documents, job.settings.generation, job.seed, str(scratch))
    return read_generated(scratch)


def _is_up_to_date(
    existing: Manifest, digests: dict[str, str], out: Path, prepare_only: bool
) -> bool:
    """Whether nothing is left to do. Refuses a folder that was made from something else."""
    trained = existing.training is not None
    ignored = {LENGTH} if prepare_only or not trained else set()
    if trained:
        ignored.add(EVALUATION)
    changed = [
        n for n, digest in digests.items() if existing.inputs.get(n) != digest and n not in ignored
    ]
    if changed:
        raise DsiError(
            f"{out} already holds an index, which differs in: {', '.join(changed)}; "
            "choose another folder, or replace it with --overwrite"
        )
    return prepare_only or trained


def _describe(job: Job) -> str:
    training = "no judged queries to train on (zero-shot)"
    if job.train.queries and job.settings.tasks.retrieval_rate:
        training = f"{console.counted(len(job.train.queries), 'query', 'queries')} to train on"
    watched = f"{len(job.dev.queries):,}" if job.dev.queries else "none"
    return (
        f"Read {console.counted(len(job.corpus.documents), 'document')}, {training} and "
        f"{watched} to watch. Recipe {job.recipe}, {job.docids.kind} docids."
    )
