import collections
import itertools

import numpy as np
import pytest
import seqio
from hypothesis import given
from hypothesis import strategies as st

from dsi_t5x import DsiError, Index, Query
from dsi_t5x.app.store.stored_index import StoredIndex
from dsi_t5x.mixture import order, rates, record_files
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData, using
from dsi_t5x.mixture.vocabularies import FEATURES, FeatureConverter
from dsi_t5x.models.representations import term_set
from dsi_t5x.nn.tokenizer import EOS
from dsi_t5x.store import remote
from dsi_t5x.store.run_record import Phase
from dsi_t5x.training.widths import trimmed

FIRST_DOCID = 32_128
TEXT = "The cat and the other cat chased a red ball down every street in town, then slept. " * 2


class Pipeline:
    """The mixture of documents, whose docids are "x 0", "x 1" and so on, under these `Tasks`."""

    def __init__(self, folder, texts, pairs=(), **bindings):
        docids = folder / "docids.tsv"
        docids.write_text("".join(f"{row}\tx {row}\n" for row in range(len(texts))))
        judged = {"queries": {query for query, _ in pairs}, "qrels": [(q.id, d) for q, d in pairs]}
        options = {"model": "tiny", "docids": docids, **(judged if pairs else {})}
        Index.build(texts, folder / "data", prepare_only=True, overwrite=True, **options)
        self.prepared = StoredIndex.open(str(folder / "data"))
        model = TaskData.of(self.prepared).model.changed("tasks", **bindings)
        self.data = TaskData(self.prepared, model)

    def examples(self, count, seed=0, skip=0):
        batch = next(batches(self.data, count, seed, skip))
        rows = zip(batch["encoder_input_tokens"], batch["decoder_target_tokens"], strict=True)
        return [(a[a != 0].tolist(), b[b != 0].tolist()) for a, b in rows]

    def docid(self, row):
        return (self.prepared.table.target(row) + FIRST_DOCID).tolist()


@pytest.fixture
def pipeline(tmp_path):
    return lambda *args, **bindings: Pipeline(tmp_path, *args, **bindings)


@pytest.mark.parametrize(
    ("bound", "share"), [({}, 1 / 33), ({"indexing_rate": 1, "retrieval_rate": 3}, 3 / 4)]
)
def test_the_observed_ratio_matches_the_rates(pipeline, bound, share):
    made = pipeline(["one", "two", "three"], [(Query("q", "which"), "0")], **bound)
    count, prompt = 8_000, made.data.prompt("query")
    observed = np.mean([inputs[: len(prompt)] == prompt for inputs, _ in made.examples(count)])
    assert observed == pytest.approx(share, abs=4 * np.sqrt(share * (1 - share) / count))


def test_each_epoch_is_a_new_seeded_shuffle_of_every_document(pipeline):
    count = 3_000
    made = pipeline(["text"] * count)
    rows = [targets[1] - FIRST_DOCID - 2 for _, targets in made.examples(2 * count)]
    first, second = rows[:count], rows[count:]
    assert sorted(first) == sorted(second) == list(range(count))
    assert first != second
    # A shuffle through a window would leave early documents early.
    assert abs(np.corrcoef(first, range(count))[0, 1]) < 0.08
    assert made.examples(50) == made.examples(50) != made.examples(50, seed=1)
    assert made.examples(50, skip=1) == made.examples(100)[50:]


def test_any_step_is_reached_at_once_with_the_examples_of_an_unbroken_run(pipeline):
    pairs = [(Query(str(row), f"which {row}"), str(row)) for row in range(3)]
    made = pipeline([TEXT] * 7, pairs, representation="inverted", chunk_rate=5, document_length=6)
    assert made.examples(30, skip=11) == made.examples(360)[330:]
    far = 10**12  # No replay would get there.
    assert made.examples(20, skip=far) == made.examples(40, skip=far // 2)[:20]


@pytest.mark.parametrize("method", ["inputs2targets", "targets2inputs"])
def test_whole_batches_hold_what_seqio_makes_of_the_tasks(pipeline, method):
    pairs = [(Query(str(row), f"which {row}"), str(row)) for row in range(3)]
    bound = {"indexing_method": method, "indexing_rate": 1}
    made = pipeline([TEXT, "Short."] * 4, pairs, **bound)
    with using(made.data):
        converter, lengths = FeatureConverter(made.data.model, pack=False), made.data.lengths
        mixture = rates.named("dsi")
        dataset = seqio.get_dataset(mixture, lengths, converter, num_epochs=None, batch_size=400)
    theirs = next(dataset.as_numpy_iterator())
    ours = next(batches(made.data, 400, 0))
    distinct = lambda batch: np.unique(np.hstack([batch[name] for name in theirs]), axis=0)
    np.testing.assert_array_equal(distinct(ours), distinct(theirs))
    assert len(distinct(ours)) == 11


def test_a_task_has_the_folders_splits_and_no_others(trained):
    with using(TaskData.of(StoredIndex.open(str(trained)))):
        task = rates.named("dsi_retrieval")
        assert [len(list(task.get_dataset(split=name))) for name in task.splits] == [2, 1]
        assert task.splits == ("train", "dev")
        with pytest.raises(ValueError, match="Unknown split 'banana'"):
            task.get_dataset(split="banana")


def test_the_targets_vocabulary_encodes_a_docid_as_training_has_it(pipeline):
    made, vocabulary = pipeline(["one", "two"]), FEATURES["targets"].vocabulary
    with using(made.data):
        assert (
            vocabulary.encode("x 1")
            == vocabulary.encode_tf("x 1").numpy().tolist()
            == made.docid(1)
        )
        assert vocabulary.decode(made.docid(1)) == "x 1"
        with pytest.raises(DsiError, match="'x 2' is no docid"):
            vocabulary.encode("x 2")


@pytest.mark.parametrize("hosts", [2, 3])
def test_hosts_together_see_each_document_once_an_epoch(trained, hosts):
    data, epochs = (
        TaskData.of(StoredIndex.open(str(trained))),
        [collections.Counter() for _ in "12"],
    )
    for host in range(hosts):
        batch = next(batches(data, 200, 0, shard=seqio.ShardInfo(host, hosts)))
        docids = [row.tobytes() for row in batch["decoder_target_tokens"][batch["task"] == 0]]
        for number, epoch in enumerate(epochs):
            epoch.update(docids[number * 12 // hosts :][: 12 // hosts])
        assert (batch["task"] == 1).any(), "a host with no queries would stop training"
    assert [sorted(epoch.values()) for epoch in epochs] == [[1] * 12] * 2


def test_rates_follow_a_schedule_and_any_step_of_it_resumes(pipeline):
    pairs = [(Query(str(row), f"which {row}"), str(row)) for row in range(5)]
    schedule = (
        (0, (("retrieval", 0),)),
        (3, (("indexing", 1), ("retrieval", 3))),
        (7, (("indexing", 0),)),
    )
    data = pipeline([TEXT] * 7, pairs, representation="inverted", schedule=schedule).data
    whole = list(itertools.islice(batches(data, 8, 0), 10))
    assert [int(batch["is_document"].sum()) for batch in whole] == [8] * 3 + [2] * 4 + [0] * 3
    for step in (2, 3, 5, 8):
        np.testing.assert_equal(next(batches(data, 8, 0, step)), whole[step])
    typo = TaskData(data.stored, data.model.changed("tasks", schedule=((5, (("index", 1),)),)))
    with pytest.raises(
        DsiError, match="names 'index', which the mixture lacks; choose from chunks"
    ):
        batches(typo, 8, 0)


def test_a_resumed_run_keeps_the_rates_that_it_had():
    a, b, c = ({"task": rate} for rate in (1, 2, 3))
    assert rates.continued([Phase(0, a)], [Phase(0, a)], 5) == [Phase(0, a)]
    assert rates.continued([Phase(0, a)], [Phase(0, b)], 0) == [Phase(0, b)]
    before, now = [Phase(0, a), Phase(9, a)], [Phase(0, b), Phase(7, c)]
    assert rates.continued(before, now, 5) == [Phase(0, a), Phase(5, b), Phase(7, c)]


@given(st.lists(st.floats(1e-3, 100), min_size=1, max_size=4), st.floats(0, 0.99))
def test_tasks_take_turns_at_their_rates(shares, phase):
    positions = np.arange(1_000)
    turns = order.task_at(shares, positions, phase) == np.arange(len(shares))[:, None]
    counted = turns.cumsum(axis=1) - turns
    np.testing.assert_array_equal(order.turns_taken(shares, positions, phase), counted)
    assert abs(counted - np.outer(shares, positions) / sum(shares)).max() <= len(shares)


@pytest.mark.parametrize("sizes_are_stored", [True, False])
def test_a_host_reads_its_own_records_alone(tmp_path, monkeypatch, sizes_are_stored):
    contents = [[b"a", b"", b"ccc\0"], [], [b"dd", b"e" * 300], [b"f"]]
    files = [str(tmp_path / f"part-{i}") for i in range(len(contents))]
    for file, records in zip(files, contents, strict=True):
        record_files.write_records(file, records)
    for sizes in () if sizes_are_stored else tmp_path.glob("sizes-*"):
        sizes.unlink()

    def read_bytes(file, *span, real=remote.read_bytes):
        content = real(file, *span)
        read.append(len(content) * (file in files))
        return content

    read, found = [], []
    monkeypatch.setattr(remote, "read_bytes", read_bytes)
    for host in range(3):
        records = record_files.RecordFiles(files, share := order.host_share(6, host, 3))
        found += records.serialised(np.arange(len(share)))
    assert found == list(itertools.chain(*contents))
    assert sum(read) == sum(path.stat().st_size for path in tmp_path.glob("part-*"))


def test_training_and_search_tokenise_alike(pipeline):
    texts = ["Où est le CAFÉ?", "  spaced\tout\n", "東京 2020", "a </s> b <pad> <extra_id_0>", TEXT]
    pairs = [(Query(str(row), text), str(row)) for row, text in enumerate(texts)]
    made = pipeline(texts, pairs, indexing_rate=1e-9)
    inputs = made.data.model.reader.queries(texts)
    searched = [(own.tokens, made.docid(row)) for row, own in enumerate(inputs)]
    assert sorted(made.examples(len(texts))) == sorted(searched)
    assert all(ids.count(EOS) == 1 and max(ids) < 32_000 for ids, _ in searched)


def test_a_query_is_trained_on_each_of_its_relevant_documents(pipeline):
    query = Query("q", "which")
    made = pipeline(["a", "b", "c"], [(query, "0"), (query, "2")], indexing_rate=1e-9)
    assert sorted(targets for _, targets in made.examples(2)) == [made.docid(0), made.docid(2)]


def test_the_direct_and_set_representations(pipeline, tokenizer):
    terms = "cat chased red ball street town slept"
    assert term_set(TEXT) == terms
    for representation, text in {"direct": TEXT, "set": terms}.items():
        made = pipeline([TEXT], representation=representation, document_length=6)
        assert made.examples(1) == [
            (*tokenizer.frame("document:", tokenizer.encode([text]), 6), made.docid(0))
        ]


def test_the_inverted_representation_reaches_every_run(pipeline, tokenizer):
    made = pipeline([TEXT], representation="inverted", document_length=6)
    ids, prompt = next(tokenizer.encode([TEXT])), made.data.prompt("document")
    runs = {(*prompt, *ids[start : start + 6], EOS) for start in range(len(ids) - 5)}
    assert {tuple(inputs) for inputs, _ in made.examples(1_000)} == runs


@pytest.mark.parametrize("method", ["targets2inputs", "bidirectional"])
def test_methods_that_write_the_text(pipeline, tokenizer, method):
    made = pipeline([TEXT], indexing_method=method)
    text, docid = next(tokenizer.encode([TEXT]))[:32], made.docid(0)
    forward = ([*made.data.prompt("document"), *text, EOS], docid)
    backward = ([*made.data.prompt("docid"), *docid, EOS], [*text, EOS])
    examples = made.examples(400)
    assert examples.count(forward) + examples.count(backward) == 400
    assert examples.count(forward) == (
        pytest.approx(200, abs=40) if method == "bidirectional" else 0
    )


@pytest.mark.parametrize("text", [TEXT * 2, TEXT, "cat", ""], ids=["cut", "long", "short", "empty"])
def test_span_corruption_hides_spans_of_the_docid_and_text(pipeline, tokenizer, text):
    made = pipeline([text], indexing_method="span_corruption", document_length=64)
    original = made.docid(0) + next(tokenizer.encode([text]))[:64]
    sentinels, hidden = range(32_000, 32_100), set()
    for inputs, targets in made.examples(300):
        assert inputs[-1] == targets[-1] == EOS
        starts = [i for i, token in enumerate(targets) if token in sentinels]
        spans = {targets[a]: targets[a + 1 : b] for a, b in itertools.pairwise([*starts, -1])}
        kept = inputs[len(made.data.prompt("document")) : -1]
        assert [t for token in kept for t in spans.get(token, [token])] == original
        assert sum(map(len, spans.values())) == max(1, round(0.15 * len(original)))
        hidden.update(*spans.values())
    assert hidden == set(original)


def test_batches_by_length_hold_the_same_examples_with_little_padding(pipeline):
    texts = ["word " * (1 + row % 31) for row in range(64)]
    plain = pipeline(texts).data
    bucketed = TaskData(plain.stored, plain.model.changed("tasks", length_buckets=5))
    block = lambda data, skip=0: list(itertools.islice(batches(data, 64, 0, skip), 32 - skip))
    rows = lambda some: sorted(row.tobytes() for b in some for row in b["encoder_input_tokens"])
    assert rows(block(bucketed)) == rows(block(plain))
    np.testing.assert_equal(block(bucketed, skip=11), block(bucketed)[11:])

    cut = [batch["encoder_input_tokens"] for batch in trimmed(iter(block(bucketed)), 5)]
    tokens = sum(map(np.count_nonzero, cut))
    assert tokens == sum(np.count_nonzero(b["encoder_input_tokens"]) for b in block(plain))
    assert tokens > 0.8 * sum(inputs.size for inputs in cut)
    widths = [inputs.shape[1] for inputs in cut]
    assert set(widths) == {7, 14, 21, 28, 35}
    assert widths != sorted(widths)
