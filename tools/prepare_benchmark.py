"""Turns a benchmark into a data folder: python -m tools.prepare_benchmark NAME --tfds-dir ..."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dsi_t5x import console
from dsi_t5x.app.cli import options, printing
from dsi_t5x.command_line import new_app, run
from dsi_t5x.errors import DsiError
from tools.common import beam_jobs

if TYPE_CHECKING:  # Importing a benchmark imports TensorFlow, which --help should not wait for.
    from tasks.benchmark import Benchmark

app = new_app()


@app.command()
def prepare_benchmark(
    name: Annotated[
        str,
        Argument(
            help="nq10k_paper, nq100k_paper, nq10k, nq100k, nq320k, nq320k_titles or beir_NAME. "
            "With --folder, any name."
        ),
    ],
    out: Annotated[str, Option(metavar="DIR", help="The data folder to write.")],
    tfds_dir: Annotated[
        str | None, Option(metavar="DIR", help="TFDS's data folder. A BEIR set is fetched into it.")
    ] = None,
    folder: Annotated[
        str | None,
        Option(metavar="DIR", help="In place of TFDS: a BEIR folder, or NQ's own files."),
    ] = None,
    recipe: Annotated[str, Option(metavar="NAME", help="The method.")] = "paper",
    model: options.Model = None,
    generated_queries: options.GeneratedQueries = None,
    teacher_scores: options.TeacherScores = None,
    docids: options.Docids = None,
    embeddings: options.Embeddings = None,
    seed: options.Seed = 0,
    gin: options.Gin = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a local DIR.")] = False,
    accept_counts: options.AcceptCounts = False,
    work_dir: beam_jobs.WorkDir = None,
    pipeline_option: beam_jobs.PipelineOptions = None,
) -> None:
    """Prepare a benchmark, docids included, and print its counts beside the published ones.

    With any --pipeline-option, a Beam job embeds the documents. The same command resumes.
    """
    from dsi_t5x import recipes
    from dsi_t5x.app.arguments import BuildArguments
    from dsi_t5x.app.indexing.build import build
    from dsi_t5x.app.store.stored_index import StoredIndex
    from dsi_t5x.store import remote
    from dsi_t5x.store.build_files import BENCHMARK
    from tools.common import benchmark_inputs as inputs

    benchmarks = inputs.benchmarks()
    if name not in benchmarks and folder is None:
        raise DsiError(f"there is no benchmark {name!r}; choose from {', '.join(benchmarks)}")
    if (tfds_dir is None) == (folder is None):
        raise DsiError("give either --tfds-dir or --folder")
    recipes.read(recipe, model, gin or ())  # A misspelt binding is met before hours of reading.
    if embeddings and inputs.is_cut_from_nq(name, tfds_dir, folder):
        raise DsiError(
            f"{name}'s documents are made here, so no file has their order; prepare it without "
            "--embeddings, embed the rows of DIR/build-1/corpus.jsonl, and run: "
            "dsi index DIR --recipe paper --prepare-only --embeddings FILE --out NEW"
        )

    work = beam_jobs.shared_work(work_dir or "", pipeline_option)
    benchmark, file = benchmarks.get(name), remote.local_file(embeddings) if embeddings else None
    with remote.writing(out) as root, tempfile.TemporaryDirectory(prefix="dsi-") as scratch:
        contents = inputs.read_benchmark(name, tfds_dir, folder, seed, accept_counts)
        vectors = inputs.embeddings_for(contents, file) if contents and file else file
        if contents:
            contents.write_beir(Path(scratch))
        del contents  # The build reads the corpus again, and it can take gigabytes.
        given = BuildArguments(
            recipe=recipe,
            model=model,
            generated_queries=inputs.local_input(generated_queries),
            teacher_scores=inputs.local_input(teacher_scores),
            docids=remote.local_file(docids) if docids and remote.is_remote(docids) else docids,
            embeddings=vectors,
            seed=seed,
            gin=gin or (),
            prepare_only=True,
            overwrite=overwrite,
        )
        build(scratch if benchmark else remote.local_copy(str(folder)), root, given, work)
        stored = StoredIndex.open(str(root))
        counts = {"documents": stored.manifest.documents} | {
            split: len(stored.split(split).queries) for split in ("train", "dev", "test")
        }
        marker = {"name": name, "seed": seed, "counts": counts}
        (stored.files.path / BENCHMARK).write_text(
            json.dumps(marker, indent=2) + "\n", encoding="utf-8"
        )

    published = _published(benchmark) if benchmark else {}
    rows = [(key, f"{count:,}", published.get(key, "-")) for key, count in counts.items()]
    printing.print_table([(name, "here", "published"), *rows], "<>>")
    if benchmark and benchmark.reports_dev:
        console.note(
            f"Report SPLIT='test', which holds the dev queries that {name} is published on. "
            "Here SPLIT='dev' holds queries that are left out of training to choose the checkpoint."
        )


def _published(benchmark: "Benchmark") -> dict[str, str]:
    return {key: f"about {count:,}" for key, count in benchmark.approximate.items()} | {
        key: f"{count:,}{' with dev' if key == 'train' else ''}"
        for key, count in benchmark.published.items()
    }


if __name__ == "__main__":
    run(app)
