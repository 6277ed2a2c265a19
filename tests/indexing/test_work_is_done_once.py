import collections
import shutil

import pytest
import safetensors

from dsi_t5x.docids.trie import Trie
from dsi_t5x.nn import hub
from dsi_t5x.nn.embedder import Embedder
from dsi_t5x.nn.tokenizer import Tokenizer
from dsi_t5x.store import integrity
from tests.dummies import build_pag
from tests.stored.make import STORED


@pytest.fixture
def spy(monkeypatch):
    """Counts the items that `note` makes of each call's arguments."""

    def watch(owner, name, note):
        seen, real = collections.Counter(), getattr(owner, name)

        def noting(*args):
            args = [list(a) if isinstance(a, collections.abc.Iterator) else a for a in args]
            seen.update(note(*args))
            return real(*args)

        monkeypatch.setattr(owner, name, noting)
        return seen

    return watch


def test_a_build_tokenises_and_encodes_each_text_once(spy, beir, documents, tmp_path):
    texts = spy(Tokenizer, "encode_with_unknown_shares", lambda self, texts: texts)
    tries = spy(Trie, "build", lambda *_: ["trie"])
    weights = spy(hub, "read_weights", lambda *_: ["encoder"])
    embedded = spy(Embedder, "embed_tokens", lambda self, tokens, *_: map(tuple, tokens))
    build_pag(beir, tmp_path)
    assert [texts[document.content] for document in documents] == [1] * 12
    assert (tries["trie"], weights["encoder"]) == (1, 1)
    assert list(embedded.values()) == [1] * (12 + 2)  # Documents and training queries.


@pytest.mark.parametrize(("command", "loads"), [("add", 1), ("info", 0)])
def test_a_command_reads_each_file_once(spy, dsi, monkeypatch, tmp_path, command, loads):
    class Spied:
        def __init__(self, path, framework, real=safetensors.safe_open):
            self.file = real(path, framework)

        def __getattr__(self, name):
            return getattr(self.file, name)

        def get_tensor(self, name):
            tensors.append(name)
            return self.file.get_tensor(name)

    folder, tensors = shutil.copytree(STORED / "version-2/pag", tmp_path / "index"), []
    (tmp_path / "tea.txt").write_text("Steep the leaves.")
    monkeypatch.setattr(safetensors, "safe_open", Spied)
    checksums = spy(integrity, "checksum", lambda path: [path])
    assert dsi(command, folder, *[tmp_path / "tea.txt"] * loads)[0] == 0
    assert set(checksums.values()) == {1}
    assert tensors.count("centre") == loads
