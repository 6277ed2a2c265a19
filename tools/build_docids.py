"""Builds a docid table offline: python -m tools.build_docids SOURCE --out docids.tsv"""

import functools
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from dsi_t5x import console
from dsi_t5x.app.cli import options
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from tools.common import beam_jobs
from tools.common.bindings import require_among

app = new_app()


@app.command()
@options.reads("documents")
def build_docids(
    source: options.Source,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the table.")],
    docids: options.Docids = None,
    embeddings: options.Embeddings = None,
    seed: options.Seed = 0,
    gin: options.Gin = None,
    work_dir: beam_jobs.WorkDir = None,
    pipeline_option: beam_jobs.PipelineOptions = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE.")] = False,
    **reading: Any,
) -> None:
    """Write the docid table for a T5, or check a table of your own.

    With any --pipeline-option, a Beam job embeds the documents. The default --work-dir is
    FILE.embeddings.
    """
    from dsi_t5x import recipes
    from dsi_t5x.app.corpus.docid_files import write_docid_table
    from dsi_t5x.app.corpus.options import ReadOptions
    from dsi_t5x.app.corpus.sources import spool_corpus
    from dsi_t5x.app.indexing.docid_choice import DocidChoice
    from dsi_t5x.app.store.embeddings import EmbeddingShards
    from dsi_t5x.bindings import require_applied
    from dsi_t5x.models.choice import applied
    from dsi_t5x.nn.embedder import embed_with
    from dsi_t5x.sections import Scope
    from dsi_t5x.settings import Settings

    if out.exists() and not overwrite:
        raise DsiError(f"{out} exists; choose another name, or replace it with --overwrite")
    require_among(gin or (), ["Docids", "Clustering", "Codes"], "a docid table")
    read = recipes.read(recipes.PAPER, None, gin or ())
    settings = Settings.of(read.bindings)
    corpus = spool_corpus(source, ReadOptions.of("documents", **reading))
    choice = DocidChoice.read(corpus.places, docids or settings.docids.default, embeddings, seed)
    replaced = ["Clustering.encoder"] * bool(embeddings) + ["Docids.default"] * bool(docids)
    scopes = {n: own for n, own in applied(settings, choice.kind).items() if n not in replaced}
    require_applied(read.given, scopes, Scope.DATA, f"these {choice.kind} docids")
    out.parent.mkdir(parents=True, exist_ok=True)

    work = beam_jobs.shared_work(work_dir or f"{out}.embeddings", pipeline_option)
    encoder = settings.clustering.encoder
    shards = EmbeddingShards(work, encoder, functools.partial(embed_with, encoder))
    texts = lambda: (document.content for document in corpus.documents)
    embed = functools.partial(shards.embed, texts, len(corpus.documents))
    table = choice.table(settings, lambda: corpus.documents, embed, work)
    write_docid_table(table, out)
    console.note(f"Wrote {console.counted(len(table.ids), 'docid')} to {out}.")


if __name__ == "__main__":
    run(app)
