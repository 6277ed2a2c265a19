"""Preparing and caching hold no text or embedding in memory, and resume after a kill."""

import hashlib
import json
import multiprocessing
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from dsi_t5x import Index, pretrained
from dsi_t5x.app.corpus.generated import read_generated
from dsi_t5x.app.indexing import build, digests
from dsi_t5x.app.store.embeddings import Work
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.docids import clustering, vectors
from dsi_t5x.mixture import cache, cache_shards, rates
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData, using
from dsi_t5x.models import passages
from dsi_t5x.store import integrity, remote

POINTS = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)


def inputs(folder, count):
    """Each document has about 2,000 bytes of text, as many of queries, and of embedding."""
    folder.mkdir()
    with (folder / "corpus.jsonl").open("w") as corpus, (folder / "made.jsonl").open("w") as made:
        for row in range(count):
            print(json.dumps({"_id": f"d{row}", "text": f"text {row} " * 200}), file=corpus)
            queries = [f"query {number} of {row} " * 12 for number in range(10)]
            print(json.dumps({"_id": f"d{row}", "queries": queries}), file=made)
    np.save(folder / "vectors.npy", np.random.default_rng(0).random((count, 500), np.float32))
    given = {"generated_queries": folder / "made.jsonl", "embeddings": folder / "vectors.npy"}
    return folder / "corpus.jsonl", folder / "data", given | {"model": "tiny"}


def bytes_for_each_document(folder, with_table):
    """Shrinks the buffers of a fixed size, and reads the tokenizer first, to see past them."""
    build._INSPECTED, passages.TEXTS_AT_ONCE, integrity._BLOCK = 10, 10, 2**16
    clustering.SAMPLE, vectors._ROWS_AT_ONCE = 100, 50
    tokenizer = pretrained.Tokenizer.from_pretrained("google-t5/t5-small")
    pretrained.pretrained_tokenizer = lambda _: tokenizer

    def peak(count):
        corpus, out, given = inputs(folder / str(count), count)
        if with_table:
            rows = (f"d{row}\t{' '.join(f'{row:04}')}\n" for row in range(count))
            (table := corpus.with_name("docids.tsv")).write_text("".join(rows))
            given |= {"embeddings": None, "docids": table, "recipe": "paper"}
        tracemalloc.start()
        build.build(corpus, out, given | {"prepare_only": True})
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(299)  # The first run also holds the modules that it imports.
    # Python's own tables, such as that of interned names, now and then grow during a run.
    small, large = (min(peak(count), peak(count + 1)) for count in (300, 1_300))
    return (large - small) / 1_000


@pytest.mark.parametrize("with_table", [False, True])
def test_preparing_holds_under_a_thousand_bytes_for_each_document(tmp_path, with_table):
    # The checks of shapes in this process would hold memory of their own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        assert 0 < process.submit(bytes_for_each_document, tmp_path, with_table).result() < 1_000


def test_a_data_folder_has_the_files_of_an_index_that_was_built_in_memory(tmp_path):
    corpus, out, given = inputs(tmp_path / "in", 120)
    Index.build(corpus, out, prepare_only=True, **given)
    Index.build(corpus, tmp_path / "index", steps=0, **given)
    data, index = (StoredIndex.open(str(path)).manifest for path in (out, tmp_path / "index"))
    assert data.files.items() < index.files.items()


def test_scattered_generated_queries_join_and_keep_the_digest_that_folders_store(tmp_path):
    (file := tmp_path / "made.tsv").write_text("b\tone\na\ttwo é\nb\tthree\nb\tfour\n")
    expected = {"b": ["one", "three", "four"], "a": ["two é"]}
    assert list((generated := read_generated(file)).items()) == list(expected.items())
    line = json.dumps(expected).encode() + b"\n"
    assert digests.digest(generated) == hashlib.sha256(line).hexdigest()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("make", [clustering.semantic_docids, clustering.balanced_docids])
def test_embeddings_in_a_file_give_the_same_docids(tmp_path, monkeypatch, make, order):
    monkeypatch.setattr(clustering, "SAMPLE", 50)
    monkeypatch.setattr(vectors, "_ROWS_AT_ONCE", 7)
    np.save(file := tmp_path / "points.npy", np.asarray(POINTS, order=order))
    in_memory, taken, take = make(POINTS, 3, 10, 0), [], vectors.take
    monkeypatch.setattr(vectors, "take", lambda v, rows: taken.append(len(rows)) or take(v, rows))
    assert make(np.load(file, "r"), 3, 10, 0) == in_memory
    assert max(taken) == 50, "no more than the sample is read at once"


def test_scattered_rows_are_read_from_one_stretch_of_the_file_at_a_time(monkeypatch):
    monkeypatch.setattr(vectors, "_ROWS_AT_ONCE", 100)
    blocks = vectors.blocks(np.arange(300.0)[:, None], np.array([0, 99, 100, 250, 299]))
    assert [block[:, 0].tolist() for block in blocks] == [[0, 99], [100], [250, 299]]
    np.testing.assert_equal(vectors.take(POINTS, np.array([250, 3, 120])), POINTS[[250, 3, 120]])


def test_clustering_resumes_from_its_finished_subtrees(tmp_path, monkeypatch):
    def centres(points, k, seed, rows, real=clustering.centres):
        fitted.append(len(rows))
        return real(points, k, seed, rows)

    monkeypatch.setattr(clustering, "SAMPLE", 50)
    keep = Work(str(tmp_path)).keep
    whole, fitted = clustering.semantic_docids(POINTS, 3, 10, 0, keep), []
    monkeypatch.setattr(clustering, "centres", centres)
    assert clustering.semantic_docids(POINTS, 3, 10, 0, keep) == whole
    assert min(fitted) > 50
    assert clustering.semantic_docids(POINTS, 3, 5, 0, keep) != whole


def test_a_cache_that_was_cut_short_resumes_and_gives_the_uncached_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_shards, "_RECORDS_A_BLOCK", 7)
    monkeypatch.setattr(cache_shards, "_BLOCKS_A_SHARD", 3)
    corpus, out, given = inputs(tmp_path / "in", 9)
    Index.build(corpus, out, prepare_only=True, **given)
    data, cache_dir = TaskData.of(StoredIndex.open(str(out))), str(out / "cache")
    rates.named(cache.NAME)
    stage = lambda: [f for kind in cache.KINDS for f in cache_shards.stage(data, cache_dir, kind)]

    first, second, third, *others = stage()
    assert len(others) == 3, "9 documents fill one shard, and 90 queries five"
    cache_shards.write(data, third)
    Path(others[0]).unlink()
    left = stage()
    assert left == [first, second, *others]
    for staged in left:
        cache_shards.write(data, staged)
    for kind in cache.KINDS:
        cache_shards.clear_staged(cache_dir, kind)
        remote.write_text(cache.completed_file(cache_dir, kind), cache.stamp(data.stored.manifest))

    assert not list(out.glob("cache/*/*.jsonl"))
    cached = TaskData(data.stored, data.model, cache_dir)
    np.testing.assert_equal(next(batches(cached, 256, 0, 0)), next(batches(data, 256, 0, 0)))

    def by_seqio(data):
        with using(data):
            task = cache.seqio.TaskRegistry.get("dsi_generated")
            examples = task.get_dataset(data.lengths, use_cached=bool(data.cache_dir), seed=0)
        return sorted((*e["inputs"], *e["targets"]) for e in examples.as_numpy_iterator())

    assert by_seqio(cached) == by_seqio(data)
