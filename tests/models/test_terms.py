import itertools
import shutil

import jax
import numpy as np
import pytest

from dsi_t5x import Document, DsiError, Index
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.methods.terms.settings import Terms
from dsi_t5x.methods.word_sets.postings import WordSets
from dsi_t5x.methods.word_sets.words import words
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.choice import create_model
from tests.dummies import TOPICS, build_t5, resolve
from tests.models.scores import query_batch
from tests.models.test_pag import MANUAL, matrix

SMALL = ["Terms.passage_length = 48", "Training.batch_size = 8"]


@pytest.fixture(scope="module")
def stored(shared_folder, documents):
    asked = {"queries": {"q": "zzyzx rumbles"}, "qrels": [("q", "volcano")]}
    build = lambda out: build_t5(
        [*documents, MANUAL], out, SMALL, recipe="terms", steps=20, **asked
    )
    return StoredIndex.open(str(shared_folder("terms", build)))


def test_it_finds_words_in_passages_and_under_a_filter(stored):
    index = Index.load(stored.location)
    assert index.info()["passages"] > len(index) == 13
    asked = {"camels travel": "desert", "max_retries": "manual", "zzyzx": "volcano"}
    found = [hits[0] for hits in index.search_many(asked)]
    assert [hit.id for hit in found] == list(asked.values())
    assert found[1].passage.text.endswith("Set max_retries to 7.")
    assert [hit.id for hit in index.search("camels", where={"id": "comet"})] == ["comet"]


def test_an_explanation_has_the_generated_words_and_who_holds_them(stored):
    result = Index.load(stored.location).explain("lava ash erupt", k=2)
    best, *others = result["generated"]
    assert set(best["docid"].split()) == {"lava", "ash", "erupt"}
    assert best["ids"] == ["volcano", "manual"]
    assert all(0 > best["score"] >= other["score"] for other in others)
    assert result["hits"][0]["id"] == "volcano"


def test_training_lowers_the_loss_and_leaves_the_words_rows(stored):
    (_, first), (_, last) = stored.files.read_curves()["train/loss"]
    assert last < first
    model = TaskData.of(stored).model
    start = model.random_params(stored.trie, seed=0)["token_embedder"]["embedding"]
    np.testing.assert_array_equal(stored.read_weights()["token_embedder"]["embedding"], start)


def test_the_mixture_says_where_each_word_stands(stored):
    data = TaskData.of(stored)
    batch = next(batches(data, 16, seed=0))
    assert set(batch["is_document"][:, 0]) == {0, 1}
    for tokens, own, positions in zip(
        *map(batch.get, ("encoder_input_tokens", "words", "positions")), strict=True
    ):
        for word, position in zip(own[own > 0], positions, strict=False):
            rest = data.model.tokenizer.decode(tokens[position:].tolist())
            assert "##" in rest or word in words(rest.split()[0], "english")


def test_a_passages_score_is_that_of_an_enumeration_of_every_docid(stored):
    """The decoder runs on each whole prefix here, with no cache, no beam and no shortlist."""
    model, params = TaskData.of(stored).model, jax.device_put(stored.read_weights())
    model = model.changed("terms", candidate_words=5).changed("decoding", beam_size=32)
    batch = query_batch(model, "lava erupt crater camels")
    decoder, sets = (
        model._decoder(params, stored.trie, batch, None),
        WordSets.of(stored.table.extras),
    )

    def chances(prefixes, places):
        fed = np.pad(np.array(prefixes, int).reshape(len(prefixes), -1), ((0, 0), (1, 0)))
        rows, encoded = decoder.bound.word_rows(decoder.terms.spellings[fed]), decoder.encoded
        hidden = decoder.bound.decoder(
            rows, encoded.repeat(len(fed), 0), np.zeros((len(fed), 1, 1, encoded.shape[1])), 0.0
        )
        next_word = decoder.next_word(hidden[None, :, -1], fed[None])
        return np.asarray(decoder.chances(next_word, np.array([places])))[0]

    [every] = chances([()], range(len(sets.words)))
    assert every.sum() == pytest.approx(1, abs=1e-3)
    best = np.argsort(-every)[:5].tolist()
    prefixes = [[()], *(list(itertools.permutations(best, n)) for n in (1, 2))]
    after = {
        p: dict(zip(best, c, strict=True))
        for own in prefixes
        for p, c in zip(own, chances(own, best), strict=True)
    }

    parts = matrix(sets, len(stored.table.ids))
    rarities = np.log1p((len(parts) - sets.counts + 0.5) / (sets.counts + 0.5))
    factors = np.where(np.isin(sets.words, batch["words"]), 1, 0.25 * params["score_scales"][1])
    expected = (parts[..., 0] + parts[..., 7])[:, best] @ (every**0.25 * rarities * factors)[best]
    in_passage, in_one = parts.any(axis=-1), parts[..., 1:7] > 0
    holds, evidence = in_one | (in_passage & ~in_one.any(axis=-1))[..., None], 0
    for docid in (own for n in (2, 3) for own in itertools.combinations(best, n)):
        orders = itertools.permutations(docid)
        chance = sum(np.prod([after[o[:i]][word] for i, word in enumerate(o)]) for o in orders)
        holders = max(1, in_passage[:, docid].all(axis=1).sum())
        evidence += (chance / holders) ** 0.5 * holds[:, docid].all(axis=1)
    assert evidence.max() > 0.1
    expected += model.settings[Terms].evidence_weight * evidence.max(axis=1)
    is_asked = parts[..., 7].any(axis=1)
    assert 0 < is_asked.sum() < len(is_asked)
    expected *= np.where(is_asked, 1, 1.2)
    [found] = jax.jit(model.generate)(params, stored.trie, batch).scores
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def test_an_added_document_is_found_by_new_words_and_a_removed_one_leaves_none(stored, tmp_path):
    index = Index.load(shutil.copytree(stored.location, tmp_path / "index"))
    index.add([Document("tea", "Steep oolong.")])
    assert index.search("oolong")[0].id == "tea"
    index.remove(["tea", "comet"])
    changed = StoredIndex.open(str(tmp_path / "index"))
    spelt = {changed.tokenizer.decode(ids) for ids in changed.table.extras["spellings"].tolist()}
    assert {"camels", "lava"} <= spelt
    assert not {"tail", "dust"} & spelt
    assert not set(words("oolong tail", "english")) & set(changed.table.extras["words"])
    jax.tree.map(np.testing.assert_array_equal, changed.read_weights(), stored.read_weights())


def test_training_does_not_see_the_words_that_a_query_gave_to_its_set(stored):
    model, row = TaskData.of(stored).model, stored.table.rows["volcano"]
    batch = query_batch(model, "zzyzx") | {
        "decoder_target_tokens": np.array([[model.settings.network.vocab_size + 1 + row]])
    }
    loss = jax.jit(
        lambda own: own.loss(stored.read_weights(), stored.trie, batch, None), static_argnums=0
    )
    of_passage = loss(model) - loss(model.changed("terms", ranking_weight=0))
    assert np.exp(-of_passage) < 0.3


def test_a_chunk_that_begins_within_a_word_has_its_words_at_their_tokens(tokenizer):
    model = create_model(resolve("terms", "tiny", []), tokenizer)
    ids = next(tokenizer.encode(["Boilers, 東京 and kettles are serviced"]))
    for start in range(len(ids) - 3):
        own, positions = model.reader.token_features([*ids[start:], tokenizer.end, 0]).values()
        assert own[-1] == words("serviced", "english")[0]
        assert tokenizer.decode(ids[start:][positions[-1] :]) == "serviced"


def test_a_stem_that_stays_loses_the_removed_texts_spelling(tmp_path):
    texts = {"battle": "Hastings, Hastings and Hastings.", "proverb": "More haste, less speed."}
    options = {"recipe": "terms", "model": "tiny", "steps": 1}
    index = Index.build(texts, tmp_path, **options)

    def spelt():
        stored = StoredIndex.open(str(tmp_path))
        return {stored.tokenizer.decode(ids) for ids in stored.table.extras["spellings"].tolist()}

    assert spelt() == {"", "Hastings", "and", "More", "less", "speed"}
    index.remove("battle")
    assert spelt() == {"", "More", "haste", "less", "speed"}


def test_what_terms_cannot_do_is_refused(tmp_path):
    with pytest.raises(DsiError, match="terms makes its own docids"):
        build_t5(TOPICS, tmp_path, recipe="terms", docids="semantic")
