"""Caches a data folder's tasks with SeqIO and Beam: python -m tools.cache_tasks DATA_DIR"""

import contextlib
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
    """Write the one cache that serves every indexing method, representation and rate.

    The same command resumes.
    """
    beam_jobs.require_beam()
    from dsi_t5x.mixture import cache, cache_shards, task_data
    from dsi_t5x.store import remote

    manifest = (data := _data(data_dir)).stored.manifest
    cache_dir = task_data.cache_dir_of(data_dir, cache_dir)
    if (is_finished := cache.is_finished(cache_dir)) and not overwrite:
        cache.require_usable(cache_dir, manifest)
        console.note(f"{cache_dir} is up to date.")
        return
    for folder in (cache.task_dir(cache_dir, kind) for kind in cache.KINDS):
        begun = remote.join(folder, "BEGUN")
        resumes = remote.exists(begun) and remote.read_text(begun) == manifest.to_json()
        if remote.exists(folder) and (is_finished or not resumes):
            remote.remove(folder)
        remote.write_text(begun, manifest.to_json())

    staged = [file for kind in cache.KINDS for file in cache_shards.stage(data, cache_dir, kind)]
    console.note(f"Tokenising {console.counted(len(staged), 'shard')}.")
    beam_jobs.for_each(pipeline_option or [], staged, _Worker(data_dir))
    for kind in cache.KINDS:
        cache_shards.clear_staged(cache_dir, kind)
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


class _Worker:
    """Each of Beam's workers gets a copy, and opens the data folder for its first shard."""

    def __init__(self, data_dir: str) -> None:
        self._data_dir = data_dir
        self._data: TaskData | None = None

    def __call__(self, staged: str) -> None:
        from dsi_t5x.mixture import cache_shards

        self._data = self._data or _data(self._data_dir)
        cache_shards.write(self._data, staged)


if __name__ == "__main__":
    run(app, one_heap=False)
