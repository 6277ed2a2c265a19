"""The recipe warm, against NumPy and against the whole network's forward pass."""

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from dsi_t5x import Document, DsiError
from dsi_t5x.app.search.retriever import Retriever
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.models.choice import create_model
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.nn.tokenizer import EOS, Tokenizer
from dsi_t5x.pretrained import initial_weights
from tests import dummies
from tests.dummies import TOPICS, build_t5

DOCIDS = ["0 0 0", "0 0 1", "0 1", "1 0", "1 1", "2"]


def started(*bindings):
    """Six documents, of which the first has two windows, under docids of three lengths."""
    settings = dummies.resolve("warm", "tiny", [*dummies.t5_bindings(), *bindings])
    model = create_model(settings, Tokenizer.from_pretrained(str(dummies.folder())))
    texts = list(TOPICS.values())
    texts = [" ".join(texts[:4]), *texts[4:9]]
    documents = [Document(str(n), text) for n, text in enumerate(texts)]
    table = DocidTable.from_docids([d.id for d in documents], map(str.split, DOCIDS))
    corpus = TokenizedCorpus.of(documents, model.tokenizer)
    return model, initial_weights(model, table, lambda: corpus, None, 0), table, corpus


@pytest.fixture(scope="module")
def start():
    return started()


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_a_row_starts_as_the_whitened_mean_of_the_documents_beneath_it(start):
    model, params, table, corpus = start
    network = model.network(table.trie)
    encode = jax.jit(lambda ids: network.apply({"params": params}, ids, 0.0, method="encode"))

    def pooled(window):
        ids = np.array([*window, EOS])
        held = [6 if i == EOS else sum(i in own for own in corpus.tokens) for i in ids]
        weights = np.log(7 / (np.array(held) + 0.5))
        states = np.asarray(encode(np.pad(ids, (0, 32 - len(ids)))[None]))[0, : len(ids)]
        embeddings = np.asarray(params["token_embedder"]["embedding"])[ids]
        return unit(weights @ embeddings) + 0.5 * unit(weights @ states)

    windows = [np.array_split(own, 2) if len(own) > 31 else [own] for own in corpus.tokens]
    states = [np.array([pooled(window) for window in own]) for own in windows]
    means = np.array([own.mean(axis=0) for own in states])
    within = np.cov(np.vstack([own - own.mean(axis=0) for own in states]).T, bias=True)
    floor = 0.5 * (np.trace(within) + means.var(axis=0).sum()) / len(within)
    whitened = np.linalg.inv(np.linalg.cholesky(within + floor * np.eye(len(within))))
    documents = unit((means - means.mean(axis=0)) @ whitened.T)
    nodes = range(1, len(table.trie.token))
    expected = unit(np.array([documents[(table.paths == n).any(axis=1)].sum(0) for n in nodes]))

    # Whitenings differ by a rotation, which leaves the angles between the rows as they are.
    rows = np.asarray(params["node_rows"]["embedding"])[nodes]
    np.testing.assert_allclose(rows @ rows.T, expected @ expected.T, atol=2e-3)


def test_search_and_the_loss_agree_with_a_forward_pass_over_every_docid(start):
    model, params, table, _ = start
    model, first = model.changed("warm", training_beams=6), model.settings.network.vocab_size
    params = params | {"decoder_gate": 20 * params["decoder_gate"]}
    inputs = np.repeat([model.reader.queries([text := "lava and honey"])[0].tokens], 6, axis=0)
    targets = table.tokens + first
    fed = np.pad(targets[:, :-1], ((0, 0), (1, 0)))
    logits = np.asarray(jax.jit(model.network(table.trie).apply)({"params": params}, inputs, fed))
    lengths = np.count_nonzero(table.tokens, axis=1)
    expected = logits[np.arange(6), lengths - 1, table.leaves]

    [found] = Retriever(model, params, table.trie).search([text], 6)
    assert [own.row for own in found] == np.argsort(-expected).tolist()
    np.testing.assert_allclose([own.score for own in found], np.sort(expected)[::-1], atol=1e-3)

    batch = {"encoder_input_tokens": inputs, "decoder_target_tokens": targets}
    log_probs = jax.jit(model.log_probs)(params, table.trie, batch)
    np.testing.assert_allclose(log_probs, log_softmax(expected), atol=1e-3)


def test_rows_from_a_checkpoint_are_not_started_again(start):
    model, params, table, corpus = start
    assert model.warm_start(params, corpus.take([0]), table, None, 0) is params


def test_documents_are_found_untrained_and_a_removed_one_leaves_no_row(documents, tmp_path):
    index = build_t5(documents[:-1], tmp_path, recipe="warm", docids="atomic", steps=0)
    index.add(documents[-1:])
    for document in documents:
        assert index.search(document.text)[0].id == document.id

    def rows_in_use():
        rows = StoredIndex.open(str(tmp_path)).read_weights()["node_rows"]["embedding"]
        return np.any(rows, axis=1).sum()

    assert rows_in_use() == 12
    index.remove(["volcano"])
    assert rows_in_use() == 11


@pytest.mark.parametrize(
    "binding", ["Decoding.constrained = False", "Tasks.indexing_method = 'bidirectional'"]
)
def test_what_leaves_the_trie_is_refused(binding):
    with pytest.raises(DsiError, match="nothing but the trie's nodes"):
        started(binding)
