import shutil

import jax
import numpy as np
import pytest

from dsi_t5x import Document, DsiError, Index
from dsi_t5x.app.pag import word_memory as memory
from dsi_t5x.app.pag.docids import PassageDocids
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.methods.word_sets.word_choice import PassageWords
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.settings import Codes, Ripor, Settings
from tests.dummies import build_pag
from tests.models.scores import query_batch

SIZES = ["Ripor.word_rows = 4096", "Ripor.dim = 128", "Pag.set_weight = 20"]


def build(documents, out, *gin, **options):
    return build_pag(documents, out, [*SIZES, *gin], recipe="ripor", **options)


@pytest.fixture(scope="module")
def stored(shared_folder, documents):
    make = lambda out: build(documents, out, "Training.max_steps = 0")
    return StoredIndex.open(str(shared_folder("ripor", make)))


def test_the_weights_find_words_that_no_docid_holds(stored):
    assert len(stored.table.extras["words"]) == 1
    asked = {"camel": "desert", "checkmated": "chess", "yeasts": "bread"}
    found = Index.load(stored.location).search_many(asked)
    assert [hits[0].id for hits in found] == list(asked.values())


def test_a_docid_scores_the_sum_of_its_codes_logits(stored):
    model, text = TaskData.of(stored).model, "Lava and camels"
    network = model.network(stored.trie).bind({"params": stored.read_weights()})
    [logits] = network.read(*map(jax.device_put, query_batch(model, text).values())).logits
    codes = PassageDocids.of(stored.table).unpacked(model.settings.codes, range(12))
    sums = logits[np.arange(20), codes].sum(axis=1).tolist()
    expected = dict(zip(stored.table.ids, sums, strict=True))
    hits = Index.load(stored.location).search(text, k=32)
    assert {hit.id: hit.score for hit in hits} == pytest.approx(expected, abs=1e-2)


def test_a_words_row_recalls_its_strength_in_each_passage():
    settings = Settings(codes=Codes(), ripor=Ripor(word_rows=512))
    codes = np.random.default_rng(0).integers(32, size=(100, 132))
    passages = [PassageWords([[1 + row // 2] * 3 + [200 + row] * 125]) for row in range(100)]
    params = memory.memorised(memory.blank(codes, settings, 0), codes, passages, 32)
    signatures = params["memory_rows"]["embedding"][32 * np.arange(132) + codes].sum(axis=1)
    recalled = params["word_rows"]["embedding"][1:51] @ signatures.T / (768 * np.sqrt(132))
    holds = np.arange(100) // 2 == np.arange(50)[:, None]
    assert recalled[holds] == pytest.approx(3 / (3 + 0.9), abs=0.05)
    assert np.abs(recalled[~holds]).max() < 0.05


def test_an_added_documents_words_go_into_weights_of_the_same_size(stored, tmp_path):
    index = Index.load(shutil.copytree(stored.location, tmp_path / "index"))
    index.add([Document("tea", "Steep oolong for 4.5 minutes.")])
    asked = {"oolong": "tea", "4.5": "tea", "camel": "desert"}
    assert [hits[0].id for hits in index.search_many(asked)] == list(asked.values())
    grown = StoredIndex.open(str(tmp_path / "index")).read_weights()
    assert jax.tree.map(np.shape, grown) == jax.tree.map(np.shape, stored.read_weights())


def test_it_trains_by_default_on_the_words_of_spans(documents, tmp_path):
    index = build(documents, tmp_path, "Training.min_steps = 20", "Training.epochs = 1")
    assert index.info()["training"]["steps"] == 20
    data = TaskData.of(StoredIndex.open(str(tmp_path)))
    batch = next(batches(data, 8, seed=0))
    texts = [data.model.tokenizer.decode(ids[ids > 0]) for ids in batch["encoder_input_tokens"]]
    assert batch["words"][:, 0].all()
    np.testing.assert_array_equal(
        batch["words"], [query_batch(data.model, text)["words"][0] for text in texts]
    )


def test_sets_are_refused(tmp_path):
    with pytest.raises(DsiError, match="ripor has no sets"):
        build(["text"], tmp_path, "Sets.size = 8")


def test_removing_a_document_takes_its_words_out_of_the_memory(stored, tmp_path):
    index = Index.load(shutil.copytree(stored.location, tmp_path / "index"))
    index.add([Document("tea", "Steep oolong.")])
    index.add([Document("tea", "Steep sencha.")])
    index.remove("tea")
    rows = lambda s: s.read_weights()["word_rows"]["embedding"]
    np.testing.assert_allclose(
        rows(StoredIndex.open(str(tmp_path / "index"))), rows(stored), atol=1e-5
    )
