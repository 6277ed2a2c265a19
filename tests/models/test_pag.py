import dataclasses
import shutil
import subprocess
import sys
from unittest import mock

import jax
import numpy as np
import pytest

from dsi_t5x import Document, DsiError, Index, recipes
from dsi_t5x.app.pag.common_words import common_words
from dsi_t5x.app.pag.docids import PassageDocids
from dsi_t5x.app.pag.model import PagModel
from dsi_t5x.app.pag.packing import pack, unpack
from dsi_t5x.app.search.retriever import Retriever, generate
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.app.training.budget import usual_steps
from dsi_t5x.app.training.checks import HitsCheck
from dsi_t5x.docids.quantisation import fit_codebooks, quantise
from dsi_t5x.methods.word_sets import word_choice
from dsi_t5x.methods.word_sets.postings import WordSets
from dsi_t5x.methods.word_sets.set_scores import set_scores
from dsi_t5x.methods.word_sets.word_choice import PassageWords
from dsi_t5x.methods.word_sets.words import words
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.run_settings import run_settings
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.models.decoding import beam_width
from dsi_t5x.models.passages import TokenizedCorpus
from dsi_t5x.settings import Codes
from tests.dummies import TOPICS, build_pag, folder, resolve
from tests.models.scores import path_log_probs, query_batch, scores_of

MANUAL = Document("manual", "\n\n".join([*list(TOPICS.values())[:4] * 6, "Set max_retries to 7."]))
VERSIONS = [Document("old", "Release 1.2.3 of it."), Document("new", "Release 1.3.2 of it.")]


@pytest.fixture(scope="module")
def corpus(documents):
    return [*documents, MANUAL, *VERSIONS, *(Document(f"twin {i}", "Same.") for i in range(5))]


@pytest.fixture(scope="module")
def stored(shared_folder, corpus):
    asked = {"queries": {"q": "zzyzx rumbles"}, "qrels": [("q", "volcano")]}
    return StoredIndex.open(str(shared_folder("pag", lambda out: build_pag(corpus, out, **asked))))


@pytest.mark.parametrize(
    ("nodes", "width"), [(9, 256), (65_000, 256), (66_000, 512), (444_000, 1_024), (10**8, 1_024)]
)
def test_the_beam_grows_with_the_corpus(stored, nodes, width):
    model = PagModel(resolve("pag", None, []), stored.tokenizer)
    assert beam_width(model, mock.Mock(token=range(nodes)), k=10) == width


def matrix(sets, rows):
    """What each word of the vocabulary adds to each of a row's sums."""
    parts = np.zeros((rows, len(sets.words), 8))
    for place in range(1, len(sets.words)):
        for posting in sets.postings[sets.starts[place] : sets.starts[place + 1]]:
            row, origin, strength = posting // 128, posting // 16 % 8, posting % 16 / 15
            parts[row, place, origin] = 1
            parts[row, place, 7 if origin == 7 else 0] = strength
    return parts


def made_up(count, vocabulary, rng):
    some = lambda: rng.integers(1, vocabulary, rng.integers(0, 5)).tolist()
    return [PassageWords([some(), some(), some()], asked=some()) for _ in range(count)]


def test_it_starts_in_closed_form_and_finds_exact_terms(stored):
    index = Index.load(stored.location)
    facts = index.info()
    assert (facts["docids"], facts["training"]["steps"]) == ("rq", 0)
    assert facts["passages"] > facts["documents"] == 20
    asked = {"1.2.3": "old", "1.3.2": "new", "max_retries": "manual", "zzyzx": "volcano"}
    found = [hits[0] for hits in index.search_many(asked)]
    assert [hit.id for hit in found] == list(asked.values())
    assert found[2].text == MANUAL.text
    assert found[2].docid == stored.table.docid(stored.table.rows_of("manual")[-1])


def test_a_wide_beam_gives_each_document_the_score_of_its_best_docid(stored):
    model, params, table = TaskData.of(stored).model, stored.read_weights(), stored.table
    text, size, sets = "Retries of lava, unheard of", 4, WordSets.of(table.extras)
    [query] = model.embedder(params, for_queries=True).embed([text])
    rows = np.asarray(params["code_rows"]["embedding"])[: 20 * size].reshape(20, size, -1)
    vectors = rows[np.arange(20), unpack(table.extras["codes"], size, 20)].sum(axis=1)
    asked, chances = (
        set(words(text, "english")),
        dict(zip(*common_words(model.tokenizer, "english"), strict=True)),
    )
    own = dict(zip(sets.words, sets.counts, strict=True))
    counts = {word: own.get(word, 0) + 1_000 * chances.get(word, 0) for word in asked}
    rarities = {
        w: np.log1p((len(table.ids) + 1_000 - n + 0.5) / (n + 0.5)) for w, n in counts.items()
    }
    shares = np.array([rarities.get(word, 0) for word in sets.words]) / sum(rarities.values())
    boosts = 5 * shares**2 / [max(1, counts.get(word, 1)) for word in sets.words]
    sums = (shares + boosts) @ matrix(sets, len(table.ids))
    by_words = sums[:, 0] + sums[:, 7] + 0.4 * sums[:, 1:7].max(axis=1)
    by_codes = vectors @ (query - params["centre"] / 2)
    scores = np.exp(params["log_scales"][:2]) @ np.stack([by_codes, by_words])

    expected = {name: scores[table.rows_of(name)].max() for name in table.rows}
    hits = Index.load(stored.location).search(text, k=32)
    assert len(hits) == len(expected)
    assert {hit.id: hit.score for hit in hits} == pytest.approx(expected, abs=1e-3)


def test_the_look_ahead_keeps_the_best_set_in_a_beam_of_one(stored):
    model = TaskData.of(stored).model.changed("decoding", beam_size=1)
    params = stored.read_weights() | {"log_scales": np.array([0, 9, 0], np.float32)}
    found = Retriever(model, params, stored.trie).search(["camels", "1.3.2", "checkmated"], 1)
    assert [stored.table.ids[best.row] for (best,) in found] == ["desert", "new", "chess"]


def test_the_look_ahead_does_not_sort_every_passage(stored):
    model = TaskData.of(stored).model.changed("pag", look_ahead=4)
    batch = query_batch(model, "lava")
    program = generate.lower(model, stored.read_weights(), stored.trie, batch, 2).compile()
    sorts = [line for line in program.as_text().splitlines() if " sort(" in line]
    assert not [line for line in sorts if f"f32[1,{len(stored.table.ids)}]" in line]


def test_a_beam_that_one_documents_passages_fill_is_widened(stored):
    model = TaskData.of(stored).model.changed("decoding", beam_size=1)
    params = stored.read_weights() | {"log_scales": np.array([0, 9, 0], np.float32)}
    retriever, texts = Retriever(model, params, stored.trie), ["lava violin yeast snow strings"]
    [narrow] = retriever.rank(model.reader.queries(texts), 3)
    [found] = retriever.search(texts, 3)
    assert len(narrow) < len({stored.table.ids[hit.row] for hit in found}) == 3


def test_explain_follows_a_documents_best_passage(stored):
    index = Index.load(stored.location)
    told, [best, *_] = index.explain("max_retries", 32, "manual"), index.search("max_retries", 32)
    assert (told["document"]["rank"], told["document"]["docid"]) == (1, best.docid)
    assert told["document"]["levels"][-1]["score"] == pytest.approx(best.score, abs=1e-3)


def test_adding_and_removing_leave_the_weights_and_no_word_behind(stored, tmp_path):
    index = Index.load(shutil.copytree(stored.location, tmp_path / "index"))
    index.add([Document("tea", "Steep oolong."), Document("old", "Release 0.9.8 of it.")])
    index.remove(["manual", "comet"])
    asked = {"oolong": "tea", "0.9.8": "old", "1.3.2": "new", "zzyzx": "volcano"}
    assert [hits[0].id for hits in index.search_many(asked)] == list(asked.values())
    changed = StoredIndex.open(str(tmp_path / "index"))
    assert len(changed.table.ids) == len(index) == 19
    assert not set(words("max_retries tail", "english")) & set(changed.table.extras["words"])
    jax.tree.map(np.testing.assert_array_equal, changed.read_weights(), stored.read_weights())


def test_an_index_that_has_doubled_equals_a_fresh_one(stored, corpus, tmp_path):
    asked = {"queries": {"q": "zzyzx rumbles"}, "qrels": [("q", "volcano")]}
    build_pag(corpus[:3], tmp_path, **asked).add(corpus[3:])
    assert StoredIndex.open(str(tmp_path)).table.fingerprint == stored.table.fingerprint


def test_a_build_that_does_not_train_imports_no_tensorflow(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["seqio", "tensorflow"]))
from tests.dummies import build_pag
print(build_pag(["Only this."], sys.argv[1]).search("this")[0].text)
"""
    said = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert said == "Only this.\n"


def test_training_reads_the_queries_words_and_lowers_the_loss(corpus, tmp_path):
    asked = {"queries": {"q": "max_retries"}, "qrels": [("q", "manual")]}
    gin = ["Pag.set_weight = 0.01", "Training.learning_rate = 0.02"]
    index = build_pag(corpus, tmp_path, steps=20, gin=gin, **asked)
    assert index.info()["training"]["steps"] == 20
    stored = StoredIndex.open(str(tmp_path))
    (_, first), (_, last) = stored.files.read_curves()["train/loss"]
    assert last < first

    data = TaskData.of(stored)
    batch = next(batches(data, 8, seed=0))
    is_query = batch["is_document"][:, 0] == 0
    assert (batch["words"][is_query] == query_batch(data.model, "max_retries")["words"]).all()
    assert not batch["words"][~is_query].any()
    targets = batch["decoder_target_tokens"][is_query] - data.first_docid
    assert (targets == stored.table.tokens[stored.table.rows_of("manual")[-1]]).all()


def test_the_loss_weighs_prefixes_apart_from_whole_docids(stored):
    model, params = TaskData.of(stored).model, jax.device_put(stored.read_weights())
    batch = query_batch(model, "lava") | {
        "encoder_input_tokens": np.array([[2, 7, 3]]),
        "decoder_target_tokens": model.settings.network.vocab_size + stored.table.tokens[:1],
    }
    scorer = model.changed("pag", asked_weight=0).scorer(params, stored.trie, batch)
    levels = (
        -path_log_probs(scorer, stored.trie.walk(stored.table.tokens[:1]), num_beams=16)[0]
        / stored.trie.depth
    )
    assert levels[:-1].sum() > 0.01
    for weight, expected in (0, levels[-1]), (1, levels.sum()):
        loss = model.changed("ranking", prefix_weight=weight).loss(params, stored.trie, batch, None)
        assert loss == pytest.approx(float(expected), abs=1e-5)


def test_set_scores_and_their_gradient_are_a_matrix_products():
    rng = np.random.default_rng(0)
    passages = made_up(900, 9, rng)
    sets = word_choice.with_passages(word_choice.EMPTY, passages, 0, size=7)
    assert np.diff(sets.starts).max() > 400
    strengths, sets = matrix(sets, 900), jax.device_put(sets)
    places, weights = jax.device_put((rng.integers(0, 9, (3, 4)), rng.random((3, 4))))
    found, pull_back = jax.vjp(lambda w: set_scores(900, sets, places, w), weights)
    np.testing.assert_allclose(
        found, np.einsum("rbwo,bw->bro", strengths[:, places], weights), 1e-5
    )
    expected = np.einsum("rbwo,bro->bw", strengths[:, places], found)
    np.testing.assert_allclose(pull_back(found)[0], expected, 1e-4)


def test_a_set_keeps_the_rarest_words_and_still_counts_the_others():
    sets = word_choice.with_passages(
        word_choice.EMPTY,
        [PassageWords([own]) for own in ([5, 6, 7], [5, 6, 8], [5, 9])],
        0,
        size=2,
    )
    assert (sets.words.tolist(), sets.counts.tolist()) == ([0, 5, 6, 7, 8, 9], [0, 3, 2, 1, 1, 1])
    assert [sets.words[row[:, 0] > 0].tolist() for row in matrix(sets, 3)] == [
        [6, 7],
        [6, 8],
        [5, 9],
    ]


def test_sets_do_not_depend_on_how_many_passages_are_read_at_once(monkeypatch):
    rng = np.random.default_rng(0)
    passages = made_up(50, 40, rng)
    old = word_choice.with_passages(word_choice.EMPTY, passages[:9], 0, size=4)
    whole = word_choice.with_passages(old, passages[9:], 9, size=4)
    monkeypatch.setattr(word_choice, "_BLOCK", 7)
    np.testing.assert_equal(word_choice.with_passages(old, passages[9:], 9, size=4), whole)


def test_codes_fit_vectors_that_came_after_the_codebooks():
    vectors = np.random.default_rng(0).normal(size=(600, 96)).astype("f4") * np.linspace(0, 1, 96)
    books = fit_codebooks(vectors[:100], Codes(grid_positions=32), seed=0)
    errors = books[np.arange(36), quantise(vectors, books)].sum(axis=1) - vectors
    assert np.square(errors[100:]).sum() < 0.22 * np.square(vectors[100:]).sum()


@pytest.mark.parametrize("size", [2, 5, 32, 256, 2_048])
def test_packed_codes_come_back(size):
    codes = np.random.default_rng(0).integers(size, size=(9, 13)).astype(np.int16)
    np.testing.assert_array_equal(unpack(pack(codes, size), size, 13), codes)


def test_many_equal_passages_get_distinct_docids_under_narrow_nodes():
    zeros = np.zeros((200, 2), np.int32)
    table = PassageDocids([*map(str, range(200))], zeros, zeros, word_choice.EMPTY, 200).table(
        Codes()
    )
    assert len({table.docid(row) for row in range(200)}) == 200
    assert table.trie.width == 32


@pytest.mark.parametrize("binding", ["Sets.language = None", "Tasks.retrieval_rate = 0"])
def test_a_run_must_match_what_the_folders_docids_were_made_with(stored, binding):
    run = lambda *own: run_settings(recipes.read("pag", folder(), own).bindings, stored)
    assert run().codes == stored.manifest.settings.codes != Codes()
    with pytest.raises(DsiError, match=f"was prepared with {binding.split()[0]}"):
        run(binding)


def test_a_removed_passage_takes_even_the_words_that_its_set_had_no_room_for():
    passages = [PassageWords([[5, 6, 7, 8]]), PassageWords([[5, 9]])]
    sets = word_choice.with_passages(word_choice.EMPTY, passages, 0, size=2)
    left = word_choice.with_rows(sets, np.array([False, True]), passages[:1])
    assert (left.words.tolist(), left.counts.tolist()) == ([0, 5, 9], [0, 1, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"docids": "naive"}, "pag makes its own docids"),
        ({"embeddings": np.ones((1, 2))}, "pag makes its own docids"),
        ({"gin": ["Sets.language = 'klingon'"]}, "no stemmer for 'klingon'; .*german"),
    ],
)
def test_what_pag_cannot_do_is_refused(tmp_path, options, message):
    with pytest.raises(DsiError, match=message):
        build_pag(["text"], tmp_path, **options)


def test_a_word_knows_its_sentence_and_whether_a_query_brought_it():
    wording = PassageWords([[5, 6], [6, 7, 8]], title=[8], asked=[7, 9])
    entries = {(word, origin): rest for word, origin, *rest in wording.entries().tolist()}
    text = {(5, 1): [0, 1], (6, 0): [0, 2], (7, 4): [0, 1], (8, 0): [0, 2]}
    assert entries == text | {(7, 7): [1, 2], (9, 7): [0, 1]}
    sets = word_choice.with_passages(word_choice.EMPTY, [wording, PassageWords([[7]])], 0, size=9)
    left = word_choice.with_rows(sets, np.array([False, True]), [wording])
    assert (left.words.tolist(), left.counts.tolist()) == ([0, 7], [0, 1])


def test_training_does_not_see_the_words_that_a_query_gave_to_its_set(stored):
    model, params = TaskData.of(stored).model, stored.read_weights()
    seen, unseen, no_sets = (
        scores_of(Retriever(m, p, stored.trie), stored, "zzyzx", ["volcano"])[0]
        for m, p in [
            (model, params),
            (
                dataclasses.replace(
                    model.changed("pag", look_ahead=8), training_key=jax.random.key(0)
                ),
                params,
            ),
            (model, params | {"word_gates": 0 * params["word_gates"]}),
        ]
    )
    assert seen - 10 > unseen == pytest.approx(no_sets, abs=1e-4)


def test_passages_keep_their_encoder_when_the_queries_one_is_trained(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(HitsCheck, "__call__", lambda self, retriever: (1.0,) * 10)
    start = build_pag(corpus, tmp_path / "start")
    trained = build_pag(corpus, tmp_path / "trained", steps=3, gin=["Training.learning_rate = 0.3"])
    for index in start, trained:
        index.add([Document("tea", "Steep the leaves in boiling water.")])
    a, b = (StoredIndex.open(str(tmp_path / name)) for name in ("start", "trained"))
    kernel = lambda s: s.read_weights()["encoder"]["bert"]["layer_0"]["output_dense"]["kernel"]
    assert not np.allclose(kernel(a), kernel(b))
    assert a.table.fingerprint == b.table.fingerprint


def test_held_out_spans_are_judged_on_docids_that_have_not_read_them(stored, corpus):
    model, params = (
        TaskData.of(stored).model.changed("tasks", held_out_length=12),
        stored.read_weights(),
    )
    start = Retriever(model, params, stored.trie)
    sample = TokenizedCorpus.of([d for d in corpus if d.id == "desert"], model.tokenizer)
    probed = HitsCheck.held_out_spans(stored, start, sample).probe(start)
    [camel] = words("camels", "english")
    assert camel in start.trie.extras["words"]
    assert camel not in probed.trie.extras["words"]


@pytest.mark.parametrize(("queries", "steps"), [(0, 0), (2_000, 0), (9_000, 300), (10**6, 2_000)])
def test_it_trains_unasked_only_on_enough_queries(queries, steps):
    sizes = {"indexing": 10, "retrieval": queries, "generated": 0}
    assert usual_steps(resolve("pag", folder(), []), sizes, 32) == steps
