"""`dsi index`, step by step: inputs, settings, tokens, docids, weights, training and the commit."""

import dataclasses
import functools
from pathlib import Path

import jax

from dsi_t5x import console, pretrained
from dsi_t5x.app.arguments import BuildArguments
from dsi_t5x.app.corpus.reader import Source
from dsi_t5x.app.indexing import digests, inputs, inspection, training_run
from dsi_t5x.app.indexing.contents import Contents
from dsi_t5x.app.indexing.docid_choice import DocidChoice, in_own_tokens
from dsi_t5x.app.store import writer
from dsi_t5x.app.store.embeddings import HERE, EmbeddingShards, Work
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.errors import DsiError
from dsi_t5x.models.base import Model
from dsi_t5x.models.choice import create_model
from dsi_t5x.models.growth import NewCorpus
from dsi_t5x.models.passages import Embeddings, TokenizedCorpus
from dsi_t5x.nn.embedder import Embedder, embed_with
from dsi_t5x.store.manifest import UNTRAINED

_INSPECTED = 10_000
"""A data folder needs no tokens, so only this many documents are tokenised to look for faults."""


def build(source: Source, out: Path, given: BuildArguments, work: Work = HERE) -> None:
    """Makes `out` hold an index, or with `prepare_only` a data folder."""
    length = TrainingLength(given.get("steps"), given.get("minutes"))
    prepare_only, overwrite = bool(given.get("prepare_only")), bool(given.get("overwrite"))
    existing = writer.existing_index(out, overwrite)

    with_test = prepare_only or bool(existing and "test" in existing.splits)
    recipe, read = inputs.read_recipe(given, existing)
    contents, corpus = inputs.read_inputs(source, given, read, with_test)
    contents, choice = inputs.with_settings(contents, corpus, given, recipe, read)
    model = create_model(contents.settings, pretrained.pretrained_tokenizer(contents.settings))
    inspection.require_trainable(model, contents.data)
    if choice.given and model.settings.docids.as_text:
        own = in_own_tokens(choice.given, model.tokenizer)
        choice = dataclasses.replace(choice, given=own)
        console.note(
            f"The model writes docids such as {own.docid(0)!r}, and reads each query "
            f"after the prompt {model.settings.tasks.query_prompt!r} (Tasks.query_prompt)."
        )

    made_from = digests.digests(contents, choice.identity, length) | digests.file_digests(model)
    kept = None if overwrite else existing
    if kept and digests.is_done(kept, contents, made_from, out, prepare_only):
        writer.tidy(out)
        console.note(f"{out} is up to date.")
        return
    console.note(f"{inputs.describe(contents)} Recipe {contents.recipe}, {contents.docids} docids.")

    documents = TokenizedCorpus.of(contents.documents, model.tokenizer)
    inspection.inspect_documents(documents, model, _INSPECTED if prepare_only else None)
    passages = documents.repeated_for(choice.given) if choice.given else model.passages(documents)

    with writer.new_build(out, made_from) as folder:
        contents = training_run.with_queries(contents, contents.documents, model, folder)
        work = work._replace(folder=work.folder or str(folder.embedding))
        table, params = model.begin(new := _new_corpus(contents, choice, model, passages, work))
        if not (params or prepare_only):
            params = pretrained.initial_weights(model, table, lambda: passages, new.embed, new.seed)
        stored = contents.write(folder, table, model.tokenizer, made_from)

        params, summary = jax.device_put(params), None if prepare_only else UNTRAINED
        if not prepare_only and training_run.is_worthwhile(model, contents, length):
            params, summary = training_run.train(stored, model, passages, params, length)
        if summary and summary.failure and existing and existing.training:
            raise DsiError(f"{summary.failure}. The index in {out} is as it was")

        if params:
            folder.write_weights(params, table.fingerprint)
        writer.commit(folder, dataclasses.replace(stored.manifest, training=summary))
    if summary and summary.failure:
        raise DsiError(
            f"{summary.failure}, and give --overwrite. Meanwhile {out} holds the last sound "
            f"weights, of step {summary.steps:,}"
        )
    console.note(f"{'Prepared' if prepare_only else 'Indexed'} {out}.")


def _new_corpus(
    contents: Contents,
    choice: DocidChoice,
    model: Model,
    passages: TokenizedCorpus,
    work: Work,
) -> NewCorpus:
    settings, count = model.settings, len(passages.documents)

    @functools.cache
    def embed(embedder: Embedder | None = None) -> Embeddings:
        if embedder and work.for_each:
            raise DsiError(
                f"Beam's workers lack the encoder of the recipe {contents.recipe}; "
                "leave out --pipeline-option"
            )
        if embedder:
            name = str(settings.pretrained.weights)
            shards = EmbeddingShards(work, name, embedder.embed_tokens, whole=True)
            return shards.embed(lambda: (ids.tolist() for ids in passages.tokens), count)
        name = settings.clustering.encoder
        shards = EmbeddingShards(work, name, functools.partial(embed_with, name))
        return shards.embed(lambda: (document.content for document in passages.documents), count)

    return NewCorpus(
        passages=passages,
        pairs=lambda: contents.pairs,
        pretrained=functools.partial(pretrained.pretrained_tensors, model),
        embed=embed,
        chosen_table=lambda: choice.table(settings, lambda: passages.documents, embed, work),
        seed=contents.seed,
    )
