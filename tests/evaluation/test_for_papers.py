import csv
import json
import statistics

import ir_measures
import numpy as np
import pytest
from scipy import stats

from dsi_t5x import DsiError, Index
from dsi_t5x.app.evaluation.baselines import fused
from tests.conftest import TEST
from tests.dummies import TOPICS
from tests.stored.make import QUERY, STORED

FOLDERS = sorted(path.parent for path in STORED.glob("version-*/*/manifest.json"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_score_is_the_searchs_own_and_embed_gives_unit_vectors(folder):
    index = Index.load(folder)
    hits = index.search(QUERY, k=len(index))
    scores = index.score(QUERY, [hit.id for hit in hits])
    assert scores == pytest.approx([hit.score for hit in hits], abs=1e-3)
    assert len(index.search(QUERY, k=1, beam=1)) == 1  # Which has lost all but one of those.
    vectors = index.embed([QUERY, TOPICS["comet"], QUERY])
    np.testing.assert_allclose(np.diag(vectors @ vectors.T), 1, atol=1e-5)
    assert vectors[0] @ vectors[2] > 0.9999 > vectors[0] @ vectors[1]
    assert (index.score(QUERY, []), index.embed([]).shape) == ([], (0, vectors.shape[1]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index, _: index.score("lava", "volcano"), "give a list of ids"),
        (lambda index, _: index.score("lava", ["absent"]), "has no document 'absent'"),
        (lambda index, _: index.embed("lava"), "takes a list of texts"),
        (lambda index, _: index.search("lava", k=5, beam=2), "a beam of 2 cannot hold 5 hits"),
        (lambda index, _: index.search("lava", beam=10**6), "beam is 1000000"),
        (lambda index, beir: index.evaluate(beir, measures="nDGC@5"), "'nDGC@5' cannot be"),
        (lambda index, beir: index.evaluate(beir, measures="R@0"), "'R@0' cannot be"),
    ],
)
def test_refusals(trained, beir, call, message):
    with pytest.raises(DsiError, match=message):
        call(Index.load(trained), beir)


def test_the_runs_and_the_csv_give_ir_measures_the_printed_scores(dsi, trained, beir, tmp_path):
    names, table = ["nDCG@12", "AP", "P(rel=1)@2"], tmp_path / "each.csv"
    outputs = "--runs", tmp_path / "runs", "--per-query", table
    result = json.loads(
        dsi("eval", trained, beir, "--json", "--measures", ", ".join(names), *outputs)[1]
    )
    qrels = {name: {answer.replace(" ", "%20"): 1} for name, (_, answer) in TEST.items()}
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert list(result["baselines"]) == ["bm25", "dual_encoder", "fused", "bm25_with_queries"]
    for system, scores in {"dsi": result, **result["baselines"]}.items():
        run = list(ir_measures.read_trec_run(str(tmp_path / "runs" / f"{system}.run")))
        for name in names:
            own = [float(row[name]) for row in rows if row["system"] == system]
            expected = ir_measures.parse_measure(name).calc_aggregate(qrels, run)
            assert (scores[name], sum(own) / len(TEST)) == pytest.approx((expected, expected))
    assert len((tmp_path / "runs" / "dsi.run").read_text().splitlines()) == len(TEST) * len(TOPICS)


def test_fusion_adds_scaled_scores():
    first, second = [("a", 9), ("b", 7), ("c", 1)], [("b", 0.5), ("d", 0.3), ("a", 0.1)]
    names, scores = zip(*fused({"q": first}, {"q": second})["q"], strict=True)
    assert (names, scores) == (tuple("badc"), pytest.approx((1.75, 1, 0.5, 0)))


def test_compare_groups_seeds_and_prints_tables(dsi, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "qrels.txt").write_text("".join(f"q{n} 0 right 1\n" for n in range(20)))
    right = {"a-seed0": 2, "a-seed1": 4, "b_&|-seed0": 16, "b_&|-seed1": 20}
    for name, count in right.items():
        lines = (f"q{n} Q0 {'right' if n < count else 'wrong'} 1 1 x\n" for n in range(20))
        (tmp_path / name).write_text("".join(lines))
    command = "compare", "qrels.txt", *right, "--group-seeds", "--measures", "Success@1"
    second = json.loads(dsi(*command, "--json")[1])["runs"][1]["Success@1"]
    hits = np.arange(20) < np.array([*right.values()])[:, None]
    p = stats.ttest_rel(hits[:2].mean(axis=0), hits[2:].mean(axis=0)).pvalue
    expected = 0.9, statistics.stdev([0.8, 1]), p
    assert (second["mean"], second["seed_deviation"], second["p"]) == pytest.approx(expected)
    assert r"| b\_\&\|-seed\* (2 seeds) | 90.0 ± 14.1\* |" in dsi(*command, "--table=markdown")[1]
    latex = r"b\_\&\textbar{}-seed{*} (2 seeds) & 90.0 $\pm$ 14.1$^*$ \\"
    assert latex in dsi(*command, "--table=latex")[1]
