import gc
import importlib.util
import json
import os
import signal
import sys
from pathlib import Path

import filelock
import hypothesis
import jax
import pytest

import tests.shapes  # noqa: F401

# isort: split
from dsi_t5x import Document
from dsi_t5x.app.cli import commands
from dsi_t5x.command_line import run
from dsi_t5x.memory import keep_freed_memory
from tests import dummies
from tests.dummies import TOPICS, build_t5

os.environ["JAX_PLATFORMS"] = "cpu"
jax.config.update("jax_platforms", "cpu")
# XLA's older way to compile fused operations takes a third off the tests' time.
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("NO_GCE_CHECK", "true")
keep_freed_memory()
dummies.folder()  # Before xdist starts its workers.
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

TRAIN = {"t1": ("what erupts lava", "volcano"), "t2": ("how does dough rise", "bread")}
DEV = {"v1": ("lamp that warns ships", "lighthouse")}
TEST = {
    "q1": ("lava and ash erupt", "volcano"),
    "q2": ("workers gather nectar", "honey bee"),
    "q3": ("pedals drive a chain", "bicycle"),
}


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture(scope="session")
def documents():
    return [Document(name, text, name.title()) for name, text in TOPICS.items()]


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """Calls `build` on the folder of that name, unless another of xdist's workers has."""

    def get(name, build):
        base = tmp_path_factory.getbasetemp()
        folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"shared-{name}"
        with filelock.FileLock(f"{folder}.lock"):
            if not (folder / "manifest.json").exists():
                build(folder)
        return folder

    return get


@pytest.fixture(scope="session")
def beir(tmp_path_factory, documents):
    folder = tmp_path_factory.mktemp("beir")
    corpus = [{"_id": d.id, "title": d.title, "text": d.text} for d in documents]
    write_jsonl(folder / "corpus.jsonl", corpus)
    queries = [{"_id": name, "text": text} for name, (text, _) in (TRAIN | DEV | TEST).items()]
    write_jsonl(folder / "queries.jsonl", queries)
    (folder / "qrels").mkdir()
    for split, judged in {"train": TRAIN, "dev": DEV, "test": TEST}.items():
        rows = "".join(f"{query}\t{name}\t1\n" for query, (_, name) in judged.items())
        (folder / "qrels" / f"{split}.tsv").write_text("query-id\tcorpus-id\tscore\n" + rows)
    return folder


@pytest.fixture(scope="session")
def tiny():
    """Options under which a network with random weights learns a dozen documents in seconds."""
    return {"steps": 80, "docids": "naive"}


@pytest.fixture(scope="session")
def trained(shared_folder, beir, tiny):
    """The folder of a trained index. A test that changes it must copy it first."""
    return shared_folder("trained", lambda out: build_t5(beir, out, **tiny))


@pytest.fixture(scope="session")
def pag(shared_folder, beir):
    """The folder of an untrained `pag` index. A test that changes it must copy it first."""
    return shared_folder("untrained-pag", lambda out: dummies.build_pag(beir, out))


@pytest.fixture(scope="session", autouse=True)
def compile_quickly(pytestconfig):
    """Compiling is most of a test's time, here and in the processes that tests start."""
    for name, value in {
        "jax_compilation_cache_dir": str(pytestconfig.cache.mkdir("compiled")),
        "jax_compilation_cache_max_size": 2**30,  # With a bound, JAX locks the folder.
        "jax_persistent_cache_min_compile_time_secs": 0.1,
        "jax_disable_most_optimizations": True,
    }.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture
def optimised():
    """For a test that spends longer running its programs than compiling them."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(scope="session")
def tokenizer():
    from dsi_t5x.nn.tokenizer import Tokenizer

    return Tokenizer.from_pretrained("google-t5/t5-small")


@pytest.fixture(scope="session")
def data_dir():
    if "DSI_DATA_DIR" not in os.environ:
        pytest.skip("DSI_DATA_DIR is not set")
    return Path(os.environ["DSI_DATA_DIR"])


@pytest.fixture(scope="module", autouse=True)
def free_compiled_programs():
    """Each program takes many memory maps, and XLA aborts at Linux's usual limit of 65,530."""
    if (maps := Path("/proc/self/maps")).exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def dsi(monkeypatch, capsys):
    """Runs a command in this process, and returns its status, its output and its notes."""

    def call(*arguments, app=commands.app):
        monkeypatch.setattr(sys, "argv", ["dsi", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            run(app)
        return ended.value.code or 0, *capsys.readouterr()

    return call


def pytest_ignore_collect(collection_path, config):
    """`pytest -m t5x` checks an installation that lacks the extras which other tests import."""
    if config.option.markexpr == "t5x" and collection_path.match("test_*.py"):
        return "mark.t5x" not in collection_path.read_text() or None
    return None


def pytest_collection_modifyitems(items):
    if importlib.util.find_spec("t5x") is None:
        for item in items:
            if item.get_closest_marker("t5x"):
                item.add_marker(pytest.mark.skip(reason="T5X is not installed"))
