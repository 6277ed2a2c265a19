"""The dual encoder, against one text at a time in NumPy."""

import shutil

import jax
import numpy as np
import pytest
from scipy.special import logsumexp

from dsi_t5x import Document, DsiError, Index
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.nn.t5_stacks import EncoderStack
from tests.dummies import build_t5

LENGTH = 8


@pytest.fixture(scope="module")
def folder(shared_folder, beir):
    gin = [f"DualEncoder.document_length = {LENGTH}", "Tasks.indexing_rate = 1"]
    build = lambda out: build_t5(beir, out, gin, recipe="dual_encoder", steps=5)
    return shared_folder("dual-encoder", build)


def embedding(stored, prompt, text, limit):
    """The vector of one text, which has no padding."""
    params, config = stored.read_weights(), stored.manifest.settings.network
    [tokens] = stored.tokenizer.frame(prompt, stored.tokenizer.encode([text]), limit)
    embedded = np.asarray(params["token_embedder"]["embedding"])[tokens][None]
    states = encode(config, params["encoder"], embedded)
    vector = np.mean(states[0], axis=0) @ np.asarray(params["projection"]["kernel"])
    return np.asarray(vector / np.linalg.norm(vector))


@jax.jit(static_argnums=0)
def encode(config, params, embedded):
    padding = np.zeros((1, 1, 1, embedded.shape[1]), np.float32)
    return EncoderStack(config).apply({"params": params}, embedded, padding, 0.0)


def cosines(stored, query, documents):
    vectors = [embedding(stored, "document:", d.content, LENGTH) for d in documents]
    return np.stack(vectors) @ embedding(stored, "query:", query, 32)


def require_exact_search(folder, documents):
    expected = cosines(StoredIndex.open(str(folder)), "hot lava", documents)
    hits, best = Index.load(folder).search("hot lava", 10), np.argsort(-expected)[:10]
    assert [hit.id for hit in hits] == [documents[place].id for place in best]
    np.testing.assert_allclose([hit.score for hit in hits], expected[best], atol=1e-5)


def test_search_is_exact_under_the_trained_weights(folder, documents):
    require_exact_search(folder, documents)


def test_the_loss_contrasts_each_query_with_the_batchs_other_documents(folder, documents):
    stored = StoredIndex.open(str(folder))
    model, texts, rows = TaskData.of(stored).model, ["lava", "ash crater", "oven"], [0, 0, 2]
    inputs = [np.pad(own.tokens, (0, 16 - len(own.tokens))) for own in model.reader.queries(texts)]
    targets = stored.table.tokens[rows] + model.settings.network.vocab_size
    batch = {"encoder_input_tokens": np.stack(inputs), "decoder_target_tokens": targets}

    # The right document comes first. The first two queries share theirs, which is no negative.
    candidates, losses = [[0, 2], [0, 2], [2, 0, 0]], []
    for text, own in zip(texts, candidates, strict=True):
        logits = cosines(stored, text, [documents[row] for row in own]) / 0.05
        losses.append(logsumexp(logits) - logits[0])
    loss = jax.jit(model.loss)(stored.read_weights(), stored.trie, batch, None)
    assert loss == pytest.approx(np.mean(losses), abs=1e-4)


def test_documents_come_and_go_without_training(folder, documents, tmp_path):
    index = Index.load(copy := shutil.copytree(folder, tmp_path / "index"))
    new = [Document("chess", "Hot lava is no game."), Document("oven", "A hot oven.")]
    index.add(new, steps=0)
    index.remove("volcano")
    require_exact_search(copy, [d for d in documents if d.id not in ("chess", "volcano")] + new)

    stored = StoredIndex.open(str(copy))
    vectors = np.asarray(stored.read_weights()["document_vectors"]["embedding"])
    for rows in (vectors, stored.table.extras["texts"]):
        assert np.flatnonzero(rows.any(axis=1)).tolist() == stored.table.live.tolist()


def test_a_dsis_docids_are_refused(folder, trained):
    model = TaskData.of(StoredIndex.open(str(folder))).model
    with pytest.raises(DsiError, match="prepare it with --recipe dual_encoder"):
        model.network(StoredIndex.open(str(trained)).trie)
