import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from dsi_t5x import Hit, Index, Passage
from dsi_t5x.app.cli.demo.corpus import module_documents, questions
from dsi_t5x.app.cli.hits import print_hits
from dsi_t5x.app.evaluation.run_files import read_run
from tests import dummies
from tools import build_docids


def offline(*arguments):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def imported(finished):
    assert finished.returncode == 0
    return {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}


def test_help_does_not_import_jax():
    modules = imported(offline("-X", "importtime", "-m", "dsi_t5x", "--help"))
    assert "typer" in modules
    assert not modules & {"jax", "numpy"}


def test_search_is_light_and_needs_no_network(trained):
    finished = offline("-X", "importtime", "-m", "dsi_t5x", "search", trained, "what erupts lava")
    assert "volcano" in finished.stdout.splitlines()[0]
    assert "jax" in imported(finished)
    assert not imported(finished) & {"tensorflow", "seqio", "torch", "sklearn"}


def test_a_program_whose_gin_is_locked_opens_an_index(trained):
    program = "import gin, sys; gin.finalize(); from dsi_t5x import Index; Index.load(sys.argv[1])"
    finished = offline("-c", f"{program}; print(gin.config_is_locked())", trained)
    assert finished.stdout == "True\n", finished.stderr


def test_a_model_that_will_not_download_gets_one_line(beir, tmp_path):
    finished = offline("-m", "dsi_t5x", "index", beir, "--out", tmp_path / "index")
    assert finished.returncode == 1
    assert "Traceback" not in finished.stderr
    last = finished.stderr.splitlines()[-1]
    assert last.startswith("error: ")
    assert "30m-english' is not a folder and could not be downloaded" in last


def test_search_as_json(dsi, trained):
    status, out, _ = dsi("search", trained, "what erupts lava", "-k", 3, "--json")
    assert status == 0
    assert [Hit(**hit) for hit in json.loads(out)] == Index.load(trained).search(
        "what erupts lava", 3
    )


def test_search_writes_a_run(dsi, trained, beir, tmp_path):
    path = tmp_path / "run"
    status, out, _ = dsi(
        "search", trained, "--queries", beir / "queries.jsonl", "--run", path, "-k", 12
    )
    assert (status, out) == (0, "")
    assert read_run(path)["t2"][0][0] == "bread"
    assert all("honey bee" in dict(hits) for hits in read_run(path).values())


def test_eval_and_info_print_what_the_api_returns(dsi, trained, beir):
    index = Index.load(trained)
    assert json.loads(dsi("eval", trained, beir, "--json")[1]) == index.evaluate(beir)
    assert json.loads(dsi("info", trained, "--json")[1]) == index.info()
    assert "12, 2 with a training query" in dsi("info", trained)[1]
    rows = [line.split() for line in dsi("eval", trained, beir, "--baselines")[1].splitlines()]
    assert [row[0] for row in rows[1:]] == [
        name
        for system in ("DSI", "BM25", "Dual", "The", "BM25")
        for name in (system, "seen", "unseen")
    ]
    assert rows[4] == ["BM25", "3", *["100.0"] * 5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["index", "{tmp}/none.jsonl", "--out", "{tmp}/out"], "none.jsonl: No such file"),
        (["index", "{beir}"], "Missing option '--out'"),
        (["search", "{tmp}", "lava"], "holds no finished index"),
        (["search", "{index}"], "give either one query"),
        (["search", "{index}", "lava", "-k", "many"], "Invalid value for '-k'"),
        (["eval", "{index}", "{beir}", "--split", "val"], "choose from dev, test, train"),
        (["eval", "{index}", "{beir}", "--run", "{tmp}/no/run"], "run cannot be written"),
    ],
)
def test_a_mistake_gets_one_line(dsi, trained, beir, tmp_path, arguments, message):
    status, out, err = dsi(*(a.format(tmp=tmp_path, beir=beir, index=trained) for a in arguments))
    assert status != 0
    assert out == ""
    [line] = err.splitlines()
    assert message in line


def test_a_document_cannot_drive_the_terminal(capsys):
    passage = Passage(text="x\x07\ny", start=0, end=4)
    print_hits([Hit(id="a", docid="0", score=0, title="\x1b[2J", text="", passage=passage)])
    expected = [r" 1. a  \x1b[2J  (score 0.00, docid 0)", r"    x\x07 y"]
    assert capsys.readouterr().out.splitlines() == expected


def test_build_docids_makes_the_table_that_index_makes(dsi, beir, tmp_path):
    np.save(tmp_path / "vectors.npy", np.random.default_rng(0).normal(size=(12, 3)))
    options = [
        beir,
        "--embeddings",
        tmp_path / "vectors.npy",
        "--gin",
        "Clustering.c=4",
        "--seed",
        3,
    ]
    table = tmp_path / "docids.tsv"
    assert dsi(*options, "--out", table, app=build_docids.app)[0] == 0
    assert (
        dsi("index", *options, "--recipe", "paper", "--out", tmp_path / "index", "--prepare-only")[
            0
        ]
        == 0
    )
    assert table.read_text() == (tmp_path / "index" / "build-1" / "docids.tsv").read_text()
    assert "exists" in dsi(*options, "--out", table, app=build_docids.app)[2]


def test_the_demo_has_a_hundred_modules_that_answer_its_questions():
    documents = {document.id: document.text for document in module_documents()}
    assert len(documents) == 100
    assert all(documents.values())
    queries, judgements = questions()
    assert len(queries) >= 36
    assert {judgement.document_id for judgement in judgements} <= set(documents)


@pytest.mark.slow
def test_the_real_demo_answers_most_of_its_questions(tmp_path):
    out = subprocess.check_output(
        [sys.executable, "-m", "dsi_t5x", "demo", "--recipe", "pag"], text=True, cwd=tmp_path
    )
    rows = (line for line in out.splitlines() if line.startswith(("DSI (", "BM25  ")))
    ours, bm25 = ([float(n) for n in row.split()[-5:]] for row in rows)
    assert ours[0] >= bm25[0] > 50
    assert ours[1] > 90


def test_the_demo_prints_docids_searches_and_scores_and_keeps_its_index(dsi, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def build(documents, out, real=Index.build, **options):
        short = [document._replace(text=document.text[:60]) for document in documents]
        quick = ["Training.max_steps = 20", f"Clustering.encoder = '{dummies.folder()}'"]
        quick += ["Training.batch_size = 32", "Memory.t5_weight = 0"]
        gin = [*options["gin"], *dummies.t5_bindings(), *quick]
        return real(short, out, **options | {"model": "tiny", "gin": gin})

    monkeypatch.setattr(Index, "build", build)
    monkeypatch.setattr("dsi_t5x.app.evaluation.baselines.DUAL_ENCODER", str(dummies.folder()))
    status, out, err = dsi("demo")
    assert status == 0
    assert re.search(r"command-line arguments\?\n 1\. .*docid \d+ \d+", out)
    assert re.findall(r"step (\d+), .*dev Hits@1 ", err) == ["10", "20"]
    assert "questions.tsv" not in err
    assert [line.split()[0] for line in out.splitlines()[-9:-5]] == ["DSI", "BM25", "Dual", "The"]
    assert out.endswith("serve dsi-demo-memory\n")
    assert len(Index.load("dsi-demo-memory")) == 100
