"""Whether a sweep's data folders still hold what their source does."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dsi_t5x import recipes
from dsi_t5x.app.arguments import BuildArguments
from dsi_t5x.app.indexing import digests, inputs
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.budget import TrainingLength
from dsi_t5x.errors import DsiError
from dsi_t5x.store import remote
from dsi_t5x.store.manifest import DOCUMENTS
from tools.common.benchmark_inputs import local_input, read_benchmark

_OF_THE_SOURCE = (DOCUMENTS, "training queries", "evaluation queries")


def require_same_source(
    data_dirs: Sequence[str], name: str, folder: str, generated_queries: str | None
) -> None:
    """Reads the source as `tools.prepare_benchmark` would, and refuses a folder that differs."""
    if not data_dirs:
        return
    given: BuildArguments = {"generated_queries": local_input(generated_queries)}
    compared = [*_OF_THE_SOURCE, *["generated queries"] * bool(generated_queries)]
    with tempfile.TemporaryDirectory(prefix="dsi-") as scratch:
        if benchmark := read_benchmark(name, None, folder, seed=0, accept_counts=True):
            benchmark.write_beir(Path(scratch))
        source = scratch if benchmark else remote.local_copy(folder)
        del benchmark  # The corpus is read again, and it can take gigabytes.

        @functools.cache
        def digests_for(recipe: str) -> dict[str, str]:
            read = recipes.read(recipe, None, ())
            contents, _ = inputs.read_inputs(source, given, read, with_test=True)
            return digests.digests(contents, "", TrainingLength(None, None))

        for data_dir in data_dirs:
            manifest = StoredIndex.open(data_dir).manifest
            now = digests_for(manifest.recipe)
            if changed := [own for own in compared if manifest.inputs.get(own) != now[own]]:
                raise DsiError(
                    f"{data_dir} differs from its source in: {', '.join(changed)}; "
                    f"choose another --root, or delete {data_dir}"
                )
