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
