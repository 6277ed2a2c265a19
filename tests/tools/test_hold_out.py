import json

import pytest

from dsi_t5x.app.corpus.sources import read_corpus
from dsi_t5x.app.corpus.splits import read_dataset
from dsi_t5x.app.evaluation.baselines import bm25, with_queries
from dsi_t5x.evaluation.measures import score
from tools import hold_out


def splits(folder):
    ids = read_corpus(folder).places
    return [read_dataset(folder, name, None, None, ids) for name in ("train", "dev", "test")]


def test_the_share_of_documents_has_no_training_query_and_all_else_stays(dsi, beir, tmp_path):
    status, _, notes = dsi(
        beir, "--documents", 11 / 12, "--out", tmp_path / "out", app=hold_out.app
    )
    assert status == 0, notes
    (train, *others), (old, *usual) = splits(tmp_path / "out"), splits(beir)
    assert others == usual
    assert len(train.grades) == len(train.relevant_documents) == 1
    assert train.grades.items() <= old.grades.items()
    assert read_corpus(tmp_path / "out").documents == read_corpus(beir).documents
    assert "exists" in dsi(beir, "--out", tmp_path / "out", app=hold_out.app)[2]


@pytest.mark.parametrize(
    ("share", "message"),
    [(25, "between 0 and 1"), (0.25, "83.3% of the documents have no"), (0.99, "a smaller share")],
)
def test_a_share_that_cannot_be_had_is_refused(dsi, beir, tmp_path, share, message):
    assert (
        message in dsi(beir, "--documents", share, "--out", tmp_path / "out", app=hold_out.app)[2]
    )
    assert not list(tmp_path.iterdir())


def test_bm25_with_queries_has_its_known_score(data_dir):
    train, _, test = splits(data_dir / "squad")
    documents = with_queries(read_corpus(data_dir / "squad").documents, train)
    assert score(bm25(documents, test.queries, 10), test.grades)["hits@1"] == pytest.approx(0.795)


@pytest.mark.parametrize("one_id", [True, False])
def test_no_query_about_a_held_out_document_stays_in_training(dsi, tmp_path, one_id):
    """Question `n` is about the documents `n` and `n + 1`, under one id or under one for each."""
    (source := tmp_path / "source").joinpath("qrels").mkdir(parents=True)
    pairs = [(n, n + step) for n in range(39) for step in (0, 1)]
    name = lambda n, document: f"q{n}" if one_id else f"q{n}-{document}"
    files = {
        "corpus": {f"d{n}": f"page {n}" for n in range(40)},
        "queries": {name(n, document): f"question {n}" for n, document in pairs},
    }
    for file, texts in files.items():
        lines = (json.dumps({"_id": key, "text": text}) + "\n" for key, text in texts.items())
        (source / f"{file}.jsonl").write_text("".join(lines))
    rows = "".join(f"{name(n, document)}\td{document}\t1\n" for n, document in pairs)
    (source / "qrels/train.tsv").write_text("query-id\tcorpus-id\tscore\n" + rows)

    status, _, notes = dsi(source, "--out", tmp_path / "out", app=hold_out.app)
    assert status == 0, notes
    train = read_dataset(tmp_path / "out", "train", None, None, files["corpus"])
    unseen = files["corpus"].keys() - train.relevant_documents
    leaking = {f"question {n}" for n, document in pairs if f"d{document}" in unseen}
    assert {query.text for query in train.queries} == set(files["queries"].values()) - leaking
    assert 10 <= len(unseen) <= 12  # The last one may take its two neighbours with it.
    assert f"{len(unseen)} of 40 documents are held out" in notes
