"""The BEIR sets (Thakur et al. 2021), MS MARCO among them, as `beir_NAME`.

They are read from BEIR's own files. TFDS only fetches those, since the splits that its builder
makes keep one query for each passage, and lose the judgements of all the others.
"""

import functools
from pathlib import PurePosixPath

from dsi_t5x.app.corpus import spool
from dsi_t5x.errors import DsiError
from dsi_t5x.store import remote
from tasks.benchmark import Benchmark, Contents
from tasks.dsi import register

_PUBLISHED = {
    "arguana": {"documents": 8_674, "test": 1_406},
    "climate_fever": {"documents": 5_416_593, "test": 1_535},
    "dbpedia_entity": {"documents": 4_635_922, "test": 400},
    "fever": {"documents": 5_416_568, "test": 6_666},
    "fiqa": {"documents": 57_638, "test": 648},
    "hotpotqa": {"documents": 5_233_329, "test": 7_405},
    "msmarco": {"documents": 8_841_823, "test": 6_980},
    "nfcorpus": {"documents": 3_633, "test": 323},
    "nq": {"documents": 2_681_468, "test": 3_452},
    "quora": {"documents": 522_931, "test": 10_000},
    "scidocs": {"documents": 25_657, "test": 1_000},
    "scifact": {"documents": 5_183, "test": 300},
    "trec_covid": {"documents": 171_332, "test": 50},
    "webis_touche2020": {"documents": 382_545, "test": 49},
}


def download(name: str, data_dir: str) -> str:
    """Returns the set's folder among TFDS's downloads. It is fetched unless it is there already."""
    import tensorflow_datasets as tfds

    builder = tfds.builder_cls("beir")
    url, downloads = builder.builder_configs[name].download_url, remote.join(data_dir, "downloads")
    # `builder.url_infos` has the same, but needs a package that TFDS does not declare.
    checksums = tfds.core.tfds_path("datasets", builder.name, "checksums.tsv")
    try:
        extracted = tfds.download.DownloadManager(
            download_dir=downloads,
            manual_dir=remote.join(downloads, "manual"),
            dataset_name=builder.name,
            url_infos=tfds.download.checksums.load_url_infos(checksums),
        ).download_and_extract(url)
    except Exception as error:  # The errors of TFDS, TensorFlow and requests share no other base.
        cause = str(error).partition("\n")[0]
        raise DsiError(
            f"{url} could not be fetched into {downloads} ({cause}); "
            "download and unpack it yourself, and give its folder with --folder"
        ) from error
    return remote.join(str(extracted), PurePosixPath(url).stem)


def read(name: str, data_dir: str, seed: int) -> Contents:
    contents = Contents.read_beir(download(name, data_dir))
    # Docids follow the order of the documents, so another order would not suit a trained model.
    judgements = {split: sorted(rows) for split, rows in contents.judgements.items()}
    by_id = spool.by_id(contents.documents)
    documents = spool.Listed(by_id, sorted(by_id))
    return Contents(documents, contents.queries, judgements, list(by_id)).with_dev(seed)


BENCHMARKS = {
    f"beir_{name}": Benchmark(functools.partial(read, name), counts, reports_dev=name == "msmarco")
    for name, counts in _PUBLISHED.items()
}

for _name in BENCHMARKS:
    register(_name)
