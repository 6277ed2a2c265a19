"""Caches a data folder's tasks with SeqIO and Beam: python -m tools.cache_tasks DATA_DIR"""

import functools
from typing import Annotated

from typer import Argument, Option

from dsi_t5x import console
from dsi_t5x.app.cli import options
from dsi_t5x.command_line import new_app, run
from tools.common import beam_jobs

app = new_app()


@app.command()
def cache_tasks(
    data_dir: Annotated[str, Argument(help="A prepared folder.")],
    cache_dir: Annotated[
        str | None, Option(metavar="DIR", help="Where to write.  [default: DATA_DIR/cache]")
    ] = None,
    pipeline_option: options.PipelineOptions = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a finished cache.")] = False,
    code: options.Code = None,
) -> None:
    """Write the one cache that serves every indexing method, representation and rate."""
    beam_jobs.require_beam()
    from dsi_t5x.mixture import cache, registry
    from dsi_t5x.mixture.examples import restore_examples
    from dsi_t5x.mixture.record_files import write_sizes
    from dsi_t5x.store import remote
    from dsi_t5x.store.stored_index import StoredIndex

    stored = StoredIndex.open(data_dir)
    manifest = stored.manifest
    if not remote.is_remote(data_dir) and not stored.files.examples.exists():
        restore_examples(stored)
    cache_dir = registry.cache_dir_of(data_dir, cache_dir)
    if cache.is_finished(cache_dir) and not overwrite:
        cache.require_usable(cache_dir, manifest)
        console.note(f"{cache_dir} is up to date.")
        return
    for kind in cache.KINDS:
        if remote.exists(cache.task_dir(cache_dir, kind)):
            remote.remove(cache.task_dir(cache_dir, kind))
    _run_job(data_dir, cache_dir, pipeline_option or [])
    for kind in cache.KINDS:
        for file in cache.record_files(cache_dir, kind):
            write_sizes(file)
        remote.write_text(cache.completed_file(cache_dir, kind), cache.stamp(manifest))
    console.note(f"Cached {data_dir} in {cache_dir}.")


def _run_job(data_dir: str, cache_dir: str, beam_options: list[str]) -> None:
    """The transforms of SeqIO's own job, which has no argument for setting up its workers."""
    import seqio
    from seqio import beam_utils

    from dsi_t5x.mixture import cache, registry

    setup = functools.partial(registry.register_folder, data_dir)
    setup()
    with beam_jobs.pipeline(beam_options) as pipeline:
        for kind in cache.KINDS:
            task = seqio.TaskRegistry.get(f"{cache.NAME}_{kind}")
            out = cache.task_dir(cache_dir, kind)
            read = beam_utils.PreprocessTask(task, "train", setup_fn=setup)
            records, files = pipeline | kind >> read, len(read.shards)
            write = beam_utils.WriteExampleTfRecord(
                seqio.get_cached_tfrecord_prefix(out, "train"), files
            )
            _ = records | f"{kind} records" >> write
            for summary, path in (
                (beam_utils.GetInfo(files), seqio.get_cached_info_path(out, "train")),
                (
                    beam_utils.GetStats(task.output_features),
                    seqio.get_cached_stats_path(out, "train"),
                ),
            ):
                _ = records | f"{path} count" >> summary | path >> beam_utils.WriteJson(path)


if __name__ == "__main__":
    run(app)
