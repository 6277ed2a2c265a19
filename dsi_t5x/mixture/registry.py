"""Tasks by name, for T5X and SeqIO's caching job. Registering reads no data."""

import functools
import json

import seqio

from dsi_t5x import recipes
from dsi_t5x.errors import DsiError
from dsi_t5x.mixture import cache
from dsi_t5x.mixture.evaluation_tasks import evaluation_mixture
from dsi_t5x.mixture.run_settings import run_settings
from dsi_t5x.mixture.task_data import GetData, TaskData
from dsi_t5x.mixture.training_tasks import Mixture
from dsi_t5x.models.choice import model_for
from dsi_t5x.settings import Run
from dsi_t5x.store import remote
from dsi_t5x.store.build_folder import BENCHMARK, CACHE
from dsi_t5x.store.stored_index import StoredIndex


def register(name: str, data: GetData | None = None) -> None:
    """Adds the mixtures `NAME` and `NAME_eval` and their tasks, by default over `DATA_DIR`."""
    data = data or functools.partial(data_from_gin, name)
    training = Mixture(name, data)
    for mixture in (training, evaluation_mixture(name, data, training.output_features)):
        for task in mixture.tasks:
            seqio.TaskRegistry.remove(task.name)
            seqio.TaskRegistry.add_provider(task.name, task)
        seqio.MixtureRegistry.remove(mixture.name)
        seqio.MixtureRegistry.add_provider(mixture.name, mixture)


def register_folder(data_dir: str) -> None:
    """Registers the tasks that get cached. What precedes the cache depends on no settings."""
    data = TaskData.of(StoredIndex.open(data_dir))
    register(cache.NAME, lambda: data)


def cache_dir_of(data_dir: str, cache_dir: str | None) -> str:
    return cache_dir or remote.join(data_dir, CACHE)


@functools.cache
def data_from_gin(name: str) -> TaskData:
    """The data that gin names. A benchmark's mixture takes only that benchmark's folder."""
    stored = StoredIndex.open((run := recipes.bound(Run)).data_dir)
    settings = run_settings(recipes.bound_values(), stored)
    marker = stored.files.path / BENCHMARK
    if name != cache.NAME and not (
        marker.exists() and json.loads(marker.read_bytes())["name"] == name
    ):
        raise DsiError(
            f"{run.data_dir} was not prepared from {name}; run python -m tools.prepare_benchmark, "
            f"or use the mixture {cache.NAME!r}, which takes any folder"
        )
    cache_dir = cache_dir_of(run.data_dir, run.cache_dir) if run.use_cache else None
    return TaskData(stored, model_for(settings, stored), cache_dir, run.queries)


def vocabulary(name: str) -> seqio.Vocabulary:
    if name not in seqio.MixtureRegistry.names():
        raise DsiError(f"there is no mixture {name!r}; import its module from tasks/ in a gin file")
    return seqio.MixtureRegistry.get(name).output_features["targets"].vocabulary
