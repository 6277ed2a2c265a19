"""The tools around a pod run that need no T5X. `ram://` stands in for a bucket."""

import importlib.util
import json
import os
import shlex
import sys
import uuid
from unittest import mock

import numpy as np
import pytest

from dsi_t5x import Index, Query, recipes
from dsi_t5x.mixture import cache
from dsi_t5x.store import remote
from dsi_t5x.store.stored_index import StoredIndex
from dsi_t5x.t5x_bridge import model_folder
from dsi_t5x.t5x_bridge.slices import resolve_pod
from tasks import natural_questions
from tests.dummies import build_t5, t5_bindings
from tests.tools.gcloud_double import LocalSlice
from tools import convert_checkpoint, launch_tpu, prepare_benchmark, sweep
from tools.common import supervisor
from tools.common.tpu_vm import Job, TpuVm

# Logs its arguments, and answers from a script. An answer that ends in ! fails.
FAKE_GCLOUD = f"""#!{sys.executable} -S
import json, pathlib, sys
here, verb = pathlib.Path(__file__).parent, sys.argv[4]
kinds = {{"echo idle": "status", "setsid": "start", "tail -n": "log", "kill": "stop", "uv": "pip"}}
if verb == "ssh":
    verb = next(kind for sign, kind in kinds.items() if sign in sys.argv[7])
with (here / "calls").open("a") as calls:
    print(json.dumps([verb, *sys.argv[5:]]), file=calls)
script = json.loads((here / "script").read_text())
usual = {{"list": "n READY HEALTHY", "status": "0"}}
answer = script[verb].pop(0) if script.get(verb) else usual.get(verb, "")
(here / "script").write_text(json.dumps(script))
print(answer.removesuffix("!"))
sys.exit(answer.endswith("!"))
"""


@pytest.fixture
def bucket():
    return f"ram://{uuid.uuid4().hex}"


@pytest.fixture
def data(dsi, beir, bucket):
    arguments = ["mine", "--folder", beir, "--docids", "naive", "--out", f"{bucket}/data"]
    arguments += ["--model=tiny", *(f"--gin={binding}" for binding in t5_bindings())]
    assert dsi(*arguments, app=prepare_benchmark.app)[0] == 0
    return f"{bucket}/data"


@pytest.fixture
def gcloud(tmp_path, monkeypatch):
    """Makes a fake the only gcloud on the path. Takes its script, and returns its calls."""
    (tmp_path / "gcloud").write_text(FAKE_GCLOUD)
    (tmp_path / "gcloud").chmod(0o755)
    (tmp_path / "calls").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def install(**script):
        (tmp_path / "script").write_text(json.dumps(script))
        return lambda: [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]

    return install


def launch(dsi, actions, data, *extra):
    where = [
        "--name",
        "n",
        "--zone",
        "z",
        "--data-dir",
        data,
        "--model-dir",
        f"{data.removesuffix('data')}model",
    ]
    where += ["--poll", 0]
    return dsi(
        *actions.split(),
        *where,
        "--model",
        "small",
        "--pod",
        "small_v5e",
        *extra,
        app=launch_tpu.app,
    )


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


@pytest.mark.parametrize("pod", recipes.names("pods"))
def test_each_pod_divides_its_model_and_the_papers_batch(pod):
    model = pod.split("_")[0]
    _, run, tpu = resolve_pod("paper", model, pod, [], data_dir="a", model_dir="b")
    assert (run.batch_size, run.steps) == (128, 1_000_000)
    assert tpu.topology.startswith(pod.split("_")[1])


def test_launch_prints_commands_that_keep_paths_as_text(dsi, gcloud):
    calls, odd = gcloud(), "gs://bucket/it's $HOME; %x"
    status, out, _ = launch(dsi, "create smoke eval delete", odd, "--spot")
    create, *others, delete = (shlex.split(line) for line in out.splitlines() if line[0] != "#")
    assert (status, calls()) == (0, [])
    assert {"--accelerator-type=v5litepod-4", "--spot", "--zone=z"} < set(create)
    smoke, evaluate = (shlex.split(words[7]) for words in others if "setsid" in " ".join(words))
    assert {f"--data-dir={odd}", "--devices=4"} < set(smoke)
    assert f"--gin.DATA_DIR={odd!r}" in evaluate
    assert delete[4:7] == ["delete", "n", "--quiet"]


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("SEED=0", "missing or unfinished"),
        ("BATCH_SIZE=6", "a batch of 6 does not divide among the 4 copies"),
        ("CACHE_DIR='cache'", "CACHE_DIR is 'cache', which the workers cannot see"),
        ("Pod.model_parallel_submesh=(4,1,1,1)", "does not divide v5litepod-4"),
        ("Pod.slice='v9-8'", "no slice 'v9-8'"),
    ],
)
def test_launch_refuses_before_it_creates_a_slice(dsi, gcloud, data, binding, message):
    calls = gcloud()
    status, _, err = launch(dsi, "create train", data, "--run", "--gin", binding)
    assert (status, calls()) == (1, [])
    assert message in err


@pytest.fixture
def supervised(dsi, gcloud, monkeypatch):
    """Launches against a script. Returns the status, the notes, and all calls but the polls."""
    monkeypatch.setattr(launch_tpu, "open_inputs", lambda *_: mock.Mock())
    monkeypatch.setattr(supervisor, "_SILENT_POLLS", 4)

    def call(actions, **script):
        calls = gcloud(**script)
        status, _, err = launch(dsi, actions, "ram://bucket/data", "--run")
        return status, err, " ".join(v for v, *_ in calls() if v not in ("list", "status"))

    return call


RESTART = "stop scp pip start"
PASSING = "CREATING STARTING RESTARTING REIMAGING REPAIRING HIDING HIDDEN UNHIDING"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param({"status": ["running", "0\nrunning"]}, "", id="nothing happens"),
        pytest.param({"status": ["idle\n1"]}, RESTART, id="a reboot fails the others"),
        pytest.param({"status": ["running\nidle"]}, RESTART, id="a reboot hangs the others"),
        pytest.param({"status": ["1", "1", "1!", "1\nidle"]}, RESTART, id="a slow reboot"),
        pytest.param({"status": ["0!"] + ["!"] * 5 + ["idle"]}, RESTART, id="no worker answers"),
        pytest.param({"status": ["running!"] * 5}, "", id="one is silent while training goes on"),
        pytest.param(
            {"status": ["1!"] * 4 + ["idle"], "list": ["n READY"] * 5 + [""]},
            f"delete create {RESTART}",
            id="one never comes back",
        ),
        pytest.param(
            {"list": ["!", "n READY UNHEALTHY_MAINTENANCE", *(f"n {s}" for s in PASSING.split())]},
            "",
            id="states that pass",
        ),
        *(
            pytest.param(
                {"list": ["n READY", f"n {state}", "nn READY"], "status": ["1\nrunning", "idle"]},
                f"delete create {RESTART}",
                id=state,
            )
            for state in ("PREEMPTED", "TERMINATED", "UNKNOWN")
        ),
        pytest.param(
            {
                "list": ["n PREEMPTED", "n DELETING", "", "n PREEMPTED", ""],
                "delete": ["!"],
                "create": ["!"],
                "status": ["idle"],
            },
            f"delete create delete create {RESTART}",
            id="gcloud fails and its work is done",
        ),
        pytest.param(
            {"list": ["n PREEMPTED"] + [""] * 62, "create": ["!"] * 61, "status": ["idle"]},
            f"delete {'create ' * 62}{RESTART}",
            id="the zone is full",
        ),
    ],
)
def test_watch_sees_training_to_its_end(supervised, script, expected):
    status, _, changes = supervised("watch", **script)
    assert (status, changes) == (0, expected)


@pytest.mark.parametrize(
    ("action", "script", "expected"),
    [
        ("install", {"pip": ["!"]}, "scp pip delete create scp pip"),
        ("train", {"start": ["!"]}, "start delete create scp pip start"),
        ("smoke", {"status": ["idle"]}, f"start delete create {RESTART} log"),
        ("eval", {"status": ["idle"]}, f"start delete create {RESTART} log"),
    ],
)
def test_every_action_outlasts_a_preemption(supervised, action, script, expected):
    status, _, changes = supervised(action, list=["n PREEMPTED", ""], **script)
    assert (status, changes) == (0, expected)


@pytest.mark.parametrize(
    ("action", "script", "message", "expected"),
    [
        ("watch", {"status": ["1\nrunning"] * 3}, "training stopped (1, running)", "log delete"),
        ("smoke train", {"status": ["1"] * 3}, "smoke check stopped (1)", "start log delete"),
        ("install", {"scp": ["!"] * 3}, "scp", "scp scp scp delete"),
        (
            "watch",
            {"status": ["idle"] * 3, "pip": ["!"] * 3},
            "could not be restarted",
            f"{'stop scp pip ' * 3}delete",
        ),
        ("watch", {"list": ["n STOPPING", "n STOPPED"]}, "n was stopped; to go on", ""),
        ("watch", {"list": ["n DELETING", ""]}, "n does not exist; to go on", ""),
    ],
)
def test_what_will_not_mend_itself_ends_the_launch(supervised, action, script, message, expected):
    status, err, changes = supervised(f"{action} eval delete", **script)
    assert (status, changes) == (1, expected)
    assert message in err.splitlines()[-1]


def test_a_launch_that_evaluates_ends_with_the_scores(dsi, gcloud, data):
    gcloud()
    scores = json.dumps({"step": 5_000, "hits@1": 0.25, "hits@10": 0.5})
    remote.write_text(
        f"{data.removesuffix('data')}model/eval-test/inference_eval/dsi_queries-metrics.jsonl",
        scores,
    )
    status, out, notes = launch(dsi, "eval delete", data, "--run", "--short")
    assert status == 0, notes
    assert out.splitlines()[-1] == "test at step 5,000: Hits@1 25.0, Hits@10 50.0"


@pytest.mark.skipif(sys.platform != "linux", reason="workers run Linux, and have flock")
def test_the_workers_scripts_tell_an_end_from_a_reboot(tmp_path, monkeypatch):
    local = LocalSlice(tmp_path / "cloud")
    monkeypatch.setenv("PATH", local.environment()["PATH"])
    tpu = resolve_pod("paper", "tiny", "small_v5e", [], data_dir="a", model_dir="b")[2]
    vm = TpuVm(
        name="n", zone="z", project=None, tpu=tpu, spot=False, execute=True, scratch=tmp_path
    )
    failing = Job("job", "job", ["sh", "-c", 'echo "$0"; exit 7', "it's $HOME"])
    hanging = Job("job", "job", ["sleep", "600"])
    try:
        vm.create()
        vm.install()
        assert (vm.state(), vm.statuses(failing)) == ("READY", {"idle"})
        vm.on_workers(failing.start)
        vm.on_workers("flock job.lock true")
        assert vm.statuses(failing) == {"7"}
        assert (local.home(1) / "job.log").read_text() == "it's $HOME\n"
        assert vm.statuses(Job("other", "other", [])) == {"idle"}
        local.reboot(1)
        assert vm.statuses(failing) == {"7", "idle"}

        vm.on_workers(hanging.start)
        vm.on_workers(failing.start)
        assert vm.statuses(hanging) == {"running"}
        vm.on_workers(hanging.stop)
        assert vm.statuses(hanging) == {"idle"}
        local.preempt()
        assert (vm.state(), vm.statuses(hanging)) == ("PREEMPTED", {"silent"})
    finally:
        local.delete()


@pytest.mark.parametrize("changed", ["documents", "training queries", "tokenizer", "docids"])
def test_a_cache_of_other_data_is_refused(dsi, gcloud, data, changed):
    gcloud()
    stamp = json.loads(cache.stamp(StoredIndex.open(data).manifest)) | {changed: "other"}
    for kind in cache.KINDS:
        remote.write_text(f"{cache.task_dir(f'{data}/cache', kind)}/COMPLETED", json.dumps(stamp))
    assert f"differs from the data in: {changed};" in launch(dsi, "train", data, "--check")[2]


def test_the_sweep_prints_what_is_left_and_gathers_what_is_done(dsi, bucket):
    for seed, hits in ((0, 0.3), (1, 0.4)):
        folder = f"{bucket}/nq10k/runs/base-naive/seed-{seed}/eval-test/inference_eval"
        remote.write_text(
            f"{folder}/dsi_queries-metrics.jsonl", json.dumps({"step": 5, "hits@1": hits})
        )
    options = ["nq10k", "--root", bucket, "--seeds", 2, "--docid-table", "tables/titles.tsv"]

    more = ["--tfds-dir", "tfds", "--experiment", "docids", "--accept-counts"]
    lines = dsi("commands", *options, *more, app=sweep.app)[1].splitlines()
    assert sum("prepare_benchmark nq10k --tfds-dir tfds --accept-counts" in s for s in lines) == 4
    assert any("--docids tables/titles.tsv" in line for line in lines)
    training = [line for line in lines if "t5x.train" in line]
    assert len(training) == 6
    assert not any("base-naive" in line for line in training)

    rows = [line.split() for line in dsi("table", *options, app=sweep.app)[1].splitlines()]
    assert ["docids", "base-naive", "2/2", "35.0", "±", "7.1", "-", "-", "28.1", "48.0"] in rows
    assert ["sizes", "xxl-semantic", "0/2", "-", "-", "-", "48.5", "72.1"] in rows


def test_every_pod_command_of_the_sweep_is_one_that_launch_accepts(dsi, bucket):
    options = ["nq10k", "--root", bucket, "--tfds-dir", "tfds", "--tpu", "v5e", "--zone", "z"]
    commands = map(shlex.split, dsi("commands", *options, app=sweep.app)[1].splitlines())
    launches = [command[3:] for command in commands if "tools.launch_tpu" in command]
    assert len(launches) == 20
    for arguments in launches:
        assert " ".join(arguments).startswith("create install smoke train watch eval delete")
        arguments.remove("--run")
        assert dsi(*arguments, app=launch_tpu.app)[0] == 0


def nq_record(number, title, words):
    tokens = {"token": np.array([b"<p>", *words.encode().split()], object)}
    tokens["is_html"] = np.arange(len(tokens["token"])) == 0
    page = {"title": title.encode(), "tokens": tokens}
    return {"id": str(number).encode(), "question": {"text": b"Why?"}, "document": page}


def test_the_papers_rule_and_the_title_rule_for_nq():
    long = "Word " * 900
    pages = [("A", long + "one"), ("B", long.lower() + "two"), ("A", "Revised page")]
    pairs = [natural_questions.Pair.of(nq_record(i, *page)) for i, page in enumerate(pages)]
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
