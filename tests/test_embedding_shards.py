import numpy as np
import pytest

from dsi_t5x.evaluation.baselines import DUAL_ENCODER
from dsi_t5x.model import embedder
from dsi_t5x.model.embedder import Embedder
from dsi_t5x.store.embeddings import EmbeddingShards
from tools import build_docids

TEXTS = ["The cat purrs.", "Shares fell today.", "A kitten meows.", "The stock market rose."]


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(embedder, "_TEXTS_A_SHARD", 2)


def test_only_missing_or_changed_shards_are_embedded(tmp_path):
    real, loads = Embedder.from_pretrained(DUAL_ENCODER), []
    shards = EmbeddingShards(str(tmp_path), DUAL_ENCODER, lambda: loads.append(1) or real)

    def interrupted():
        yield from TEXTS[:3]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shards.embed(interrupted(), 4)
    assert len(loads) == 1
    np.testing.assert_array_equal(shards.embed(TEXTS, 4), real.embed(TEXTS))
    assert len(loads) == 2
    changed = [*TEXTS[:3], "Bonds are dull."]
    np.testing.assert_array_equal(shards.embed(changed, 4), real.embed(changed))
    assert len(loads) == 3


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
        monkeypatch.setattr(Embedder, "embed_shard", None)  # So only the workers can embed.
    settings = ["--gin", "Clustering.k=2", "--gin", "Clustering.c=2"]
    out = tmp_path / "docids.tsv"
    assert dsi(corpus, "--out", out, *settings, *options, app=build_docids.app)[0] == 0
    cat, shares, kitten, market = (line.split()[1] for line in out.read_text().splitlines()[1:])
    assert cat == kitten != shares == market
    assert [path.suffix for path in (tmp_path / "docids.tsv.embeddings").iterdir()] == [".npy"] * 2
