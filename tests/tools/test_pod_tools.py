"""The tools around a pod run that need no T5X."""

import importlib.util
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from dsi_t5x import Index, Query
from dsi_t5x.store import remote
from dsi_t5x.t5x_bridge import model_folder
from tasks import natural_questions
from tests.dummies import build_t5
from tools import convert_checkpoint
from tools.common import beam_jobs


def test_an_index_survives_the_round_trip_through_a_bucket(dsi, trained, data, bucket):
    app = convert_checkpoint.app
    assert (
        dsi("to-t5x", trained, "--out", f"{bucket}/ckpt", app=app)[1]
        == f"{bucket}/ckpt/checkpoint_0\n"
    )
    assert (
        dsi("to-index", f"{bucket}/ckpt", "--data-dir", data, "--out", f"{bucket}/index", app=app)[
            0
        ]
        == 0
    )
    assert Index.load(f"{bucket}/index").search("lava") == Index.load(trained).search("lava")


def test_a_checkpoint_is_refused_with_other_docids(dsi, trained, beir, tmp_path):
    app, other = convert_checkpoint.app, tmp_path / "other"
    build_t5(beir, other, docids="atomic", prepare_only=True)
    dsi("to-t5x", trained, "--out", tmp_path / "ckpt", app=app)
    status, _, err = dsi(
        "to-index", tmp_path / "ckpt", "--data-dir", other, "--out", tmp_path / "x", app=app
    )
    assert status == 1
    assert "trained on other docids" in err


def test_the_best_checkpoint_on_dev_is_chosen(tmp_path):
    for name in (
        "checkpoint_9",
        "checkpoint_20",
        "checkpoint_30",
        "checkpoint_40.orbax-checkpoint-tmp",
    ):
        (tmp_path / name).mkdir()
    assert model_folder.choose_checkpoint(str(tmp_path)).endswith("checkpoint_30")
    lines = [
        json.dumps({"step": step, "hits@1": hits}) for step, hits in {5: 1, 9: 0.2, 20: 0.5}.items()
    ]
    remote.write_text(f"{tmp_path}/inference_eval/dsi_queries-metrics.jsonl", "\n".join(lines))
    assert model_folder.choose_checkpoint(str(tmp_path)).endswith("checkpoint_20")


def nq_record(number, title, words):
    tokens = {"token": np.array([b"<p>", *words.encode().split()], object)}
    tokens["is_html"] = np.arange(len(tokens["token"])) == 0
    page = {"title": title.encode(), "tokens": tokens}
    return {"id": str(number).encode(), "question": {"text": b"Why?"}, "document": page}


def test_the_papers_rule_and_the_title_rule_for_nq():
    long = "Word " * 900
    pages = [("A", long + "one"), ("B", long.lower() + "two"), ("A", "Revised page")]
    records = (natural_questions.from_tfds(nq_record(i, *page)) for i, page in enumerate(pages))
    pairs = list(map(natural_questions.Pair.of, records))
    assert pairs[2] == (Query("2", "why?"), "A", "revised page")
    for by_title, expected in ((False, ["d0", "d0", "d1"]), (True, ["A", "B", "A"])):
        made = natural_questions.contents({"train": pairs}, by_title)
        assert [judgement.document_id for judgement in made.judgements["train"]] == expected


def test_nq_subsets_follow_the_seed_and_not_the_order():
    pairs = [natural_questions.Pair(Query(str(i), "q"), "", "") for i in range(100)]
    chosen = natural_questions.subset(pairs, 10, seed=0)
    assert len(chosen) == 10
    assert chosen == natural_questions.subset(reversed(pairs), 10, seed=0)
    assert chosen != natural_questions.subset(pairs, 10, seed=1)


@pytest.mark.parametrize(
    "options", [["--runner=DataflowRunner"], ["--runner", "FlinkRunner", "--setup_file=./setup.py"]]
)
def test_remote_workers_install_the_pinned_versions_of_what_the_library_needs(options, tmp_path):
    added = dict(option.split("=") for option in beam_jobs.installation(options, tmp_path))
    pins = Path(added["--requirements_file"]).read_text().splitlines()
    constraints = Path(added["--setup_file"]).with_name("constraints.txt").read_text()
    assert set(pins) < set(constraints.splitlines())
    names = {pin.partition("==")[0] for pin in pins}
    assert {"seqio", "tensorflow", "tensorflow-text", "jaxlib", "pystemmer", "protobuf"} < names
    assert not {"torch", "libtpu", "pytest"} & names


@pytest.mark.parametrize("options", [[], ["--runner=DataflowRunner", "--sdk_container_image=own"]])
def test_nothing_is_installed_here_or_over_an_image_of_the_users(options, tmp_path):
    assert beam_jobs.installation(options, tmp_path) == []


def test_without_t5x_what_needs_it_says_how_to_install_it(dsi, monkeypatch):
    from tools import plan_pod

    real = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *a: (name != "t5x" and real(name, *a)) or None
    )
    monkeypatch.setattr(os, "environ", dict(os.environ))
    for name in [name for name in sys.modules if name.startswith("dsi_t5x.t5x_bridge")]:
        monkeypatch.delitem(sys.modules, name)
    status, _, err = dsi("--model", "base", "--pod", "base_v4", app=plan_pod.app)
    assert status == 1
    assert "pip install --no-deps -r requirements-t5x.txt" in err
