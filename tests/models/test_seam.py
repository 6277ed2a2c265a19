"""A model and a docid scheme that the package has never heard of."""

import jax
import jax.numpy as jnp
import pytest
from flax import linen as nn

from dsi_t5x import Document, DsiError, Index
from dsi_t5x.decoding.beam_search import Scorer
from dsi_t5x.docids.schemes import SCHEMES
from dsi_t5x.extending import Model
from dsi_t5x.models.choice import MODELS
from tests.dummies import build_t5
from tests.models.scores import path_log_probs

ROOM = 128


class BagOfWords(nn.Module):
    """Each word votes for nodes of the trie."""

    vocab_size: int

    @nn.compact
    def __call__(self, inputs, _=None):
        votes = self.param("votes", nn.initializers.zeros, (self.vocab_size, ROOM))
        return (votes[inputs] * (inputs != 0)[..., None]).sum(axis=1)


class Toy(Model):
    scales_updates = False

    def network(self, trie):
        return BagOfWords(self.settings.network.vocab_size)

    def scorer(self, params, trie, batch):
        votes = self.network(trie).apply({"params": params}, batch["encoder_input_tokens"])
        rows = jnp.arange(len(votes))[:, None, None]
        return Scorer(trie, lambda nodes, children, level, cache: (votes[rows, children], ()), ())

    def log_probs(self, params, trie, batch):
        docids = jax.nn.relu(batch["decoder_target_tokens"] - self.settings.network.vocab_size)
        scorer = self.scorer(params, trie, batch)
        return path_log_probs(scorer, trie.walk(docids), num_beams=8).sum(axis=1)

    def loss(self, params, trie, batch, key):
        return -self.log_probs(params, trie, batch).mean()


def initials(inputs):
    return [(document.id[0], row) for row, document in enumerate(inputs.documents())]


def test_a_toy_model_and_scheme_build_search_add_and_remove(monkeypatch, documents, tmp_path):
    monkeypatch.setitem(MODELS, "toy", Toy)
    monkeypatch.setitem(SCHEMES, "initials", initials)
    build_t5(documents, tmp_path, docids="initials", gin="Architecture.name = 'toy'", steps=40)

    index = Index.load(tmp_path)
    best = [hits[0] for hits in index.search_many(d.text for d in documents)]
    assert [hit.id for hit in best] == [d.id for d in documents]
    assert [hit.docid for hit in best[:2]] == ["v 0", "v 1"]

    penguin = Document("penguin", "Flightless birds huddle in the winter.")
    assert index.add([penguin], steps=40).added == ["penguin"]
    assert index.search(penguin.text)[0].id == "penguin"
    index.remove("volcano")
    assert {hit.id for hit in index.search("lava", 20)} == {
        "penguin",
        *(d.id for d in documents[1:]),
    }

    monkeypatch.delitem(MODELS, "toy")
    with pytest.raises(DsiError, match="no architecture 'toy'; choose from t5, "):
        Index.load(tmp_path).search("lava")


@pytest.mark.parametrize(
    ("docids", "message"),
    [
        (["a", "b"], "gave 2 docids for 3 documents"),
        (["ab", "c", "ab"], "'a b' repeats the docid 'a b'"),
        (["a", "c", "ab"], "'a b' begins with the docid 'a'"),
        (["a", "", "b"], "the docid has 0 tokens"),
        ([["a b"], ["c"], ["d"]], "a token is empty or holds white space"),
    ],
)
def test_a_scheme_whose_docids_cannot_be_told_apart_is_refused(
    monkeypatch, tmp_path, docids, message
):
    monkeypatch.setitem(SCHEMES, "mine", lambda inputs: docids)
    with pytest.raises(DsiError, match=message):
        build_t5(["one", "two", "three"], tmp_path, docids="mine", prepare_only=True)


def test_the_interfaces_stay_small():
    public = lambda kind: {
        n for n, v in vars(kind).items() if n[0] != "_" and hasattr(v, "__get__")
    }
    assert len(public(Model.__base__)) <= 16
    assert public(Model) == {
        "passages",
        "embedder",
        "begin",
        "after_training",
        "grow",
        "unlearn",
        "retire",
        "forget",
    }
