"""Each call sees one whole index, which is the latest."""

import concurrent.futures
import shutil
import subprocess
import sys
import threading

import pytest

from dsi_t5x import DsiError, Index
from tests.dummies import TOPICS, build_pag

WRITER = """
import sys
from dsi_t5x import Index
from tests.dummies import TOPICS, build_pag
index = Index.load(sys.argv[1])
for n in range(100):
    if n % 10 == 9:
        build_pag(dict(list(TOPICS.items())[:: n % 20 // 10 * 2 - 1]), sys.argv[1], overwrite=True)
    elif n % 10 % 2:
        index.remove(f"brief {n - 1}")
    else:
        index.add({f"brief {n}": "Briefly here."})
    print(n, flush=True)
"""


@pytest.fixture
def folder(shared_folder, tmp_path):
    return shutil.copytree(
        shared_folder("topics", lambda out: build_pag(TOPICS, out)), tmp_path / "a"
    )


def test_threads_search_through_another_processes_hundred_changes(folder):
    index, done, finished = Index.load(folder), [-1], threading.Event()

    def search():
        count = 0
        while not finished.wait(0.02):
            known, hits = done[0], index.search("checkmated king", 20)
            assert (hits[0].id, hits[0].text) == ("chess", TOPICS["chess"])
            assert {hit.id for hit in hits} >= TOPICS.keys()
            assert all(int(hit.id[6:]) >= known for hit in hits if hit.id not in TOPICS)
            count += 1
        return count

    command = [sys.executable, "-c", WRITER, folder]
    with concurrent.futures.ThreadPoolExecutor() as threads:
        searches = [threads.submit(search) for _ in range(3)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as writer:
            for line in writer.stdout:
                done[0] = int(line)
        finished.set()
    assert all(future.result() for future in searches)
    assert done == [99]


def test_an_index_stays_with_its_folder(folder, trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path / "elsewhere/a")
    monkeypatch.chdir(tmp_path)
    index = Index.load("a")
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert index.info()["recipe"] == "pag"
    shutil.rmtree(folder)
    assert index.search("checkmated")[0].id == "chess"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.add({"a": "b"}, minutes="5"), "minutes is '5'"),
        (lambda index: index.add({"a": "b"}, steps=True), "steps is True"),
        (lambda index: index.add({"a": "b"}, columns="text"), "give a dict"),
        (lambda index: index.add({"a": "b"}, encoding="klingon"), "no encoding 'klingon'"),
        (lambda index: index.sync(), "records no source"),
        (lambda index: index.search("a", where="team=ops"), "give a dict"),
        (lambda index: index.search("a", k=True), "k is True"),
        (lambda index: index.search_many(None), "takes a list of texts"),
        (lambda index: Index.load(None), "folder is None"),
        (lambda index: Index.build(["a"], "x", gin=5), "gin is 5"),
    ],
)
def test_a_wrong_argument_is_a_dsi_error(folder, call, message):
    with pytest.raises(DsiError, match=message):
        call(Index.load(folder))


def test_a_read_only_folder_is_a_dsi_error(folder, monkeypatch):
    def refuse(path, *_, **__):
        raise PermissionError(13, "Permission denied", str(path))

    index = Index.load(folder)
    monkeypatch.setattr("pathlib.Path.mkdir", refuse)  # Modes do not stop the superuser.
    with pytest.raises(DsiError, match="Permission denied"):
        index.remove("chess")
