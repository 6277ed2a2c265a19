"""Reads and checks all that a build is given, before any slow work."""

import dataclasses
import os
from pathlib import Path

from dsi_t5x import console, recipes
from dsi_t5x.app.arguments import BuildArguments
from dsi_t5x.app.corpus.histories import read_histories
from dsi_t5x.app.corpus.options import ReadOptions, strings
from dsi_t5x.app.corpus.reader import Source, is_path
from dsi_t5x.app.corpus.sources import Corpus, read_corpus
from dsi_t5x.app.corpus.splits import read_split
from dsi_t5x.app.indexing.contents import Contents
from dsi_t5x.app.indexing.docid_choice import DocidChoice
from dsi_t5x.app.indexing.locating import source_path
from dsi_t5x.docids.schemes import SCHEMES
from dsi_t5x.errors import DsiError
from dsi_t5x.models.choice import model_class, unused_settings
from dsi_t5x.pretrained import complete
from dsi_t5x.recipes import GinValues
from dsi_t5x.settings import FOR_THE_RUN, Settings
from dsi_t5x.store.manifest import MANIFEST, Manifest, is_manifest
from dsi_t5x.store.stored_index import StoredIndex

_OF_ANOTHERS_MODEL = "Docids.as_text = True", "Tasks.query_prompt = ''"
"""For a T5 that comes trained, with its table of docids."""
_FOR_TEXT, _FOR_HISTORIES = "Tasks.query_length = 128", "Pretrained.tokenizer = None"
"""One that reads histories keeps its recipe's length, and has its docids in its own tokenizer."""


def read_recipe(given: BuildArguments, existing: Manifest | None) -> tuple[str, GinValues]:
    own = existing.recipe if existing and existing.recipe in recipes.names("recipes") else None
    recipe = given.get("recipe") or recipes.choose(given, own)
    read = recipes.read(recipe, given.get("model"), strings("gin", given.get("gin")))
    if read.names_own_model and not (given.get("recipe") or own or recipe == recipes.PAPER):
        return read_recipe({**given, "recipe": recipes.PAPER}, existing)
    is_theirs = read.bindings["pretrained"].get("weights") and given.get(
        "model"
    ) not in recipes.names("models")
    if is_theirs and given.get("steps") == 0 and Path(given.get("docids") or "").is_file():
        queries = _FOR_HISTORIES if Settings.of(read.bindings).tasks.reads_histories else _FOR_TEXT
        bindings = (*_OF_ANOTHERS_MODEL, queries, *strings("gin", given.get("gin")))
        return recipe, recipes.read(recipe, given.get("model"), bindings)._replace(
            overrides=read.overrides
        )
    return recipe, read


def read_inputs(
    source: Source, given: BuildArguments, read: GinValues, with_test: bool = False
) -> tuple[Contents, Corpus]:
    """The documents and the queries. `source` may be another index."""
    are_histories, items = Settings.of(read.bindings).tasks.reads_histories, given.get("items")
    reading = ReadOptions.among("histories" if are_histories else "documents", given)
    if items is not None and not are_histories:
        raise DsiError("--items goes with a file of histories; give --recipe tiger too")
    if is_path(source) and is_manifest(Path(source, MANIFEST)):
        if reading.include or reading.exclude:
            raise DsiError("include and exclude choose among a folder's files, and not an index's")
        contents = Contents.of(StoredIndex.open(os.fspath(source)))
        if contents.settings.tasks.reads_histories != are_histories:
            raise DsiError(
                f"{source} has the queries of the recipe {contents.recipe}, and only tiger's are "
                "histories; give another --recipe"
            )
        corpus = Corpus(places=dict.fromkeys(contents.by_id, os.fspath(source)))
    else:
        corpus = (
            read_histories(source, reading, items)
            if are_histories
            else read_corpus(source, reading)
        )
        contents = Contents(corpus.documents, corpus.text_root, source_path(source), reading)
    data = dataclasses.replace(contents.data, teacher_scores={})
    data = data.with_files(given, corpus.places, reading, corpus.splits)
    if with_test and (test := corpus.splits.get("test")):
        try:
            data = dataclasses.replace(data, test=read_split(*test, corpus.places, reading))
        except DsiError as error:  # No build depends on it.
            console.note(f"The test split is left out: {error}")
    return dataclasses.replace(contents, data=data), corpus


def describe(contents: Contents) -> str:
    training, data = "no judged queries to train on (zero-shot)", contents.data
    if data.train.queries and contents.settings.tasks.retrieval_rate:
        training = f"{console.counted(len(data.train.queries), 'query', 'queries')} to train on"
    watched = f"{len(data.dev.queries):,}" if data.dev.queries else "none"
    documents = console.counted(len(contents.documents), "document")
    return f"Read {documents}, {training} and {watched} to watch."


def with_settings(
    contents: Contents, corpus: Corpus, given: BuildArguments, recipe: str, read: GinValues
) -> tuple[Contents, DocidChoice]:
    """Refuses any binding that this build would not apply."""
    settings = complete(read.for_teacher(bool(contents.data.teacher_scores)))

    seed, embeddings = given.get("seed") or 0, given.get("embeddings")
    docids = given.get("docids") or settings.docids.default
    choice = DocidChoice.read(corpus.places, docids, embeddings, seed, settings)
    if settings.tasks.reads_histories and not any(d.content for d in contents.documents):
        _require_no_text(choice.kind, settings)
    own_docids = model_class(settings).own_docids
    if own_docids and (given.get("docids") or choice.identity != "semantic"):
        raise DsiError(f"{recipe} makes its own docids; leave out --docids and --embeddings")
    unused = unused_settings(settings, kind := own_docids or choice.kind)
    unused += ("Clustering.encoder",) * (embeddings is not None)
    if settings.docids.as_text and not (choice.given and settings.pretrained.weights):
        raise DsiError("Docids.as_text is for a pretrained T5 and a table; give --docids FILE")
    unused += ("Docids.default",) * bool(given.get("docids"))
    unused += ("Generation.",) * bool(contents.data.generated)
    remedy = "leave it out, or choose another --recipe or --docids"
    read.refuse(unused, f"does nothing with the recipe {recipe} and {kind} docids; {remedy}")
    if given.get("prepare_only"):
        later = tuple(name for name in FOR_THE_RUN if not (own_docids and name == "Tasks."))
        read.refuse(later, "does nothing to a prepared folder; give it to the command that trains")
    chosen = dataclasses.replace(contents, recipe=recipe, docids=kind, settings=settings, seed=seed)
    return chosen, choice


def _require_no_text(docids: str, settings: Settings) -> None:
    if docids in SCHEMES.keys() - {"naive", "atomic"}:
        raise DsiError(
            f"{docids} docids are made from the items' text; give --items FILE, or a table of "
            "docids as --docids"
        )
    if settings.tasks.indexing_rate or settings.tasks.chunk_rate:
        raise DsiError("the indexing task reads the items' text; give --items FILE")
