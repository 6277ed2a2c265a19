"""The commands that make and change an index."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

import dsi_t5x
from dsi_t5x import console
from dsi_t5x.app.cli import options, printing
from dsi_t5x.command_line import Code

_BUILDING = {
    "recipe": options.Recipe,
    "model": options.Model,
    "docids": options.Docids,
    "embeddings": options.Embeddings,
    "items": options.option(Path, "FILE", "For the recipe tiger: the items' texts, as a corpus."),
    "prepare_only": options.flag("--prepare-only", "Stop before training, for T5X to go on."),
}
_ADDING = {
    **options.JUDGED,
    "docids": options.option(str, "FILE", "A table of the new documents' docids."),
    **{name: options.TRAINING[name] for name in ("generated_queries", "gin", "overwrite")},
}
_Out = Annotated[
    Path | None, Option(metavar="DIR", help="Write a new index, and leave this one as it is.")
]
_SYNCING = {
    "force": options.flag(
        "--force", "Go on though the source, or a folder in it, looks unmounted."
    ),
    "reset": options.flag("--reset", "Forget earlier options, and what add and remove did."),
}


@options.reads("documents", _BUILDING, options.TRAINING, options.FOLDERS)
def index(
    source: options.Source,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to keep the index in.")],
    dry_run: options.DryRun = False,
    **given: Any,
) -> None:
    """Build an index of a corpus, or of the documents in another index."""
    if dry_run:
        from dsi_t5x.app.indexing.docid_choice import DocidChoice
        from dsi_t5x.app.indexing.inputs import describe, read_inputs, read_recipe
        from dsi_t5x.settings import Settings

        _, read = read_recipe(cast(Any, given), None)
        contents, corpus = read_inputs(source, cast(Any, given), read)
        settings = Settings.of(read.bindings)
        docids = given.get("docids") or settings.docids.default
        DocidChoice.read(corpus.places, docids, given.get("embeddings"), 0, settings)
        print(f"{describe(contents)} Nothing was written.")
    else:
        dsi_t5x.Index.build(source, out, **given)


@options.reads("queries", options.TRAINING, options.CODE)
def train(
    folder: options.IndexFolder,
    out: _Out = None,
    recipe: Annotated[str | None, Option(metavar="NAME", help="A second stage: ddro.")] = None,
    **given: Any,
) -> None:
    """Train on from an index's weights, with new queries, a teacher or other settings."""
    dsi_t5x.Index.load(folder).train(out=out, recipe=recipe, **given)


@options.reads("documents", _ADDING, options.FOLDERS, options.LENGTH, options.CODE)
def add(
    folder: options.IndexFolder,
    source: options.Source,
    out: _Out = None,
    dry_run: options.DryRun = False,
    **given: Any,
) -> None:
    """Add documents. One whose id is in use replaces the old one."""
    changes = dsi_t5x.Index.load(folder).add(source, out=out, dry_run=dry_run, **given)
    printing.print_changes(changes._asdict(), dry_run)


@options.reads("documents", _SYNCING, options.FOLDERS, options.LENGTH, options.CODE)
def sync(
    folder: options.IndexFolder,
    source: Annotated[Path | None, Argument(help="By default, the one that was last used.")] = None,
    dry_run: options.DryRun = False,
    **given: Any,
) -> None:
    """Add, replace and remove documents until the index matches its source."""
    changes = dsi_t5x.Index.load(folder).sync(source, dry_run=dry_run, **given)
    printing.print_changes(changes._asdict(), dry_run)


def remove(
    folder: options.IndexFolder,
    ids: Annotated[
        list[str], Argument(metavar="ID...", help="Ids, or the paths of files or folders.")
    ],
    code: Code = None,
) -> None:
    """Remove documents, at once."""
    print(f"Removed {console.counted(len(dsi_t5x.Index.load(folder).remove(ids)), 'document')}.")
    console.note("The weights may still hold traces of the text. To be rid of them, index again.")
