"""The benchmarks in tasks/, as tools.prepare_benchmark prepares them. No test downloads a set."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from dsi_t5x import Query
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.nn.embedder import Embedder
from tasks import beir as beir_tasks
from tasks import natural_questions
from tasks.benchmark import Contents
from tools import prepare_benchmark
from tools.common import experiments


@pytest.fixture
def folder(beir, tmp_path):
    """A BEIR folder in which the test queries q1 and q2 share a passage."""
    folder = shutil.copytree(beir, tmp_path / "set")
    (folder / "qrels/test.tsv").write_text(
        "query-id\tcorpus-id\tscore\nq1\tvolcano\t1\nq2\tvolcano\t2\nq3\tbicycle\t1\n"
    )
    return folder


@pytest.fixture
def archive(folder, monkeypatch):
    """The folder as a local archive, from which TFDS now fetches every BEIR set."""
    archive = shutil.make_archive(folder, "zip", folder.parent, folder.name)
    for config in tfds.builder_cls("beir").BUILDER_CONFIGS:
        monkeypatch.setattr(config, "download_url", archive)
    return Path(archive)


@pytest.fixture(params=["--tfds-dir", "--folder"])
def source(request, archive, folder, tmp_path):
    return request.param, folder if request.param == "--folder" else tmp_path / "tfds"


@pytest.fixture
def prepare(dsi, tmp_path):
    options = ["--out", tmp_path / "data", "--docids", "naive"]
    return lambda *arguments: dsi(*arguments, *options, app=prepare_benchmark.app)


def grades(tmp_path, split):
    return StoredIndex.open(str(tmp_path / "data")).split(split).grades


def test_two_queries_that_share_a_passage_are_both_kept(prepare, source, tmp_path, monkeypatch):
    benchmark = beir_tasks.BENCHMARKS["beir_scifact"]
    small = dataclasses.replace(benchmark, published={"documents": 12, "test": 3})
    monkeypatch.setitem(beir_tasks.BENCHMARKS, "beir_scifact", small)
    status, out, _ = prepare("beir_scifact", *source)
    assert status == 0
    assert out.splitlines()[-1].split() == ["test", "3", "3"]
    expected = {"q1": {"volcano": 1}, "q2": {"volcano": 2}, "q3": {"bicycle": 1}}
    assert grades(tmp_path, "test") == expected


def test_other_counts_are_refused_before_anything_is_written(prepare, source, tmp_path):
    status, _, err = prepare("beir_scifact", *source)
    assert status == 1
    assert not (tmp_path / "data").exists()
    message = err.splitlines()[-1]
    assert "12 documents where 5,183 are published, and 3 test queries where 300 are" in message
    assert "--accept-counts" in message


def test_msmarco_reports_its_dev_queries_and_watches_held_out_ones(prepare, source, tmp_path):
    status, _, err = prepare("beir_msmarco", *source, "--accept-counts")
    assert status == 0
    assert "Report SPLIT='test'" in err
    assert grades(tmp_path, "test") == {"v1": {"lighthouse": 1}}
    train, dev = ([*grades(tmp_path, split)] for split in ("train", "dev"))
    assert (train, dev) in ((["t1"], ["t2"]), (["t2"], ["t1"]))


def test_a_set_is_fetched_once_and_a_failed_fetch_names_the_remedy(prepare, archive, tmp_path):
    first = beir_tasks.download("scifact", str(tmp_path / "tfds"))
    archive.unlink()
    assert beir_tasks.download("scifact", str(tmp_path / "tfds")) == first
    status, _, err = prepare("beir_scifact", "--tfds-dir", tmp_path / "other")
    assert status == 1
    assert "could not be fetched" in err.splitlines()[-1]
    assert "--folder" in err.splitlines()[-1]


def test_an_archive_with_another_checksum_is_refused(prepare, folder, tmp_path, monkeypatch):
    manual = tmp_path / "tfds/downloads/manual"
    shutil.make_archive(manual / "scifact", "zip", folder)
    monkeypatch.delattr(tfds.download.DownloadManager, "_download")  # Nothing can be fetched.
    status, _, err = prepare("beir_scifact", "--tfds-dir", tmp_path / "tfds", "--accept-counts")
    assert status == 1
    assert "wrong checksum" in err.splitlines()[-1]


@pytest.mark.t5x
def test_beam_embeds_a_benchmark_into_the_docids_that_one_process_makes(
    dsi, folder, tmp_path, monkeypatch
):
    def docids(name, *options):
        given = "--folder", folder, "--out", tmp_path / name, "--gin=Clustering.c=3", *options
        assert dsi("mine", *given, app=prepare_benchmark.app)[0] == 0
        return StoredIndex.open(str(tmp_path / name)).table.fingerprint

    here = docids("here")
    monkeypatch.setattr(Embedder, "embed_tokens", None)  # So only the workers can embed.
    options = "--direct_num_workers=2", "--direct_running_mode=multi_processing"
    assert docids("beam", *(f"--pipeline-option={option}" for option in options)) == here


def test_beam_is_refused_for_a_recipe_that_embeds_with_its_own_encoder(dsi, folder, tmp_path):
    given = "--folder", folder, "--out", tmp_path / "data", "--recipe", "pag"
    option = "--pipeline-option=--direct_num_workers=2"
    status, _, err = dsi("mine", *given, option, app=prepare_benchmark.app)
    assert status == 1
    assert err.splitlines()[-1].endswith("leave out --pipeline-option")


def test_embeddings_in_the_files_order_reach_their_documents(dsi, source, folder, tmp_path):
    ids = [json.loads(line)["_id"] for line in (folder / "corpus.jsonl").read_text().splitlines()]
    assert sorted(ids[:6]) not in (sorted(ids)[:6], sorted(ids)[6:])
    np.save(vectors := tmp_path / "vectors.npy", np.eye(2).repeat(6, axis=0))
    options = "--embeddings", vectors, "--gin=Clustering.k=2", "--gin=Clustering.c=6"
    options += "--accept-counts", "--out", tmp_path / "data"
    status, _, notes = dsi("beir_scifact", *source, *options, app=prepare_benchmark.app)
    assert status == 0, notes
    table = StoredIndex.open(str(tmp_path / "data")).table
    clusters = [table.docid(table.rows[name]).split()[0] for name in ids]
    assert "".join(clusters) in ("000000111111", "111111000000")
    # Models that were trained on a fetched set depend on this order.
    assert list(table.ids) == (sorted(ids) if source[0] == "--tfds-dir" else ids)


def test_the_real_scifact_has_the_published_counts(data_dir):
    contents = Contents.read_beir(str(data_dir / "scifact"))
    assert beir_tasks.BENCHMARKS["beir_scifact"].differences(contents) == []


@pytest.fixture
def nq(monkeypatch):
    """Reads a benchmark from made-up pairs, on far fewer pages than are published."""
    sizes = {"train": 100_500, "validation": 7_830}

    def pairs(data_dir, split):
        for i in range(sizes[split]):
            yield natural_questions.Pair(Query(f"{split}-{i}", "why"), "", f"page {i % 50}")

    monkeypatch.setattr(natural_questions, "_pairs", pairs)
    return lambda name: natural_questions.BENCHMARKS[name].read("tfds", 0)


@pytest.mark.parametrize("name", ["nq10k", "nq100k"])
def test_the_papers_nq_samples_differ_only_in_where_test_comes_from(nq, name):
    ids = {}
    for variant, origin in ((name, "validation"), (f"{name}_paper", "train")):
        contents = nq(variant)
        assert natural_questions.BENCHMARKS[variant].differences(contents) == []
        splits = {split: {j.query_id for j in rows} for split, rows in contents.judgements.items()}
        test = splits.pop("test")
        assert {query.partition("-")[0] for query in test} == {origin}
        assert not test & (splits["train"] | splits["dev"])
        ids[origin] = splits
    assert ids["train"] == ids["validation"]


def test_the_papers_figures_are_shown_for_its_samples():
    base = experiments.Variant("paper", "base", "semantic")
    assert experiments.paper_figures("nq10k_paper", "sizes", base) == (33.9, 57.3)
    assert experiments.paper_figures("nq320k_titles", "sizes", base) == ()
