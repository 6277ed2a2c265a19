"""Converts an index's weights to and from other forms: python -m tools.convert_checkpoint --help"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dsi_t5x import console
from dsi_t5x.app.cli import options
from dsi_t5x.command_line import Code, new_app, run
from dsi_t5x.errors import DsiError
from tools.common.new_folder import new_folder

app = new_app("Convert weights between index folders, T5X and Transformers, which are not needed.")


@app.command()
def to_t5x(
    folder: Annotated[str, Argument(help="An index folder, or a prepared one.")],
    out: Annotated[str, Option(metavar="DIR", help="A new folder for checkpoint_0.")],
    model: options.Model = None,
    gin: options.Gin = None,
    seed: options.Seed = 0,
    code: Code = None,
) -> None:
    """Write an index's weights, or for a prepared folder a pretrained model's with docid rows."""
    from dsi_t5x import recipes
    from dsi_t5x.app.store.stored_index import StoredIndex
    from dsi_t5x.bindings import require_applied
    from dsi_t5x.mixture.run_settings import run_settings
    from dsi_t5x.models.choice import applied
    from dsi_t5x.sections import Scope
    from tools.common.t5x_checkpoints import to_checkpoint

    stored = StoredIndex.open(folder, whole=True)
    settings = None
    if stored.manifest.training is None:
        read = recipes.read(stored.manifest.recipe, model, gin or ())
        settings = run_settings(read.bindings, stored)
        scopes = applied(settings, stored.manifest.docids)
        recorded = {name: own for name, own in scopes.items() if own & (Scope.DATA | Scope.PER_RUN)}
        require_applied(
            read.given, recorded, Scope.DATA | Scope.RUN, "a checkpoint's first weights"
        )
    elif model or gin:
        raise DsiError(f"{folder} has weights and settings of its own; leave out --model and --gin")
    print(to_checkpoint(stored, out, settings, seed))


@app.command()
def to_index(
    checkpoint: Annotated[
        str, Argument(help="A checkpoint, or a model folder for its best on dev.")
    ],
    data_dir: Annotated[str, Option(metavar="DIR", help="The folder that it was trained on.")],
    out: Annotated[str, Option(metavar="DIR", help="The index folder to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the index in DIR.")] = False,
    code: Code = None,
) -> None:
    """Make an index folder that dsi search opens."""
    from dsi_t5x.app.store.stored_index import StoredIndex
    from tools.common import t5x_checkpoints as convert

    used = convert.to_index(
        checkpoint, StoredIndex.open(data_dir, whole=True), out, overwrite=overwrite
    )
    console.note(f"Made {out} from {used}.")


@app.command()
def to_transformers(
    folder: Annotated[str, Argument(help="An index of a T5 with a trie.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
) -> None:
    """Write a model for Transformers, with its tokenizer and its table of docids."""
    from dsi_t5x.app.store.stored_index import StoredIndex
    from tools.common.to_transformers import write_model

    with new_folder(out) as staged:
        write_model(stored := StoredIndex.open(folder, whole=True), staged)
    tasks = stored.manifest.settings.tasks
    console.note(
        f"Wrote {out}. Put the prompt {tasks.query_prompt!r} before each query, of which the index "
        f"reads {tasks.query_length} tokens."
    )


if __name__ == "__main__":
    run(app)
