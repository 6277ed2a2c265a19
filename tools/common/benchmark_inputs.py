"""What `tools.prepare_benchmark` reads: a benchmark, and the user's files that go with it."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from dsi_t5x.docids import vectors
from dsi_t5x.errors import DsiError
from dsi_t5x.store import remote

if TYPE_CHECKING:  # Importing a benchmark imports TensorFlow, which --help should not wait for.
    from tasks.benchmark import Benchmark, Contents


def benchmarks() -> dict[str, "Benchmark"]:
    from tasks import beir, natural_questions

    return natural_questions.BENCHMARKS | beir.BENCHMARKS


def read_benchmark(
    name: str, tfds_dir: str | None, folder: str | None, seed: int, accept_counts: bool
) -> "Contents | None":
    """Returns None for a name of the user's own, whose folder is taken as it is."""
    from tasks import nq_files
    from tasks.benchmark import Contents

    def require_none(differences: list[str]) -> None:
        if differences and not accept_counts:
            raise DsiError(
                f"{name} from {tfds_dir or folder} has {', and '.join(differences)}; "
                "get the whole set, or give --accept-counts to prepare it as it is"
            )

    if not (benchmark := benchmarks().get(name)):
        return None
    location = tfds_dir or str(folder)
    if is_nq := is_cut_from_nq(name, tfds_dir, folder):
        require_none(nq_files.differences(location))
    contents = benchmark.read(location, seed) if tfds_dir or is_nq else Contents.read_beir(location)
    contents = contents.with_dev_as_test(seed) if benchmark.reports_dev else contents
    require_none(benchmark.differences(contents))
    return contents


def is_cut_from_nq(name: str, tfds_dir: str | None, folder: str | None) -> bool:
    """Whether the documents are made here from NQ's pages, and so have no order of their own."""
    from tasks import natural_questions, nq_files

    return name in natural_questions.BENCHMARKS and bool(tfds_dir or nq_files.are_in(str(folder)))


def embeddings_for(contents: "Contents", file: Path) -> Float[np.ndarray, "documents dim"]:
    """Reads vectors in the source's order, and returns them in the benchmark's."""
    from dsi_t5x.app.indexing.docid_choice import DocidChoice

    ids = [document.id for document in contents.documents]
    rows = {name: row for row, name in enumerate(contents.source_order or ids)}
    given = DocidChoice.read(dict.fromkeys(rows, ""), "semantic", file, seed=0).embeddings
    order = np.array([rows[name] for name in ids])
    return vectors.on_disk(vectors.blocks(np.asanyarray(given), order))


def local_input(location: str | None) -> Path | None:
    """Returns a file, or a folder of shards, as a path on this machine."""
    if not location:
        return None
    is_folder = remote.glob(remote.join(location, "*-of-*.jsonl"))
    return (remote.local_copy if is_folder else remote.local_file)(location)
