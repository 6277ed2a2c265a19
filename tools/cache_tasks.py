"""Caches a data folder's tasks with SeqIO and Beam: python -m tools.cache_tasks DATA_DIR"""

import contextlib
import functools
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dsi_t5x import console
from dsi_t5x.command_line import Code, new_app, run
from tools.common import beam_jobs

if TYPE_CHECKING:
    from dsi_t5x.mixture.task_data import TaskData

app = new_app()


@app.command()
def cache_tasks(
    data_dir: Annotated[str, Argument(help="A prepared folder.")],
    cache_dir: Annotated[
        str | None, Option(metavar="DIR", help="Where to write.  [default: DATA_DIR/cache]")
    ] = None,
    pipeline_option: beam_jobs.PipelineOptions = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a finished cache.")] = False,
    code: Code = None,
) -> None:
    """Write the one cache that serves every indexing method, representation and rate."""
    beam_jobs.require_beam()
    from dsi_t5x.mixture import cache, task_data
    from dsi_t5x.mixture.record_files import write_sizes
    from dsi_t5x.store import remote

    manifest = (data := _data(data_dir)).stored.manifest
    cache_dir = task_data.cache_dir_of(data_dir, cache_dir)
    if cache.is_finished(cache_dir) and not overwrite:
        cache.require_usable(cache_dir, manifest)
        console.note(f"{cache_dir} is up to date.")
        return
    for kind in cache.KINDS:
        if remote.exists(cache.task_dir(cache_dir, kind)):
            remote.remove(cache.task_dir(cache_dir, kind))
    with task_data.using(data):
        _run_job(data_dir, cache_dir, pipeline_option or [])
    for kind in cache.KINDS:
        for file in cache.record_files(cache_dir, kind):
            write_sizes(file)
        remote.write_text(cache.completed_file(cache_dir, kind), cache.stamp(manifest))
    console.note(f"Cached {data_dir} in {cache_dir}.")


def _data(data_dir: str) -> "TaskData":
    """What precedes the cache depends on no settings but the folder's own."""
    from dsi_t5x.mixture import cache, rates, task_data
    from dsi_t5x.store.data_folder import DataFolder

    with contextlib.suppress(ModuleNotFoundError):  # The paper's own model needs none of them.
        import dsi_t5x.app.models  # noqa: F401
    rates.named(cache.NAME)
    return task_data.TaskData.of(DataFolder.open(data_dir))


def _set_up_worker(data_dir: str) -> None:
    from dsi_t5x.mixture import task_data

    task_data.use(_data(data_dir))


def _run_job(data_dir: str, cache_dir: str, beam_options: list[str]) -> None:
    """The transforms of SeqIO's own job, which has no argument for setting up its workers."""
    import seqio
    from seqio import beam_utils

    from dsi_t5x.mixture import cache

    plain = lambda real: seqio.Feature(seqio.PassThroughVocabulary(real.vocab_size, real.eos_id))
    setup = functools.partial(_set_up_worker, data_dir)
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
            # The workers that count tokens are not set up, so they get plain vocabularies.
            features = {
                name: plain(feature.vocabulary) for name, feature in task.output_features.items()
            }
            for summary, path in (
                (beam_utils.GetInfo(files), seqio.get_cached_info_path(out, "train")),
                (beam_utils.GetStats(features), seqio.get_cached_stats_path(out, "train")),
            ):
                _ = records | f"{path} count" >> summary | path >> beam_utils.WriteJson(path)


if __name__ == "__main__":
    run(app)
