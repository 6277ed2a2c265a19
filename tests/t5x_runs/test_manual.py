"""From real Natural Questions records to `dsi search`, by the commands in docs/t5x.md."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dsi_t5x import Index
from dsi_t5x.app.evaluation.run_files import read_run
from dsi_t5x.app.store.stored_index import StoredIndex
from tasks import natural_questions
from tools import prepare_benchmark

pytestmark = pytest.mark.t5x
CHECKOUT = Path(__file__).parents[2]


def build_with_tfds(monkeypatch, name, data_dir):
    """Runs TFDS's own builder, which must have been told where to find its downloads."""
    import apache_beam
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    options = apache_beam.options.pipeline_options.PipelineOptions(["--runner=FnApiRunner"])
    config = tfds.download.DownloadConfig(try_download_gcs=False, beam_options=options)
    builder = tfds.builder(name, data_dir=data_dir)
    builder.download_and_prepare(download_config=config)
    return builder


def test_the_manuals_commands(monkeypatch, data_dir, tmp_path):
    records = data_dir / "formats" / "nq-original"
    files = {
        "train": sorted(records.glob("nq-train-*")),
        "validation": sorted(records.glob("nq-dev-*")),
    }
    monkeypatch.setattr("tensorflow_datasets.download.DownloadManager.download", lambda *_: files)
    build_with_tfds(monkeypatch, "natural_questions/default", tmp_path / "tfds")
    (tmp_path / "beir").mkdir()
    contents = natural_questions.BENCHMARKS["nq10k"].read(str(tmp_path / "tfds"), 0)
    contents.write_beir(tmp_path / "beir")

    manual = (CHECKOUT / "docs" / "t5x.md").read_text()
    script = "".join(re.findall(r"<!-- tested -->\n```sh\n(.*?)```", manual, re.DOTALL))
    # These few records are not the whole of NQ.
    script = script.replace("tools.prepare_benchmark", "tools.prepare_benchmark --accept-counts")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "ROOT": str(tmp_path),
        "BEIR": str(tmp_path / "beir"),
        "INDEX": str(tmp_path / "index"),
        "BENCHMARK": "nq10k",
        "DOCIDS": "semantic",
        "MODEL": "tiny",
        "STEPS": "60",
    }
    finished = subprocess.run(
        ["bash", "-ec", script],
        cwd=CHECKOUT,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr[-5_000:]
    assert re.search(r"documents +\d+ +about 10,000", finished.stdout)

    index, data = Index.load(tmp_path / "index"), StoredIndex.open(str(tmp_path / "data"))
    assert data.manifest.splits == ("train", "dev", "test")
    assert index.info()["training"]["indexing_accuracy"] == 1
    logged = tmp_path / "model/eval-test/inference_eval/dsi_queries-metrics.jsonl"
    assert json.loads(logged.read_text())["hits@1"] == index.evaluate(tmp_path / "data")["hits@1"]
    run = read_run(tmp_path / "test.run")
    for query in data.split("test").queries:
        hits = index.search(query.text)
        assert [name for name, _ in run[query.id]] == [hit.id for hit in hits]
        assert [score for _, score in run[query.id]] == pytest.approx(
            [h.score for h in hits], abs=1e-3
        )


def test_a_beir_set_that_tfds_built_keeps_the_queries_that_it_lost(
    monkeypatch, dsi, beir, tmp_path
):
    import tensorflow_datasets as tfds

    folder = shutil.copytree(beir, tmp_path / "nfcorpus")
    for path in folder.glob("*.jsonl"):
        path.write_text(path.read_text().replace("}\n", ', "metadata": {}}\n'))
    (folder / "qrels/test.tsv").write_text(
        "query-id\tcorpus-id\tscore\nq1\tcomet\t1\nq2\tcomet\t1\n"
    )
    archive = Path(shutil.make_archive(folder, "zip", tmp_path, folder.name))
    config = tfds.builder_cls("beir").builder_configs["nfcorpus"]
    monkeypatch.setattr(config, "download_url", str(archive))
    built = build_with_tfds(monkeypatch, "beir/nfcorpus", tmp_path / "tfds")
    assert built.info.splits["test"].num_examples == 1

    archive.unlink()  # So only what TFDS has kept can be read.
    arguments = ["--tfds-dir", tmp_path / "tfds", "--out", tmp_path / "data", "--docids", "naive"]
    assert dsi("beir_nfcorpus", *arguments, "--accept-counts", app=prepare_benchmark.app)[0] == 0
    grades = StoredIndex.open(str(tmp_path / "data")).split("test").grades
    assert grades == {"q1": {"comet": 1}, "q2": {"comet": 1}}
