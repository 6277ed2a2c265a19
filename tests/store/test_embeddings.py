import numpy as np
import pytest

from dsi_t5x.app.store import embeddings
from dsi_t5x.app.store.embeddings import EmbeddingShards, Work
from dsi_t5x.nn.embedder import Embedder
from tools import build_docids

TEXTS = ["The cat purrs.", "Shares fell today.", "A kitten meows.", "The stock market rose."]


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(embeddings, "_TEXTS_A_SHARD", 2)


def test_only_missing_or_changed_shards_are_embedded(tmp_path):
    def compute(texts, whole, advance):
        computed.append(texts)
        return np.array([[len(text)] for text in texts], np.float32)

    def interrupted():
        yield from TEXTS[:3]
        raise KeyboardInterrupt

    shards, computed = EmbeddingShards(Work(str(tmp_path)), "encoder", compute), []
    with pytest.raises(KeyboardInterrupt):
        shards.embed(interrupted, 4)
    for texts in (TEXTS, changed := [*TEXTS[:3], "Bonds are dull."]):
        assert shards.embed(texts.__iter__, 4)[:, 0].tolist() == [len(text) for text in texts]
    assert computed == [TEXTS[:2], TEXTS[2:], changed[2:]]


@pytest.mark.parametrize(
    "options",
    [[], pytest.param(["--pipeline-option=--direct_num_workers=2"], marks=pytest.mark.t5x)],
    ids=["here", "beam"],
)
def test_the_tool_puts_like_documents_under_one_prefix(dsi, tmp_path, monkeypatch, options):
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(f'{{"id": {i}, "text": "{t}"}}\n' for i, t in enumerate(TEXTS)))
    if options:
        options.append("--pipeline-option=--direct_running_mode=multi_processing")
        monkeypatch.setattr(Embedder, "embed_tokens", None)  # So only the workers can embed.
    settings = ["--gin", "Clustering.k=2", "--gin", "Clustering.c=2"]
    out = tmp_path / "docids.tsv"
    assert dsi(corpus, "--out", out, *settings, *options, app=build_docids.app)[0] == 0
    cat, shares, kitten, market = (line.split()[1] for line in out.read_text().splitlines()[1:])
    assert cat == kitten != shares == market
    assert [path.suffix for path in (tmp_path / "docids.tsv.embeddings").iterdir()] == [".npy"] * 2
