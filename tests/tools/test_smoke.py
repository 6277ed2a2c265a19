"""What the smoke check says before it reaches T5X, and about programs that fail."""

import os

import pytest

from dsi_t5x import DsiError, Index
from tools import smoke
from tools.common.t5x_job import T5xJob


@pytest.fixture(scope="module")
def data(tmp_path_factory, documents):
    folder = tmp_path_factory.mktemp("data")
    Index.build(documents, folder, model="tiny", docids="naive", prepare_only=True)
    return folder


@pytest.fixture
def check(dsi, data):
    def call(model_dir, *extra):
        where = ("--data-dir", data, "--model-dir", model_dir)
        status, out, err = dsi("--model", "tiny", *where, *extra, app=smoke.app)
        assert (status, out) == (1, "")
        return err.splitlines()[-1]

    return call


def test_a_missing_cache_names_the_tool_that_makes_it(check, tmp_path):
    assert "run python -m tools.cache_tasks" in check(tmp_path)


def test_a_folder_that_cannot_be_written_names_the_grant(check, tmp_path):
    (tmp_path / "file").touch()
    assert "roles/storage.objectAdmin" in check(tmp_path / "file", "--short")


def test_too_few_devices_are_refused_and_the_model_folder_is_as_it_was(check, tmp_path):
    (tmp_path / "checkpoint_5").mkdir()
    assert "sees 1 cpu device on 1 host, and not 4;" in check(tmp_path, "--short", "--devices", 4)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint_5"]


def test_a_folder_that_the_hosts_do_not_share_is_refused(check, tmp_path, monkeypatch):
    second = '{"index": 1, "hosts": 2, "devices": 2, "kind": "cpu", "token": -1}'
    monkeypatch.setattr(smoke.Host, "run", lambda *_: smoke.roll_call.MARK + second)
    assert "a folder that all hosts share" in check(tmp_path, "--short")


@pytest.mark.parametrize(
    ("program", "minutes", "message"),
    [
        ("import absent", 1, "status 1; install T5X"),
        ("raise RuntimeError('RESOURCE_EXHAUSTED: hbm')", 1, "lower BATCH_SIZE"),
        ("import os; os.kill(os.getpid(), 9)", 1, "lower BATCH_SIZE"),
        ("exit('error: no weights; name some')", 1, "^no weights; name some$"),
        ("exit(3)", 1, "status 3; check the --gin bindings"),
        ("import time; time.sleep(60)", 0, "raise --minutes"),
    ],
)
def test_a_failed_program_names_a_remedy(tmp_path, program, minutes, message):
    (tmp_path / "program.py").write_text(program)
    host = smoke.Host([], os.environ | {"PYTHONPATH": str(tmp_path)}, minutes)
    with pytest.raises(DsiError, match=message):
        host.run("train", ["program"])


def test_the_forecast_counts_steps_and_checkpoints_but_not_compilation():
    timers = {"steps_per_second": 4, "checkpoint_seconds": 20, "evaluate_seconds": 16}
    summaries = {f"timing/{k}": v for k, v in (timers | {"compilation_seconds": 900}).items()}
    said = smoke.forecast(summaries, steps=144_000, period=1_440)
    assert "A step takes 0.250 s" in said
    assert "about 11.00 hours" in said


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (128, 1_000_000, 5_000)),
        ({"short": True}, (16, 600, 200)),
        ({"short": True, "bindings": ("PERIOD=7", "train.stats_period=1")}, (16, 600, 7)),
    ],
)
def test_a_runs_length_is_known_without_t5x(options, expected):
    job = T5xJob(model="tiny", recipe="paper", pod=None, data_dir="a", model_dir="b", **options)
    _, run, period = job.resolve()
    assert (run.batch_size, run.steps, period) == expected
