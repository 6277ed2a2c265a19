"""The commands that make and change an index."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dsi_t5x
from dsi_t5x import console
from dsi_t5x.cli import options, printing

Qrels = Annotated[Path | None, Option(metavar="FILE", help="Judgements to train on.")]
DevQrels = Annotated[Path | None, Option(metavar="FILE", help="Judgements to watch progress with.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the index that is in --out.")]


def index(
    source: options.Source,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to keep the index in.")],
    queries: options.Queries = None,
    qrels: Qrels = None,
    dev_qrels: DevQrels = None,
    generated_queries: options.GeneratedQueries = None,
    teacher_scores: options.TeacherScores = None,
    column: options.Column = None,
    format: options.Format = None,
    encoding: options.Encoding = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    min_grade: options.MinGrade = 1,
    accept_mismatch: options.AcceptMismatch = False,
    recipe: options.Recipe = None,
    model: options.Model = None,
    docids: options.Docids = None,
    embeddings: options.Embeddings = None,
    minutes: options.Minutes = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    gin: options.Gin = None,
    prepare_only: Annotated[bool, Option("--prepare-only", help="Stop before training.")] = False,
    overwrite: Overwrite = False,
    dry_run: options.DryRun = False,
) -> None:
    """Build an index of a corpus."""
    reading: dict[str, Any] = options.reading("documents", column, format, encoding) | {
        "include": include,
        "exclude": exclude,
        "min_grade": min_grade,
        "accept_mismatch": accept_mismatch,
    }
    if dry_run:
        from dsi_t5x.corpus.reading import Reading
        from dsi_t5x.indexing.request import read_only

        print(read_only(source, queries, qrels, dev_qrels, Reading.of("documents", **reading)))
        return
    dsi_t5x.Index.build(
        source,
        out,
        queries=queries,
        qrels=qrels,
        dev_qrels=dev_qrels,
        generated_queries=generated_queries,
        teacher_scores=teacher_scores,
        recipe=recipe,
        model=model,
        docids=docids,
        embeddings=embeddings,
        minutes=minutes,
        steps=steps,
        seed=seed,
        gin=gin or (),
        prepare_only=prepare_only,
        overwrite=overwrite,
        **reading,
    )


def train(
    folder: options.IndexFolder,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write a new index, and leave this one as it is.")
    ] = None,
    queries: options.Queries = None,
    qrels: Qrels = None,
    dev_qrels: DevQrels = None,
    generated_queries: options.GeneratedQueries = None,
    teacher_scores: options.TeacherScores = None,
    column: options.Column = None,
    format: options.Format = None,
    encoding: options.Encoding = None,
    min_grade: options.MinGrade = 1,
    accept_mismatch: options.AcceptMismatch = False,
    minutes: options.Minutes = None,
    steps: options.Steps = None,
    seed: Annotated[int | None, Option(metavar="N", help="By default, the index's.")] = None,
    gin: options.Gin = None,
    overwrite: Overwrite = False,
    code: options.Code = None,
) -> None:
    """Train on from an index's weights, with new queries, a teacher or other settings."""
    dsi_t5x.Index.load(folder).train(
        out=out,
        queries=queries,
        qrels=qrels,
        dev_qrels=dev_qrels,
        generated_queries=generated_queries,
        teacher_scores=teacher_scores,
        min_grade=min_grade,
        accept_mismatch=accept_mismatch,
        minutes=minutes,
        steps=steps,
        seed=seed,
        gin=gin or (),
        overwrite=overwrite,
        **options.reading("queries", column, format, encoding),
    )


def add(
    folder: options.IndexFolder,
    source: options.Source,
    generated_queries: options.GeneratedQueries = None,
    column: options.Column = None,
    format: options.Format = None,
    encoding: options.Encoding = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    minutes: options.Minutes = None,
    steps: options.Steps = None,
    dry_run: options.DryRun = False,
    code: options.Code = None,
) -> None:
    """Add documents. One whose id is in use replaces the old one."""
    changes = dsi_t5x.Index.load(folder).add(
        source,
        generated_queries=generated_queries,
        include=include or (),
        exclude=exclude or (),
        minutes=minutes,
        steps=steps,
        dry_run=dry_run,
        **options.reading("documents", column, format, encoding),
    )
    printing.print_changes(changes._asdict(), dry_run)


def sync(
    folder: options.IndexFolder,
    source: Annotated[Path | None, Argument(help="By default, the one that was last used.")] = None,
    column: options.Column = None,
    format: options.Format = None,
    encoding: options.Encoding = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    minutes: options.Minutes = None,
    steps: options.Steps = None,
    dry_run: options.DryRun = False,
    force: Annotated[
        bool, Option("--force", help="Go on though no indexed document would stay.")
    ] = False,
    code: options.Code = None,
) -> None:
    """Add, replace and remove documents until the index matches its source."""
    changes = dsi_t5x.Index.load(folder).sync(
        source,
        include=include or (),
        exclude=exclude or (),
        minutes=minutes,
        steps=steps,
        dry_run=dry_run,
        force=force,
        **options.reading("documents", column, format, encoding),
    )
    printing.print_changes(changes._asdict(), dry_run)


def remove(
    folder: options.IndexFolder,
    ids: Annotated[
        list[str], Argument(metavar="ID...", help="Ids, or the paths of files or folders.")
    ],
    code: options.Code = None,
) -> None:
    """Remove documents, at once."""
    print(f"Removed {console.counted(len(dsi_t5x.Index.load(folder).remove(ids)), 'document')}.")
    console.note("The weights may still hold traces of the text. To be rid of them, index again.")
