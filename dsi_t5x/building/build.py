"""A job's steps in order: docids, the folder's files, training, and the manifest."""

from pathlib import Path

import jax

from dsi_t5x import console, recipes
from dsi_t5x.building.inspection import inspect_texts
from dsi_t5x.building.job import LENGTH, Job
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.errors import DsiError
from dsi_t5x.evaluation.report import trained_on
from dsi_t5x.model.t5 import T5, Params
from dsi_t5x.model.t5_weights import pretrained_params, random_params
from dsi_t5x.model.tokenizer import EOS, Tokenizer
from dsi_t5x.store import writer
from dsi_t5x.store.manifest import Manifest


def build(job: Job, out: Path, *, prepare_only: bool, overwrite: bool) -> None:
    """Makes `out` hold the job's index, or with `prepare_only` all that training needs."""
    digests = job.digests()
    existing = writer.existing_index(out)
    if existing and not overwrite and _is_up_to_date(existing, digests, out, prepare_only):
        console.note(f"{out} is up to date.")
        return

    settings, documents, pairs = job.settings, job.corpus.documents, job.pairs
    tokenizer = _load_tokenizer(job)
    console.note(_describe(job))
    inspect_texts(documents, job.train.queries, tokenizer, settings.tasks)
    trained_on(job.dev.queries, [query for query, _ in pairs])
    table = job.docids.table(settings.clustering)
    network = T5(settings.network, len(table.vocabulary), settings.tasks.writes_text)
    params = None if prepare_only else _initial_params(job, network, table, tokenizer)

    # These import TensorFlow, which takes seconds that a refusal above should not wait for.
    from dsi_t5x.building.fit import fit
    from dsi_t5x.pipeline.examples import write_examples

    with writer.new_build(out, digests | {"docid table": table.fingerprint}) as folder:
        folder.write_documents(documents)
        folder.write_training_pairs(pairs)
        folder.write_docids(table)
        folder.write_tokenizer(tokenizer)
        folder.write_gin(recipes.as_gin(settings))
        write_examples(folder.examples, documents, pairs, table, tokenizer)
        summary = None
        if params is not None:
            params, summary = fit(job, network, params, table, tokenizer, folder)
            folder.write_weights(params, table.fingerprint)
        manifest = Manifest(
            build=folder.path.name,
            recipe=job.recipe,
            docids=job.docids.kind,
            seed=job.seed,
            settings=settings,
            inputs=digests,
            docid_fingerprint=table.fingerprint,
            training=summary,
        )
        writer.commit(folder, manifest)
    console.note(f"{'Prepared' if prepare_only else 'Indexed'} {out}.")


def _is_up_to_date(
    existing: Manifest, digests: dict[str, str], out: Path, prepare_only: bool
) -> bool:
    """Whether nothing is left to do. Refuses a folder that was made from something else."""
    changed = [name for name, digest in digests.items() if existing.inputs.get(name) != digest]
    if LENGTH in changed and (prepare_only or not existing.training):
        changed.remove(LENGTH)
    if changed:
        raise DsiError(
            f"{out} already holds an index, which differs in: {', '.join(changed)}; "
            "choose another folder, or replace it with --overwrite"
        )
    return prepare_only or existing.training is not None


def _describe(job: Job) -> str:
    training = console.counted(len({query for query, _ in job.pairs}), "query", "queries")
    return (
        f"Read {console.counted(len(job.corpus.documents), 'document')}, "
        f"{training + ' to train on' if job.pairs else 'no queries to train on (zero-shot)'} "
        f"and {len(job.dev.queries) or 'none'} to watch. "
        f"Recipe {job.recipe}, {job.docids.kind} docids."
    )


def _load_tokenizer(job: Job) -> Tokenizer:
    pretrained, vocab_size = job.settings.pretrained, job.settings.network.vocab_size
    tokenizer = Tokenizer.from_pretrained(pretrained.tokenizer or str(pretrained.weights))
    if tokenizer.size > vocab_size:
        raise DsiError(
            f"the tokenizer has {tokenizer.size:,} tokens and the network {vocab_size:,}; "
            "choose the model's own tokenizer, or raise T5Config.vocab_size"
        )
    return tokenizer


def _initial_params(job: Job, network: T5, table: DocidTable, tokenizer: Tokenizer) -> Params:
    weights = job.settings.pretrained.weights
    if not weights:
        return random_params(network, jax.random.key(job.seed))
    # END is spelt by no text, and starts as T5's own end of sequence.
    spellings = [ids or [EOS] for ids in tokenizer.encode(table.vocabulary)]
    return pretrained_params(network, weights, spellings, job.seed)
