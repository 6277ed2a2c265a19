"""tools.launch_tpu against a scripted gcloud, and the workers' scripts on this machine."""

import json
import os
import shlex
import signal
import subprocess
import sys
from unittest import mock

import pytest

from dsi_t5x import recipes
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.mixture import cache
from dsi_t5x.store import remote
from tests import dummies
from tests.tools.gcloud_double import LocalSlice
from tools import launch_tpu, prepare_benchmark
from tools.common import supervisor
from tools.common.t5x_job import T5xJob
from tools.common.tpu_vm import Job, TpuVm

# Logs its arguments, and answers from a script. An answer that ends in ! fails.
FAKE_GCLOUD = f"""#!{sys.executable} -S
import json, pathlib, sys
here, verb = pathlib.Path(__file__).parent, sys.argv[4]
kinds = {{"echo idle": "status", "setsid": "start", "tail -n": "log", "kill": "stop", "uv": "pip"}}
if sys.argv[3] == "queued-resources":
    verb = {{"list": "queue", "create": "request"}}.get(verb, verb)
elif verb in ("create", "delete"):
    verb += "-node"
if verb == "ssh":
    verb = next(kind for sign, kind in kinds.items() if sign in sys.argv[7])
with (here / "calls").open("a") as calls:
    print(json.dumps([verb, *sys.argv[5:]]), file=calls)
script = json.loads((here / "script").read_text())
usual = {{"list": "n READY HEALTHY", "queue": "n ACTIVE", "status": "0"}}
answer = script[verb].pop(0) if script.get(verb) else usual.get(verb, "")
(here / "script").write_text(json.dumps(script))
print(answer.removesuffix("!"))
sys.exit(answer.endswith("!"))
"""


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


def launch(dsi, actions, data, *extra, model=("--model=small",)):
    where = ["--name=n", "--zone=z", "--poll=0", "--pod=small_v5e", *model]
    where += [f"--data-dir={data}", f"--model-dir={data.removesuffix('data')}model"]
    return dsi(*actions.split(), *where, *extra, app=launch_tpu.app)


def job(model, pod):
    return T5xJob(model=model, recipe="paper", pod=pod, data_dir="a", model_dir="b")


def started(printed):
    """The words of each command that the workers would be told to start."""
    lines = (shlex.split(line) for line in printed.splitlines() if "setsid" in line)
    return [shlex.split(words[7]) for words in lines]


@pytest.mark.parametrize("pod", recipes.names("pods"))
def test_each_pod_divides_its_model_and_the_papers_batch(pod):
    model = pod.split("_")[0]
    run, tpu = job(model, pod).resolve()[1], job(model, pod).slice()
    assert (run.batch_size, run.steps) == (128, 1_000_000)
    assert tpu.name.replace("v5litepod", "v5e").startswith(f"{pod.split('_')[1]}-")


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        ("xxl_v4", ("v4-64", "v4:2x4x4", 32, "tpu-ubuntu2204-base")),
        ("xxl_v5e", ("v5litepod-64", "v5e:8x8", 64, "v2-alpha-tpuv5-lite")),
        ("xxl_v5p", ("v5p-32", "v5:2x2x4", 16, "v2-alpha-tpuv5")),
        ("xxl_v6e", ("v6e-32", "v6e:4x8", 32, "v2-alpha-tpuv6e")),
    ],
)
def test_a_slice_has_the_shape_and_image_that_google_lists(pod, expected):
    tpu = job("xxl", pod).slice()
    assert (tpu.name, tpu.topology, tpu.chips, tpu.runtime) == expected


def test_launch_prints_commands_that_keep_paths_as_text(dsi, gcloud):
    calls, odd = gcloud(), "gs://bucket/it's $HOME; %x"
    status, out, _ = launch(dsi, "create smoke eval delete", odd, "--spot")
    create, *_, delete = (shlex.split(line) for line in out.splitlines() if line[0] != "#")
    assert (status, calls()) == (0, [])
    assert create[3:6] == ["queued-resources", "create", "n"]
    assert {"--node-id=n", "--accelerator-type=v5litepod-4", "--spot", "--zone=z"} < set(create)
    assert "--runtime-version=v2-alpha-tpuv5-lite" in create
    smoke, evaluate = started(out)
    assert {f"--data-dir={odd}", "--devices=4"} < set(smoke)
    assert f"--gin.DATA_DIR={odd!r}" in evaluate
    assert delete[3:8] == ["queued-resources", "delete", "n", "--force", "--quiet"]


def test_each_binding_goes_to_the_programs_that_apply_it(dsi):
    training = "WARMUP_STEPS=10", "PERIOD=5", "train.stats_period=1"
    both, scoring = ("Tasks.query_length=9",), ("evaluate.output_dir='gs://b/e'",)
    bindings = (f"--gin={binding}" for binding in (*training, *both, *scoring))
    out = launch(dsi, "train eval", "gs://bucket/data", *bindings)[1]
    given = [{w.partition("=")[2] for w in ws if "gin_bindings" in w} for ws in started(out)]
    assert given == [{*training, *both}, {*both, *scoring}]


def test_the_schedule_takes_the_bindings_of_its_own_run_file(dsi):
    status = lambda *extra: launch(dsi, "train", "gs://bucket/data", *extra)[0]
    for_short, for_long = "--gin=Training.warmup=0.1", "--gin=WARMUP_STEPS=10"
    assert (status("--short", for_short), status(for_long)) == (0, 0)
    assert (status("--short", for_long), status(for_short)) == (1, 1)


@pytest.mark.parametrize(
    ("options", "run_file", "expected"),
    [
        ("--recipe=tiger", "train_short", "BATCH_SIZE=256 USE_CACHED_TASKS=True PERIOD=5000"),
        ("--recipe=tiger --short", "train_short", "BATCH_SIZE=256"),
        ("--recipe=tiger --gin=LEARNING_RATE=0.5", "train", "BATCH_SIZE=256 LEARNING_RATE=0.5"),
        (
            "--recipe=tiger --gin=WARMUP_STEPS=3",
            "train",
            "BATCH_SIZE=256 LEARNING_RATE=0.025 WARMUP_STEPS=3",
        ),
        ("--recipe=paper", "train", ""),
    ],
)
def test_the_schedule_is_the_recipes_unless_another_is_bound(dsi, options, run_file, expected):
    options = *options.split(), "--gin=TRAIN_STEPS=9"
    status, out, notes = launch(dsi, "train", "gs://bucket/data", *options)
    assert status == 0, notes
    [words] = started(out)
    assert f"--gin_file=gin/runs/{run_file}.gin" in words
    bound = {word.partition("=")[2] for word in words if "gin_bindings" in word}
    assert bound == {*expected.split(), "TRAIN_STEPS=9"}


def test_the_model_is_the_data_folders_unless_it_is_named(dsi, data):
    status, out, notes = launch(dsi, "train", data, model=())
    assert status == 1
    assert "prepared for random weights, and the pod small_v5e is for small; choose" in notes
    unnamed = T5xJob(model=None, recipe="paper", pod=None, data_dir=data, model_dir="b")
    ours, theirs = (
        unnamed.completed().resolve()[0],
        StoredIndex.open(data).manifest.settings,
    )
    assert (ours.pretrained, ours.network.emb_dim) == (theirs.pretrained, 64)
    status, out, _ = launch(dsi, "train", data)
    assert "--gin_file=gin/models/small.gin" in started(out)[0]


def test_an_encoder_keeps_its_folders_model_and_its_recipes_batch(dsi, gcloud, beir, bucket):
    arguments = "mine", "--folder", beir, "--recipe=pag", "--model", dummies.folder()
    arguments += "--gin=Encoder.max_length=64", "--gin=Codes.size=4", "--out", f"{bucket}/data"
    assert dsi(*arguments, app=prepare_benchmark.app)[0] == 0
    calls = gcloud()
    refusal = launch(dsi, "create", f"{bucket}/data", "--recipe=pag", "--run", model=())[2]
    assert "too few queries for pag to train by itself; give --gin TRAIN_STEPS=N" in refusal
    pag = T5xJob(
        model=None,
        recipe="pag",
        pod=None,
        data_dir=f"{bucket}/data",
        model_dir="b",
        bindings=("TRAIN_STEPS=7",),
    )
    settings, run, _ = pag.completed().resolve()
    assert (settings.pretrained.weights, run.batch_size) == (str(dummies.folder()), 32)
    # The workers would refuse to train a T5 on this folder.
    status, _, notes = launch(dsi, "create", f"{bucket}/data", "--run", "--short", "--recipe=qg")
    assert (status, calls()) == (1, [])
    assert "prepare it with" in notes
    status, _, notes = launch(dsi, "create", f"{bucket}/data", "--run", "--short", model=())
    assert (status, calls()) == (1, [])
    assert "give its --recipe" in notes


def test_the_steps_and_batch_are_the_recipes_unless_they_are_bound(dsi, data):
    told = lambda *extra: launch(dsi, "train", data, *extra)[2]
    assert "1,000,000 steps of 128 examples" in told()
    assert "100 steps of 32 examples" in told("--recipe=keywords")
    assert "160 steps of 4 examples" in told("--recipe=keywords", "--gin=BATCH_SIZE=4")
    assert "9 steps of 32 examples" in told("--recipe=keywords", "--gin=TRAIN_STEPS=9")


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("SEED=0", "missing or unfinished"),
        ("BATCH_SIZE=6", "a batch of 6 does not divide among the 4 copies"),
        ("CACHE_DIR='cache'", "CACHE_DIR is 'cache', which the workers cannot see"),
        ("Pod.model_parallel_submesh=(4,1,1,1)", "does not divide v5litepod-4"),
        ("Pod.slice='v9-8'", "no slice 'v9-8'"),
        ("QUERIES='gs://b/q'", "QUERIES is for t5x.infer"),
        ("Clustering.c=10", "Clustering.c"),
        ("Training.epochs=3", "Training.epochs"),
        ("WARMUP=3", "WARMUP"),
        ("Run.model_dir='gs://b/m'", "MODEL_DIR would do nothing"),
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
    monkeypatch.setattr(T5xJob, "open_inputs", lambda *_: mock.Mock())
    monkeypatch.setattr(supervisor, "_SILENT_POLLS", 4)

    def call(actions, **script):
        calls = gcloud(**script)
        status, _, err = launch(dsi, actions, "ram://bucket/data", "--run")
        return status, err, " ".join(v for v, *_ in calls() if v not in ("list", "queue", "status"))

    return call


WAITING = "n WAITING_FOR_RESOURCES"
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
            {
                "status": ["1!"] * 4 + ["idle"],
            },
            f"delete request {RESTART}",
            id="one never comes back",
        ),
        pytest.param(
            {"list": ["!", "n READY UNHEALTHY_MAINTENANCE", *(f"n {s}" for s in PASSING.split())]},
            "",
            id="states that pass",
        ),
        *(
            pytest.param(
                {"list": ["n READY", f"n {state}"], "status": ["1\nrunning", "idle"]},
                f"delete request {RESTART}",
                id=state,
            )
            for state in ("PREEMPTED", "TERMINATED", "UNKNOWN")
        ),
        pytest.param(
            {
                "list": ["n PREEMPTED", "n DELETING", "", ""],
                "queue": ["n ACTIVE", "n DELETING", "", "n ACCEPTED"],
                "delete": ["!", "!"],
                "request": ["!"],
                "status": ["idle"],
            },
            f"delete delete request {RESTART}",
            id="gcloud fails and its work is done",
        ),
        pytest.param(
            {
                "list": [""] * 8,
                "queue": ["n SUSPENDING", *["n SUSPENDED SERVICE"] * 2, *[WAITING] * 6],
                "status": ["idle"],
            },
            f"delete request {RESTART}",
            id="Google takes the slice back, and the zone is full",
        ),
    ],
)
def test_watch_sees_training_to_its_end(supervised, script, expected):
    status, _, changes = supervised("watch", **script)
    assert (status, changes) == (0, expected)


@pytest.mark.parametrize(
    ("action", "script", "expected"),
    [
        ("install", {"pip": ["!"]}, "scp pip delete request scp pip"),
        ("train", {"start": ["!"]}, "start delete request scp pip start"),
        ("smoke", {"status": ["idle"]}, f"start delete request {RESTART} log"),
        ("eval", {"status": ["idle"]}, f"start delete request {RESTART} log"),
    ],
)
def test_every_action_outlasts_a_preemption(supervised, action, script, expected):
    status, _, changes = supervised(action, list=["n PREEMPTED"], **script)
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
        (
            "watch",
            {"list": ["n DELETING", "nn READY"], "queue": [""]},
            "n does not exist; to go on",
            "",
        ),
        ("watch", {"list": [""], "queue": ["n SUSPENDED USER"]}, "n was deleted; to go on", ""),
    ],
)
def test_what_will_not_mend_itself_ends_the_launch(supervised, action, script, message, expected):
    status, err, changes = supervised(f"{action} eval delete", **script)
    assert (status, changes) == (1, expected)
    assert message in err.splitlines()[-1]


@pytest.mark.parametrize(
    ("queue", "script", "status", "expected"),
    [
        pytest.param(["", *[WAITING] * 6, "n PROVISIONING"], {}, 0, "request", id="a stock-out"),
        pytest.param(["n SUSPENDED"] * 2, {}, 0, "delete request", id="a spent request is left"),
        pytest.param([WAITING], {}, 1, "", id="the name is taken"),
        pytest.param([""] * 4, {"request": ["!"] * 3}, 1, "request request request", id="refused"),
        pytest.param(
            ["", *["n FAILED"] * 6],
            {},
            1,
            "request describe delete " * 2 + "request describe delete",
            id="the request keeps failing",
        ),
        pytest.param(["", WAITING, ""], {}, 1, "request", id="somebody withdraws it"),
    ],
)
def test_create_waits_in_the_queue(supervised, queue, script, status, expected):
    looks = len(queue) - expected.count("delete")
    result = supervised("create", list=[""] * looks, queue=queue, **script)
    assert (result[0], result[2]) == (status, expected)


@pytest.mark.parametrize(
    ("script", "status", "expected"),
    [
        ({"list": [""], "queue": [WAITING] * 2}, 0, "delete"),
        ({"list": ["n CREATING"] * 5, "delete": ["!"] * 4}, 0, "delete " * 4 + "delete"),
        ({"queue": [""]}, 0, "delete-node"),
        ({"delete": ["!"] * 3}, 1, "delete delete delete"),
        ({"list": [""], "queue": [""]}, 1, ""),
    ],
)
def test_delete_leaves_nothing_or_says_so(supervised, script, status, expected):
    result = supervised("delete", **script)
    assert (result[0], result[2]) == (status, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="workers run Linux")
def test_a_launch_that_is_hung_up_on_withdraws_its_request(beir, tmp_path):
    cloud = LocalSlice(tmp_path / "cloud")
    environment = cloud.environment()
    cloud.run_out_of_stock(polls=1_000)
    dummies.build_t5(beir, tmp_path / "data", docids="naive", prepare_only=True)
    command = [sys.executable, "-m", "tools.launch_tpu", "create", "--run", "--short", "--name=n"]
    command += ["--zone=z", "--model=tiny", "--pod=small_v5e"]
    command += [f"--data-dir=file://{tmp_path}/data", f"--model-dir=file://{tmp_path}/model"]
    command = ["env", "--default-signal=HUP", *command]  # The tests may be running under nohup.
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        assert any("WAITING_FOR_RESOURCES" in line for line in process.stderr)
        assert cloud.request == "n"
        process.stderr.close()
        process.send_signal(signal.SIGHUP)
    assert (cloud.request, cloud.state) == (None, None)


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
    vm = TpuVm(name="n", zone="z", project=None, execute=True, scratch=tmp_path)
    failing = Job("job", "job", ["sh", "-c", 'echo "$0"; exit 7', "it's $HOME"])
    hanging = Job("job", "job", ["sleep", "600"])
    try:
        vm.request(job("tiny", "small_v5e").slice(), spot=False)
        assert vm.state() == "PROVISIONING"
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
