"""From real Natural Questions records to `dsi search`, by the commands in docs/pods.md."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dsi_t5x import Index
from dsi_t5x.evaluation.trec import read_run
from dsi_t5x.store.prepared import Prepared
from tools import prepare_benchmark

pytestmark = pytest.mark.t5x
CHECKOUT = Path(__file__).parents[2]


def build_with_tfds(monkeypatch, name, data_dir, method, downloaded):
    """Runs TFDS's own builder on files that stand where its downloads would."""
    import apache_beam
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setattr(tfds.download.DownloadManager, method, lambda *_: downloaded)
    options = apache_beam.options.pipeline_options.PipelineOptions(["--runner=FnApiRunner"])
    config = tfds.download.DownloadConfig(try_download_gcs=False, beam_options=options)
    tfds.builder(name, data_dir=data_dir).download_and_prepare(download_config=config)


def test_the_manuals_commands(monkeypatch, data_dir, tmp_path):
    records = data_dir / "formats" / "nq-original"
    files = {
        "train": sorted(records.glob("nq-train-*")),
        "validation": sorted(records.glob("nq-dev-*")),
    }
    build_with_tfds(monkeypatch, "natural_questions", tmp_path / "tfds", "download", files)

    manual = (CHECKOUT / "docs" / "pods.md").read_text()
    script = "".join(re.findall(r"<!-- tested -->\n```sh\n(.*?)```", manual, re.DOTALL))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "ROOT": str(tmp_path),
        "INDEX": str(tmp_path / "index"),
        "BENCHMARK": "nq10k",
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
    assert re.search(r"documents +\d+ +10,000", finished.stdout)

    index, data = Index.load(tmp_path / "index"), Prepared.open(str(tmp_path / "data"))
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


def test_a_beir_set_from_tfds_is_the_folder_it_was_built_from(monkeypatch, dsi, beir, tmp_path):
    folder = shutil.copytree(beir, tmp_path / "downloads" / "nfcorpus")
    for path in folder.glob("*.jsonl"):
        path.write_text(path.read_text().replace("}\n", ', "metadata": {}}\n'))
    build_with_tfds(
        monkeypatch, "beir/nfcorpus", tmp_path / "tfds", "download_and_extract", folder.parent
    )
    made = []
    for flag, source in (("--tfds-dir", tmp_path / "tfds"), ("--folder", beir)):
        status, out, _ = dsi(
            "beir_nfcorpus", flag, source, "--out", tmp_path / flag, app=prepare_benchmark.app
        )
        assert status == 0
        assert out.splitlines()[-4].split() == ["documents", "12", "3,633"]
        data = Prepared.open(str(tmp_path / flag))
        splits = {name: data.split(name).grades for name in data.manifest.splits}
        made.append((sorted(data.files.read_documents(data.table)), splits))
    assert made[0] == made[1]
