"""Runs of the real T5X, each a process of its own, started as the manual starts them."""

import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dsi_t5x import Index

CHECKOUT = Path(__file__).parents[2]


class T5x:
    """A tiny T5, or a network on MiniLM, on a data folder."""

    def __init__(self, data_dir, model_dir, bindings=(), run="train_short", recipe="paper"):
        self.data_dir, self.model_dir, self.bindings, self.run = data_dir, model_dir, bindings, run
        self.recipe = recipe

    def start(self, program, *bindings, env=None, through=(), files=()):
        ours = [
            f"recipes/{self.recipe}",
            "models/minilm" if self.recipe == "pag" else "models/tiny",
            f"runs/{self.run if program == 'train' else program}",
        ]
        folders = [f"DATA_DIR={str(self.data_dir)!r}", f"MODEL_DIR={str(self.model_dir)!r}"]
        command = [
            *(sys.executable, "-m", *through, f"t5x.{program}"),
            *(f"--gin_file=gin/{name}.gin" for name in ours),
            *(f"--gin_file={file}" for file in files),
            *(f"--gin.{binding}" for binding in (*folders, *self.bindings, *bindings)),
        ]
        self.model_dir.mkdir(exist_ok=True)
        log = self.model_dir / f"{program}-{len(list(self.model_dir.glob('*.log')))}.log"
        env = os.environ | {"XLA_FLAGS": ""} | (env or {})  # Ours change how a resumed run rounds.
        with log.open("w") as file:
            process = subprocess.Popen(command, cwd=CHECKOUT, env=env, stdout=file, stderr=file)
        process.log = log
        return process

    def start_on_two_hosts(self, program):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        env = {"JAX_COORDINATOR_BIND_ADDRESS": address}
        through = ["tools.on_hosts", f"--address={address}", "--count=2"]
        return [self.start(program, env=env, through=[*through, f"--index={i}"]) for i in "01"]

    def kill_after(self, step, *processes):
        """Kills the processes once they have saved that step."""
        try:
            while not (self.model_dir / f"checkpoint_{step}").exists():
                for process in processes:
                    assert process.poll() is None, process.log.read_text()[-5_000:]
                time.sleep(0.02)
        finally:
            for process in processes:
                process.kill()
                process.wait()

    def sharding(self, weight):
        """The mesh axes that T5X split a weight's rows and columns along."""
        info = (self.model_dir / "model-info.txt").read_text()
        return re.search(rf"^Variable {weight} .* partition spec (.*)$", info, re.MULTILINE)[1]

    @staticmethod
    def finish(*processes):
        try:
            for process in processes:
                assert process.wait(timeout=900) == 0, process.log.read_text()[-5_000:]
        finally:
            for process in processes:
                process.kill()


@pytest.fixture(scope="session")
def t5x():
    return T5x


@pytest.fixture(scope="session")
def prepared(tmp_path_factory, beir):
    folder = tmp_path_factory.mktemp("prepared")
    Index.build(beir, folder, model="tiny", docids="naive", prepare_only=True)
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory, beir, tiny):
    """With the tokenizer that `gin/models/tiny.gin` names."""
    folder = tmp_path_factory.mktemp("trained")
    Index.build(beir, folder, model="tiny", **tiny)
    return folder
