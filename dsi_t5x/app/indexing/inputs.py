"""Reads and checks all that a build is given, before any slow work."""

import dataclasses
import os
from pathlib import Path

from dsi_t5x import console, own_code, recipes
from dsi_t5x.app.arguments import BuildArguments
from dsi_t5x.app.corpus.histories import read_histories
from dsi_t5x.app.corpus.options import ReadOptions, strings
from dsi_t5x.app.corpus.reader import Source, is_path
from dsi_t5x.app.corpus.sources import Corpus, read_corpus, spool_corpus
from dsi_t5x.app.corpus.splits import read_split
from dsi_t5x.app.indexing import training_run
from dsi_t5x.app.indexing.contents import Contents
from dsi_t5x.app.indexing.docid_choice import DocidChoice
from dsi_t5x.app.indexing.locating import source_path
from dsi_t5x.app.models import refuse_retired
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.bindings import require_applied
from dsi_t5x.docids.schemes import SCHEMES
from dsi_t5x.errors import DsiError
from dsi_t5x.methods.tiger import reads_histories
from dsi_t5x.models.choice import applied, model_class
from dsi_t5x.pretrained import complete, with_teacher
from dsi_t5x.recipes import GinValues
from dsi_t5x.sections import ON_ONE_MACHINE, Scope, scopes_of
from dsi_t5x.settings import Generation, Settings
from dsi_t5x.store.manifest import MANIFEST, Manifest, is_manifest

_DEFAULT, _ENCODER = "pag", "minilm"
_OF_ANOTHERS_MODEL = "Docids.as_text = True", "Tasks.query_prompt = ''"
"""For a T5 that comes trained, with its table of docids."""
_FOR_TEXT, _FOR_HISTORIES = "Tasks.query_length = 128", "Pretrained.tokenizer = None"
"""One that reads histories keeps its recipe's length, and has its docids in its own tokenizer."""


def choose_recipe(given: BuildArguments, existing: str | None) -> str:
    """The recipe of a build that names none. `existing` is that of the index in its folder."""
    model = given.get("model")
    only_for_t5 = {
        f"{given.get('docids')} docids": given.get("docids"),
        "--embeddings": given.get("embeddings") is not None,
        f"the model {model}": model in recipes.names("models") and model != _ENCODER,
    }
    if cause := next((name for name, is_given in only_for_t5.items() if is_given), None):
        recipe = recipes.PAPER if existing in (None, _DEFAULT) else existing
        console.note(f"With {cause} and no --recipe, the recipe is {recipe}.")
        return str(recipe)
    return existing or (recipes.PAPER if given.get("prepare_only") else _DEFAULT)


def read_recipe(given: BuildArguments, existing: Manifest | None) -> tuple[str, GinValues]:
    own = existing.recipe if existing and existing.recipe in recipes.names("recipes") else None
    recipe, model = given.get("recipe") or choose_recipe(given, own), given.get("model")
    read = recipes.read(recipe, model, bindings := strings("gin", given.get("gin")))
    is_own_model = own_code.is_reference(read.bindings["architecture"].get("name"))
    if is_own_model and not (given.get("recipe") or own or recipe == recipes.PAPER):
        return read_recipe({**given, "recipe": recipes.PAPER}, existing)
    is_theirs = read.bindings["pretrained"].get("weights") and model not in recipes.names("models")
    if is_theirs and given.get("steps") == 0 and Path(given.get("docids") or "").is_file():
        queries = _FOR_HISTORIES if reads_histories(Settings.of(read.bindings)) else _FOR_TEXT
        theirs = recipes.read(recipe, model, (*_OF_ANOTHERS_MODEL, queries, *bindings))
        return recipe, theirs._replace(given=read.given)
    return recipe, read


def read_inputs(
    source: Source, given: BuildArguments, read: GinValues, with_test: bool = False
) -> tuple[Contents, Corpus]:
    """The documents and the queries. `source` may be another index."""
    are_histories, items = reads_histories(Settings.of(read.bindings)), given.get("items")
    reading = ReadOptions.of("histories" if are_histories else "documents", **given)
    if items is not None and not are_histories:
        raise DsiError("--items goes with a file of histories; give --recipe tiger too")
    if is_path(source) and is_manifest(Path(source, MANIFEST)):
        if reading.include or reading.exclude:
            raise DsiError("include and exclude choose among a folder's files, and not an index's")
        contents = Contents.of(StoredIndex.open(os.fspath(source)))
        if reads_histories(contents.settings) != are_histories:
            raise DsiError(
                f"{source} has the queries of the recipe {contents.recipe}, and only tiger's are "
                "histories; give another --recipe"
            )
        corpus = Corpus(places=dict.fromkeys(contents.by_id, os.fspath(source)))
    else:
        if are_histories:
            corpus = read_histories(source, reading, items, given.get("embeddings") is not None)
        else:
            corpus = (spool_corpus if given.get("prepare_only") else read_corpus)(source, reading)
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
    if data.train.queries and contents.settings.tasks.trains_on("retrieval"):
        training = f"{console.counted(len(data.train.queries), 'query', 'queries')} to train on"
    watched = f"{len(data.dev.queries):,}" if data.dev.queries else "none"
    documents = console.counted(len(contents.documents), "document")
    return f"Read {documents}, {training} and {watched} to watch."


def with_settings(
    contents: Contents, corpus: Corpus, given: BuildArguments, recipe: str, read: GinValues
) -> tuple[Contents, DocidChoice]:
    """Refuses any binding that this build would not apply."""
    bindings = with_teacher(read.bindings) if contents.data.teacher_scores else read.bindings
    settings = complete(bindings)

    refuse_retired(settings)
    seed, embeddings = given.get("seed") or 0, given.get("embeddings")
    docids = given.get("docids") or settings.docids.default
    choice = DocidChoice.read(corpus.places, docids, embeddings, seed, settings)
    if reads_histories(settings) and not any(d.content for d in contents.documents):
        _require_no_text(choice, settings)
    own_docids = model_class(settings).docid_kind
    if own_docids and (given.get("docids") or choice.identity != "semantic"):
        raise DsiError(f"{recipe} makes its own docids; leave out --docids and --embeddings")
    if settings.docids.as_text and not (choice.given and settings.pretrained.weights):
        raise DsiError("Docids.as_text is for a pretrained T5 and a table; give --docids FILE")
    scopes = applied(settings, kind := own_docids or choice.kind)
    replaced = ["Clustering.encoder"] * (embeddings is not None)
    replaced += ["Docids.default"] * bool(given.get("docids"))
    replaced += scopes_of(Generation) if contents.data.generated else ()
    here = Scope.DATA if given.get("prepare_only") else Scope.DATA | ON_ONE_MACHINE
    scopes = {name: scope for name, scope in scopes.items() if name not in replaced}
    require_applied(read.given, scopes, here, f"the recipe {recipe} and {kind} docids")
    training_run.require_mixture(settings, read.given)
    chosen = dataclasses.replace(contents, recipe=recipe, docids=kind, settings=settings, seed=seed)
    return chosen, choice


def _require_no_text(choice: DocidChoice, settings: Settings) -> None:
    if choice.kind in SCHEMES.keys() - {"naive", "atomic"} and choice.embeddings is None:
        raise DsiError(
            f"{choice.kind} docids are made from the items' text; give --items FILE (with --column "
            "text=NAME if need be), --embeddings, or a table of docids as --docids"
        )
    if settings.tasks.trains_on("indexing") or settings.tasks.trains_on("chunks"):
        raise DsiError("the indexing task reads the items' text; give --items FILE")
