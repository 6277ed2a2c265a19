"""SeqIO's cache of a prepared folder: where it is, and whether it may be used."""

import json
from typing import Any

from dsi_t5x.errors import DsiError
from dsi_t5x.mixture.libraries import seqio, tf
from dsi_t5x.mixture.task_data import current
from dsi_t5x.store import remote
from dsi_t5x.store.manifest import FURTHER, TEACHER, Manifest

NAME = "dsi"
"""The mixture whose tasks are cached. Benchmarks' tasks read this same cache."""
KINDS = ("indexing", "retrieval", "generated")
_REMEDY = "run python -m tools.cache_tasks"


def task_dir(cache_dir: str, kind: str) -> str:
    return remote.join(cache_dir, f"{NAME}_{kind}")


def record_files(cache_dir: str, kind: str) -> list[str]:
    return remote.glob(
        seqio.get_cached_tfrecord_prefix(task_dir(cache_dir, kind), "train") + "-*-of-?????"
    )


def stamp(manifest: Manifest) -> str:
    """Returns the data's digests, which the caching job writes in each task's COMPLETED file."""
    names = "documents", "training queries", "generated queries", "tokenizer", TEACHER, FURTHER
    digests = {name: manifest.inputs[name] for name in names if name in manifest.inputs}
    return json.dumps(digests | {"docids": manifest.docid_fingerprint})


def is_finished(cache_dir: str) -> bool:
    return all(remote.exists(completed_file(cache_dir, kind)) for kind in KINDS)


def require_usable(cache_dir: str, manifest: Manifest) -> None:
    """Refuses a cache that is missing, unfinished or made from other data."""
    if not is_finished(cache_dir):
        raise DsiError(f"the cache in {cache_dir} is missing or unfinished; {_REMEDY}")
    wanted = json.loads(stamp(manifest))
    for kind in KINDS:
        found = remote.read_text(completed_file(cache_dir, kind))
        if others := [
            name for name, digest in wanted.items() if f'"{name}": "{digest}"' not in found
        ]:
            raise DsiError(
                f"the cache in {cache_dir} differs from the data in: {', '.join(others)}; "
                f"{_REMEDY} with --overwrite"
            )


def completed_file(cache_dir: str, kind: str) -> str:
    return remote.join(task_dir(cache_dir, kind), "COMPLETED")


class FolderTask(seqio.Task):
    """A task on a data folder. All tasks that read one kind of record share its cache."""

    @property
    def cache_dir(self) -> str | None:
        if (data := current()).cache_dir is None:
            return None
        require_usable(data.cache_dir, data.stored.manifest)
        return task_dir(data.cache_dir, self.source.records.name)

    def get_dataset(
        self,
        sequence_length: Any = None,
        split: str = "train",
        use_cached: bool = False,
        *args: Any,
        **options: Any,
    ) -> tf.data.Dataset:
        """Only `train` is cached, since the other splits are small. It is in the corpus's order."""
        use_cached = use_cached and split == "train" and bool(self.num_input_examples(split))
        if use_cached:
            options.setdefault("shuffle_buffer_size", self.num_input_examples(split))
        return super().get_dataset(sequence_length, split, use_cached, *args, **options)
