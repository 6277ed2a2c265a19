"""What a kill leaves is the folder as it stood, so these tests copy it before every write."""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

from dsi_t5x import DsiError, Index
from dsi_t5x.store.manifest import read_manifest
from tests.dummies import TOPICS, build_pag, t5_bindings
from tests.stored.make import STORED

WRITES = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod"}
watchers = []
sys.addaudithook(lambda event, args: event in WRITES and watchers and watchers[0](event, args))


@contextlib.contextmanager
def moments(out):
    """Yields a list that gets a copy of `out` in each state that it passes through."""
    copies, states = [], set()

    def copy(event, args):
        if event == "open" and not (str(args[0]).startswith(str(out)) and args[2] & os.O_CREAT):
            return
        watchers.clear()
        state = frozenset((path, path.stat().st_size) for path in out.rglob("*"))
        if state not in states and out.exists():
            states.add(state)
            copies.append(shutil.copytree(out, out.with_name(f"moment-{len(copies)}")))
        watchers.append(copy)

    watchers.append(copy)
    try:
        yield copies
    finally:
        watchers.clear()


def held(folder):
    """The checksums of an index's documents, docids and weights, once it has opened."""
    Index.load(folder)
    files = read_manifest(folder).files
    return [files[name] for name in ("corpus.jsonl", "docids.tsv", "weights.safetensors")]


def cut_unfinished_files(folder):
    """A kill may also come in the middle of a file."""
    current = read_manifest(folder).build if (folder / "manifest.json").exists() else None
    for path in folder.glob("build-*/*"):
        if path.parent.name != current and path.is_file() and path.name != "dsi-inputs.json":
            os.truncate(path, path.stat().st_size // 2)


def remove(folder):
    with contextlib.suppress(DsiError):  # It is gone already, if the kill came after the commit.
        Index.load(folder).remove("comet")


def add(folder):
    Index.load(folder).add({"comet": "Ice that orbits the sun.", "tea": "Steep the leaves."})


@pytest.mark.parametrize("change", [remove, add])
def test_a_change_killed_at_any_write_leaves_a_whole_index_and_resumes(tmp_path, change):
    out = shutil.copytree(STORED / "version-2/pag", tmp_path / "index")
    before = held(out)
    with moments(out) as copies:
        change(out)
    after = held(out)
    assert before != after
    assert len(copies) > 20
    for folder in copies:
        cut_unfinished_files(folder)
        assert held(folder) in (before, after)
        change(folder)
        assert held(folder) == after
        assert len(list(folder.glob("*/corpus.jsonl"))) == 1


def test_a_first_build_killed_at_any_write_resumes(tmp_path, beir):
    with moments(out := tmp_path / "index") as copies:
        build_pag(beir, out, prepare_only=True)
    assert len(copies) > 15
    for folder in copies:
        cut_unfinished_files(folder)
        build_pag(beir, folder, prepare_only=True)
        assert held(folder) == held(out)


@pytest.mark.parametrize("room", [10, 1_000, 20_000])
def test_a_write_that_finds_no_room_harms_nothing(tmp_path, room):
    out = shutil.copytree(STORED / "version-2/pag", tmp_path / "index")
    before, limits = held(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(DsiError, match=r"File too large; .*make room"):
            Index.load(out).remove("comet")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert held(out) == before
    Index.load(out).remove("comet")
    assert len(Index.load(out)) == 11


def test_a_checkpoint_that_finds_no_room_ends_in_one_line(tmp_path):
    program = """
import resource, sys
from dsi_t5x.app.cli.commands import main
from dsi_t5x.app.store.checkpoints import Checkpoints

def save(*arguments, save=Checkpoints.save):
    print("Full.", file=sys.stderr)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5_000, 5_000))
    save(*arguments)

Checkpoints.save = save
main()
"""
    (corpus := tmp_path / "corpus.json").write_text(json.dumps(TOPICS))
    bindings = [*t5_bindings(), "Training.checkpoint_minutes=0.00001"]
    options = ["--model=tiny", "--docids=naive", "--steps=4", *(f"--gin={b}" for b in bindings)]
    command = [sys.executable, "-c", program, "index", corpus, "--out", tmp_path / "out", *options]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    lines = ended.stderr.partition("Full.\n")[2].splitlines()
    line, *others = [line for line in lines if not line.startswith(("Full.", "Step "))]
    assert not others, lines
    assert (ended.returncode, "File too large; any index there is as it was" in line) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("options", [["--model", "tiny"], ["--recipe", "pag"]])
def test_a_run_killed_three_times_ends_as_an_unbroken_one(tmp_path, beir, options):
    def start(name):
        command = [
            "index",
            beir,
            "--out",
            tmp_path / name,
            "--steps",
            "60",
            "--seed",
            "3",
            *options,
        ]
        often = ["--gin", "Training.checkpoint_minutes=0.002", "--gin", "Training.batch_size=8"]
        return subprocess.Popen(
            [sys.executable, "-m", "dsi_t5x", *command, *often], stderr=subprocess.PIPE, text=True
        )

    def saved():
        names = (path.name for path in tmp_path.glob("killed/build-*/checkpoints/*/*"))
        return max((int(name) for name in names if name.isdecimal()), default=0)

    start("unbroken").communicate()
    rng = random.Random(0)
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        process, step = start("killed"), saved()
        while saved() <= step and process.poll() is None:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.2))
        process.send_signal(number)
        notes = process.communicate()[1]
        assert process.returncode == -number, notes
        assert ("Saving step" in notes) == (number == signal.SIGTERM)
    assert "Resuming from step" in start("killed").communicate()[1]
    assert held(tmp_path / "killed") == held(tmp_path / "unbroken")
