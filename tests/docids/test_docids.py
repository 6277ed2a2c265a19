import collections
import itertools

import jax.numpy as jnp
import numpy as np
import pytest

from dsi_t5x import DsiError
from dsi_t5x.app.corpus.docid_files import read_docid_table, write_docid_table
from dsi_t5x.app.indexing.docid_choice import DocidChoice
from dsi_t5x.docids import clustering, schemes
from dsi_t5x.docids.clustering import semantic_docids
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.docids.trie import NONE, Trie
from dsi_t5x.settings import Clustering, Codes
from tools.common.made_up_docids import made_up_docids

PLACES = {"a": "corpus:1", "b": "corpus:2", "c": "corpus:3"}
POINTS = np.random.default_rng(0).normal(size=(300, 4))


def inputs(count, seed=0):
    return schemes.SchemeInputs(
        codes=Codes(),
        count=count,
        documents=list,
        embeddings=list,
        clustering=Clustering(),
        seed=seed,
    )


def assert_distinct_and_prefix_free(docids):
    assert all(docids)
    for short, long in itertools.permutations(docids, 2):
        assert long[: len(short)] != short


@pytest.mark.parametrize("count", [1, 10, 11, 120])
def test_naive_and_atomic_docids(count):
    naive, atomic = schemes.naive(inputs(count)), schemes.atomic(inputs(count))
    assert_distinct_and_prefix_free(naive)
    assert_distinct_and_prefix_free(atomic)
    assert sorted(int("".join(map(str, docid))) for docid in naive) == list(range(count))
    assert [len(docid) for docid in atomic] == [1] * count


@pytest.mark.parametrize(
    "points",
    [POINTS, POINTS[:1], np.ones((150, 4)), np.concatenate([POINTS[:20], np.zeros((90, 4))])],
    ids=["spread", "one", "identical", "partly identical"],
)
@pytest.mark.parametrize(("k", "c"), [(10, 10), (2, 1), (10, 3), (3, 100)])
def test_semantic_docids_respect_k_and_c(points, k, c):
    docids = semantic_docids(points, k, c, seed=0)
    assert len(docids) == len(points)
    assert_distinct_and_prefix_free(docids)
    assert all(token < k for docid in docids for token in docid[:-1])
    assert max(collections.Counter(docid[:-1] for docid in docids).values()) <= c


def test_semantic_docids_share_a_prefix_within_a_cluster():
    blobs = np.arange(60) % 3
    docids = semantic_docids(100 * np.eye(4)[blobs] + POINTS[:60], k=3, c=20, seed=0)
    assert len({(blob, docid[0]) for blob, docid in zip(blobs, docids, strict=True)}) == 3
    assert [docid[1:] for docid in docids] == [(row // 3,) for row in range(60)]


def test_the_seed_decides_the_table():
    for make in (
        lambda s: semantic_docids(POINTS, 10, 10, s),
        lambda s: schemes.naive(inputs(300, s)),
    ):
        assert make(1) == make(1) != make(2)


def test_a_cluster_larger_than_the_sample_is_split_as_well(monkeypatch):
    monkeypatch.setattr(clustering, "SAMPLE", 30)
    blobs = np.arange(300) % 3
    for make in (semantic_docids, clustering.balanced_docids):
        docids = make(100 * np.eye(4)[blobs] + POINTS, k=3, c=100, seed=0)
        assert len({(blob, docid[0]) for blob, docid in zip(blobs, docids, strict=True)}) == 3


@pytest.mark.parametrize(
    ("shape", "depths"),
    [
        (Clustering(k=3, c=10), {3, 4, 5, 6}),
        (Clustering(k=8, c=4, balanced=True), {4}),
        (Clustering(c=300), {1}),
    ],
)
def test_made_up_docids_are_shaped_like_real_ones(shape, depths):
    docids = [tuple(np.trim_zeros(row)) for row in made_up_docids(300, shape)]
    assert_distinct_and_prefix_free(docids)
    assert set(map(len, docids)) <= depths
    assert max(collections.Counter(d[:-1] for d in docids).values()) <= shape.c


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (np.ones((2, 4)), r"shape \(2, 4\) and the corpus has 3 documents"),
        (np.array([[0], [np.nan], [0]]), r"row 1 \(document 'b'\) holds NaN"),
        (np.array([{}, {}, {}]), "not an array of numbers"),
    ],
)
def test_bad_embeddings_are_refused(tmp_path, vectors, message):
    np.save(tmp_path / "vectors.npy", vectors)
    with pytest.raises(DsiError, match=message):
        DocidChoice.read(PLACES, "semantic", tmp_path / "vectors.npy", 0)


def test_a_users_table_is_kept_as_given(tmp_path):
    path = tmp_path / "table.tsv"
    path.write_text('c\t"Weird Al" Yankovic\na\t255 007 255\nb\tWashington, D.C.\n')
    given = ["255 007 255", "Washington, D.C.", '"Weird Al" Yankovic']
    table = read_docid_table(path, PLACES)
    assert [table.docid(row) for row in range(3)] == given
    write_docid_table(table, path)
    assert read_docid_table(path, PLACES).fingerprint == table.fingerprint


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\t1 2\nb\t3\nc\t1 2\n", r"tsv:3: the docid '1 2' repeats the docid '1 2' at .*tsv:1"),
        ("a\t1 2\nb\t3\nc\t1\n", r"tsv:1: the docid '1 2' begins with the docid '1' at .*tsv:3"),
        ("a\t1\nc\t2\n", r"no line for 1 document \('b'\), the first from corpus:2"),
        ("a\t1\nz\t2\n", r"no line for 2 documents \('b', 'c'\)"),
        ("a\t1\nb\t\nc\t2\n", r"tsv:2: the docid has 0 tokens"),
    ],
)
def test_a_bad_table_is_refused_by_line(tmp_path, content, message):
    (tmp_path / "table.tsv").write_text(content)
    with pytest.raises(DsiError, match=message):
        read_docid_table(tmp_path / "table.tsv", PLACES)


def test_the_trie_of_the_docstring():
    trie = Trie.build(DocidTable.from_docids("abc", ["73", "70", "5"]).tokens)
    assert trie.token.tolist() == [0, 1, 2, 3, 4]
    assert trie.document.tolist() == [NONE, NONE, 0, 1, 2]
    assert trie.children(jnp.array([0, 1, 2, NONE]), 2).tolist() == [
        [1, 4],
        [2, 3],
        *[[NONE] * 2] * 2,
    ]
    sequences = jnp.array([[1, 3], [4, 0], [1, 0], [4, 2], [2, 1], [0, 0], [-5, 2]])
    assert trie.find(sequences).tolist() == [1, 2, NONE, NONE, NONE, NONE, NONE]


def test_new_docids_leave_old_nodes_their_numbers_and_slots():
    docids = semantic_docids(POINTS, k=3, c=5, seed=0)
    old, new = (Trie.build(DocidTable.from_docids(range(n), docids[:n]).tokens) for n in (200, 300))
    nodes = jnp.arange(len(old.token))
    np.testing.assert_array_equal(new.token[nodes], old.token)
    np.testing.assert_array_equal(new.document[nodes], old.document)
    before, after = old.children(nodes, 5), new.children(nodes, 5)
    np.testing.assert_array_equal(after[before != NONE], before[before != NONE])
