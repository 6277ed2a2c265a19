"""A job's steps in order: docids, the folder's files, training, and the manifest."""

import dataclasses
from pathlib import Path

from dsi_t5x import console, recipes
from dsi_t5x.building.inspection import inspect_texts
from dsi_t5x.building.job import EVALUATION, LENGTH, Job
from dsi_t5x.corpus.splits import Split
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.report import trained_on
from dsi_t5x.store import start, writer
from dsi_t5x.store.manifest import Manifest
from dsi_t5x.store.prepared import Prepared


def build(job: Job, out: Path, *, prepare_only: bool, overwrite: bool) -> None:
    """Makes `out` hold the job's index, or with `prepare_only` all that training needs."""
    settings, documents, pairs = job.settings, job.corpus.documents, job.pairs
    existing = writer.existing_index(out)
    tokenizer = start.starting_tokenizer(settings)
    start.require_fit(tokenizer, settings)
    # Test judgements are for `t5x.eval`, so they are read only into a folder prepared for T5X.
    for_t5x = prepare_only or (existing and "test" in existing.splits)
    splits = {"train": job.train, "dev": job.dev, "test": job.read_test() if for_t5x else Split()}
    digests = job.digests(splits["test"]) | {"tokenizer": tokenizer.digest}
    if existing and not overwrite and _is_up_to_date(existing, digests, out, prepare_only):
        console.note(f"{out} is up to date.")
        return

    console.note(_describe(job))
    inspect_texts(documents, job.train.queries, tokenizer, settings.tasks)
    trained_on(job.dev.queries, job.train.queries)
    table = job.docids.table(settings.clustering)
    params = None if prepare_only else start.starting_params(settings, table, tokenizer, job.seed)

    # These import TensorFlow, which takes seconds that a refusal above should not wait for.
    from dsi_t5x.building.fit import fit
    from dsi_t5x.pipeline.examples import write_examples

    with writer.new_build(out, digests | {"docid table": table.fingerprint}) as folder:
        folder.write_documents(documents)
        folder.write_docids(table)
        folder.write_tokenizer(tokenizer)
        folder.write_gin(recipes.as_gin(settings))
        write_examples(folder.examples, documents, pairs, table, tokenizer)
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
            splits=tuple(name for name, split in splits.items() if split.queries),
            training=None,
        )
        for name in manifest.splits:
            folder.write_split(name, splits[name])
        if params is not None:
            params, summary = fit(job, Prepared(str(out), manifest, folder), params)
            folder.write_weights(params, table.fingerprint)
            manifest = dataclasses.replace(manifest, training=summary)
        writer.commit(folder, manifest)
    console.note(f"{'Prepared' if prepare_only else 'Indexed'} {out}.")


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
    training = "no queries to train on (zero-shot)"
    if job.train.queries and job.settings.tasks.retrieval_rate:
        training = f"{console.counted(len(job.train.queries), 'query', 'queries')} to train on"
    watched = f"{len(job.dev.queries):,}" if job.dev.queries else "none"
    return (
        f"Read {console.counted(len(job.corpus.documents), 'document')}, {training} and "
        f"{watched} to watch. Recipe {job.recipe}, {job.docids.kind} docids."
    )
