import dataclasses

import numpy as np
import pytest
from hypothesis import given, strategies

from dsi_t5x import Document
from dsi_t5x.docids import schemes
from dsi_t5x.docids.levels import levels
from dsi_t5x.docids.table import DocidTable, Entry, checked_table
from dsi_t5x.models.t5.docid_rows import with_docid_rows
from dsi_t5x.settings import Clustering, Codes
from tests.dummies import TOPICS, build_t5

VECTORS = np.random.default_rng(0).normal(size=(200, 12)).astype(np.float32)


def inputs(documents=(), positions=3):
    return schemes.SchemeInputs(
        count=len(documents) or len(VECTORS),
        documents=lambda: documents,
        embeddings=lambda: VECTORS,
        clustering=Clustering(),
        codes=dataclasses.replace(Codes(), size=8, fitted_positions=positions),
        seed=0,
    )


@given(strategies.lists(strategies.lists(strategies.integers(0, 2), max_size=3), min_size=1))
def test_any_docids_can_be_told_apart(docids):
    apart = schemes.told_apart(docids)
    checked_table([Entry(str(number), docid, "") for number, docid in enumerate(apart)])
    assert all(
        new[: len(old)] == tuple(map(str, old)) for old, new in zip(docids, apart, strict=True)
    )


@pytest.mark.parametrize("scheme", [schemes.rq, schemes.pq])
def test_each_position_brings_a_docid_nearer_to_its_vector(scheme):
    docids, codebook = scheme(inputs())
    rows = np.array([[codebook[token] for token in docid[:3]] for docid in docids])
    centred = VECTORS - VECTORS.mean(axis=0)
    errors = np.square(centred[:, None] - rows.cumsum(axis=1)).mean(axis=(0, 2))
    assert (np.diff([centred.var(), *errors]) < -0.05).all()
    assert (np.count_nonzero(rows, axis=2) == (4 if scheme is schemes.pq else 12)).all()


def test_keywords_and_titles():
    documents = [
        Document("a", "The lava, the lava and the ash of a hill.", "Mount Etna"),
        Document("b", "Yeast on a hill."),
        Document("c", "Yeast on a hill."),
        Document("d", "The."),
    ]
    others = [("yeast", "hill", "#0"), ("yeast", "hill", "#1"), ("#0",)]
    assert schemes.keywords(inputs(documents)) == [("lava", "ash", "etna"), *others]
    assert schemes.titles(inputs(documents)) == [("Mount", "Etna"), *others]


def test_a_t5s_rows_keep_the_angles_of_the_codebook():
    text = np.random.default_rng(1).normal(size=(50, 16)).astype(np.float32)
    tensors = with_docid_rows({"token_embedder/embedding": text}, [[1]] * 6, 0, VECTORS[:6])
    rows = tensors["docid_embedder/embedding"][1:6] - text.mean(axis=0)
    unit = lambda vectors: vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    np.testing.assert_allclose(
        unit(rows) @ unit(rows).T, unit(VECTORS[1:6]) @ unit(VECTORS[1:6]).T, atol=1e-5
    )


def test_levels_count_codes_collisions_and_shared_prefixes():
    table = DocidTable.from_docids(list("abcd"), ["00", "01", "10", "2"])
    first, second = levels(table, [{"a", "b"}, {"a", "b", "c"}, {"d"}])
    assert first == pytest.approx((1, 4, 3, 2**1.5, 3, 2, (1 + 1 / 3) / 2))
    assert second == pytest.approx((2, 3, 2, 3 / 2 ** (2 / 3), 3, 0, 0))


def test_a_document_with_two_docids_is_found_once_and_removed_whole(documents, tmp_path):
    rows = [f"{name}\t{number // 4} {number % 4}" for number, name in enumerate(TOPICS)]
    (table := tmp_path / "table.tsv").write_text("\n".join(["id\tdocid", *rows, "comet\t3 0"]))
    index = build_t5(documents, tmp_path / "index", docids=table, steps=2)
    hits = index.search(TOPICS["comet"], k=20)
    assert sorted(hit.id for hit in hits) == sorted(TOPICS)
    found = index.score(TOPICS["comet"], [hit.id for hit in hits])
    assert found == pytest.approx([hit.score for hit in hits], abs=1e-3)
    summing = index.train(
        out=tmp_path / "summing",
        steps=1,
        gin=["Decoding.sum_docids = True", "Training.learning_rate = 1e-12"],
    )
    levels = summing.explain(TOPICS["comet"], 20, "comet")["document"]["levels"]
    summed = {hit.id: hit.score for hit in summing.search(TOPICS["comet"], k=20)}
    assert summed["comet"] > levels[-1]["score"] + 0.05
    assert summing.score(TOPICS["comet"], summed) == pytest.approx([*summed.values()], abs=1e-3)
    index.remove("comet")
    assert {hit.id for hit in index.search(TOPICS["comet"], k=20)} == set(TOPICS) - {"comet"}
