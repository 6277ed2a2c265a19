"""Natural Questions in its three forms, made from one set of made-up records."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow_datasets as tfds

from dsi_t5x.app.store.stored_index import StoredIndex
from tasks.natural_questions import BENCHMARKS
from tools import prepare_benchmark

NUMBERS = {"train": range(8), "validation": range(8, 11)}


def original(number):
    """Several questions share each page, and the first page is longer than what is kept."""
    page = number % 5
    tokens = ["<H1>", f"Étude{page}", "</H1>", *["Word"] * (page or 5_000)]
    return {
        "example_id": 2**63 - number,
        "question_text": f"Who wrote {number}",
        "question_tokens": ["who"],
        "document_title": f"Page {page}",
        "document_url": "",
        "document_html": "",
        "document_tokens": [{"token": own, "html_token": own[0] == "<"} for own in tokens],
        "annotations": [],
    }


def as_tfds_has_it(number):
    builder = tfds.builder_cls("natural_questions")
    return builder._parse_example_default(json.dumps(original(number)))[1]


def as_the_hub_has_it(number):
    row = as_tfds_has_it(number)
    tokens = row["document"]["tokens"]
    row["document"]["tokens"] = {key: [own[key] for own in tokens] for key in tokens[0]}
    return row


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    root = tmp_path_factory.mktemp("nq")
    (root / "hub/default").mkdir(parents=True)
    for split, numbers in NUMBERS.items():
        name = split.replace("validation", "dev")
        (root / "original" / name).mkdir(parents=True)
        for shard in range(2):
            own = numbers[shard::2]
            lines = "".join(json.dumps(original(number)) + "\n" for number in own)
            file = root / f"original/{name}/nq-{name}-{shard:02}.jsonl.gz"
            file.write_bytes(gzip.compress(lines.encode()))
            table = pa.Table.from_pylist([as_the_hub_has_it(number) for number in own])
            pq.write_table(table, root / f"hub/default/{split}-{shard:05}-of-00002.parquet")

    class NaturalQuestions(tfds.builder_cls("natural_questions"), skip_registration=True):
        """TFDS's own builder, fed without a download and without Beam."""

        code_path = None  # Finding it needs a package that TFDS does not declare.

        def _split_generators(self, dl_manager):
            return {split: self._generate_examples(own) for split, own in NUMBERS.items()}

        def _generate_examples(self, numbers):
            return ((number, as_tfds_has_it(number)) for number in numbers)

    config = tfds.download.DownloadConfig(try_download_gcs=False)
    NaturalQuestions(data_dir=root / "tfds").download_and_prepare(download_config=config)
    return root


@pytest.mark.parametrize("name", ["nq10k_paper", "nq320k", "nq320k_titles"])
@pytest.mark.parametrize("form", ["hub", "original"])
def test_the_files_give_the_documents_and_ids_of_tfds(forms, form, name):
    ours, theirs = (BENCHMARKS[name].read(str(forms / own), 0) for own in (form, "tfds"))
    assert list(ours.documents) == list(theirs.documents)
    assert (ours.queries, ours.judgements) == (theirs.queries, theirs.judgements)
    texts = {f"étude{page}{' word' * (page or 5_000)}"[:4_000] for page in range(5)}
    assert {document.text for document in ours.documents} == texts
    assert (str(2**63), "who wrote 0") in ours.queries


@pytest.fixture
def prepare(dsi, tmp_path):
    options = "--out", tmp_path / "data", "--docids=naive"
    return lambda *arguments: dsi(*arguments, *options, app=prepare_benchmark.app)


def test_a_split_that_lacks_files_is_not_sampled(prepare, forms):
    notes = prepare("nq10k", "--folder", forms / "original")[2]
    assert "2 files of the 50 of train, and 2 files of the 5 of validation;" in notes


@pytest.mark.parametrize("file", ["train-00000-of-00001.parquet", "nq-train-00.jsonl.gz"])
def test_a_damaged_file_and_a_missing_split_are_named(prepare, tmp_path, file):
    (tmp_path / file).write_text("cut short")
    options = "--folder", tmp_path, "--accept-counts"
    assert f"{file} is damaged" in prepare("nq10k_paper", *options)[2]
    assert "has no validation-*.parquet or nq-dev" in prepare("nq10k", *options)[2]


def test_embeddings_are_refused_with_a_remedy_that_works(dsi, prepare, forms, tmp_path):
    np.save(vectors := tmp_path / "vectors.npy", np.eye(5))
    source = "nq320k", "--folder", forms / "hub", "--accept-counts"
    notes = prepare(*source, "--embeddings", vectors)[2]
    assert prepare(*source)[0] == 0
    assert len((tmp_path / "data/build-1/corpus.jsonl").read_text().splitlines()) == 5
    paths = {"DIR": tmp_path / "data", "FILE": vectors, "NEW": tmp_path / "new"}
    status, _, notes = dsi(*(paths.get(own, own) for own in notes.partition("run: dsi")[2].split()))
    assert status == 0, notes
    old, new = (StoredIndex.open(str(paths[own])) for own in ("DIR", "NEW"))
    assert (new.manifest.docids, new.split("test")) == ("semantic", old.split("test"))
    assert len(new.split("test").queries) == 3
