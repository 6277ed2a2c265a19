import json
import re

import ir_measures
import numpy as np
import pytest
from scipy import stats

from dsi_t5x import DsiError, Index
from dsi_t5x.app.corpus.docid_files import write_docid_table
from dsi_t5x.app.evaluation.comparison import compare
from dsi_t5x.app.evaluation.run_files import read_run
from dsi_t5x.docids.table import DocidTable
from dsi_t5x.store.table_file import read_stored_table
from tests import dummies
from tests.dummies import TOPICS, build_pag
from tests.serving.browser import PHONE, chromium, overflows
from tests.stored.make import QUERY, STORED

HOSTILE = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>\x1b[2J"


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_an_explanation_is_of_the_search_that_runs(recipe):
    index = Index.load(STORED / "version-1" / recipe)
    hits, paths = index.search(QUERY, k=20), index.explain(QUERY, k=20)["hits"]
    assert [(p["id"], p["rank"]) for p in paths] == [(h.id, i) for i, h in enumerate(hits, 1)]
    assert [p["levels"][-1]["score"] for p in paths] == pytest.approx([h.score for h in hits], 1e-4)
    assert all(p["levels"][-1]["docid"] == p["docid"] for p in paths)


def test_explain_names_the_level_at_which_a_document_fell_out(dsi):
    folder = STORED / "version-1/paper"
    last = Index.load(folder).search(QUERY, k=20)[-1]
    out = dsi("search", folder, QUERY, "--document", last.id)[1]
    assert f"{last.id!r} (docid {last.docid}) fell out of the beam of 10 at level 2" in out
    assert "its prefix ranked 12 of 12 there" in out
    with pytest.raises(DsiError, match="has no document 'removed'"):
        Index.load(folder).explain(QUERY, document="removed")


def test_a_comparison_gives_the_textbook_figures():
    grades = {f"q{i}": {"right": 1} for i in range(100)}

    def run(right):
        order = {True: ("right", "wrong"), False: ("wrong", "right")}
        return {f"q{i}": [(name, 0.0) for name in order[i in right]] for i in range(100)}

    first, second = range(50), range(2, 60)
    base, other, same = compare([("a", run(first)), ("b", run(second)), ("c", run(first))], grades)[
        "runs"
    ]
    assert base["hits@1"]["interval"] == pytest.approx([0.4038, 0.5962], abs=1e-4)
    # Of 12 queries that differ, 2 go one way. Holm doubles the smaller p of two.
    assert other["hits@1"]["p"] == pytest.approx(2 * 2 * (1 + 12 + 66) / 2**12)
    ranks = ([1 if i in right else 0.5 for i in range(100)] for right in (second, first))
    paired = stats.ttest_rel(*ranks)
    assert other["mrr@10"]["p"] == pytest.approx(2 * paired.pvalue)
    np.testing.assert_allclose(other["mrr@10"]["difference_interval"], paired.confidence_interval())
    assert (same["mrr@10"]["p"], same["mrr@10"]["difference"]) == (1, 0)


def test_our_runs_score_alike_in_compare_eval_and_ir_measures(dsi, trained, beir, tmp_path):
    ours, partial = tmp_path / "ours.run", tmp_path / "partial.run"
    scores = Index.load(trained).evaluate(beir, run=ours)
    partial.write_text("q1 Q0 volcano 1 1 other\n")
    _, out, err = dsi("compare", beir, ours, partial, "--json")
    means = [run["mrr@10"]["mean"] for run in json.loads(out)["runs"]]
    assert means == pytest.approx([scores["mrr@10"], 1 / 3])
    assert "lacks 2 judged queries" in err
    assert "95% interval" in dsi("compare", beir / "qrels/test.tsv", ours, partial)[1]
    qrels = {"q1": {"volcano": 1}, "q2": {"honey%20bee": 1}, "q3": {"bicycle": 1}}
    theirs = (ir_measures.nDCG @ 10).calc_aggregate(qrels, ir_measures.read_trec_run(str(ours)))
    assert theirs == pytest.approx(scores["ndcg@10"])


def test_pyterriers_experiment_gives_our_scores(trained, beir):
    pt, pd = pytest.importorskip("pyterrier"), pytest.importorskip("pandas")
    from dsi_t5x.pyterrier import DsiRetriever

    queries, qrels = {"1": "lava and ash", "2": "nothing known"}, [("1", "volcano"), ("2", "comet")]
    table = pt.Experiment(
        [DsiRetriever(trained), DsiRetriever(trained) % 1],
        pd.DataFrame(queries.items(), columns=["qid", "query"]),
        pd.DataFrame(qrels, columns=["qid", "docno"]).assign(label=1),
        ["recip_rank"],
    )
    scores = Index.load(trained).evaluate(queries=queries, qrels=qrels)
    assert table["recip_rank"].tolist() == pytest.approx([scores["mrr@10"], scores["hits@1"]])


def test_a_formula_stays_text_in_a_docid_table(tmp_path):
    ids = ["=SUM(A1)", "'=x", "@a", "it's"]
    write_docid_table(DocidTable.from_docids(ids, [["+1"], [2], [3], [4]]), path := tmp_path / "t")
    assert path.read_text().splitlines()[1:3] == ["'=SUM(A1)\t'+1", "''=x\t2"]
    assert (read_stored_table(path).ids, read_stored_table(path).docid(0)) == (ids, "+1")


LONG = {f"long {name}": " ".join([TOPICS[name]] * 60) for name in ("volcano", "glacier", "comet")}
QUERIES = {"hit": TOPICS["bread"], "miss": f"{HOSTILE} {QUERY} king", "gone": "snow"}
QUERIES |= dict.fromkeys(TOPICS, "lava snow dust")
QRELS = [("hit", "bread"), ("miss", "chess"), ("gone", "removed"), *((n, n) for n in TOPICS)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Three documents have enough passages to fill the usual beam."""
    folder = tmp_path_factory.mktemp("report")
    index = build_pag(TOPICS | LONG | {"<b>=1+1": HOSTILE}, folder / "index")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dsi_t5x.app.evaluation.baselines.DUAL_ENCODER", str(dummies.folder()))
        index.report(queries=QUERIES, qrels=QRELS, out=folder / "report.html")
        index.evaluate(queries=QUERIES, qrels=QRELS, runs=folder)
    return folder / "report.html"


def test_ranks_are_among_documents_and_agree_with_search(report, dsi):
    index, text = Index.load(report.with_name("index")), "lava snow dust"
    ranks = {hit.id: rank for rank, hit in enumerate(index.search(text, 20), start=1)}
    assert {name: index.explain(text, 20, name)["document"]["rank"] for name in ranks} == ranks
    out = dsi("search", report.with_name("index"), text, "-k", 20, "--document", "violin")[1]
    assert f"and ranked {ranks['violin']} among documents." in out
    shown = re.findall(r"(?s)DSI: rank (\d+).*?<bdi>(.*?)<", report.read_text())
    found = {(str(ranks[name]), name) for name in TOPICS if 1 < ranks[name] <= 10}
    assert len(found) > 3
    assert found <= set(shown)
    assert max(int(rank) for rank, _ in shown) <= len(index)


def test_users_text_stays_text_in_the_report_and_the_terminal(report, dsi):
    page = report.read_text()
    assert "&lt;img src=x" in page
    assert not any(markup in page for markup in ("<img", "<script", "\x1b", "<b>=1"))
    for options in ([], ["--json"], ["--explain"]):
        out = dsi("search", report.with_name("index"), "snow", "-k", 20, *options)[1]
        assert "<b>=1+1" in out
        assert "\x1b" not in out


def test_the_report_in_a_browser(report):
    runs = [
        (n, read_run(report.with_name(f"{n}.run")))
        for n in ("dsi", "bm25", "dual_encoder", "fused")
    ]
    bm25 = compare(runs, {query: {name: 1} for query, name in QRELS})["runs"][1]["hits@10"]
    with chromium() as browser:
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert (page.title(), requests) == ("index: DSI report", [report.as_uri()])
        counts = page.locator("#outcomes .number").all_inner_texts()
        assert sum(map(int, counts)) == len(QUERIES)
        assert f"{100 * int(counts[0]) / len(QUERIES):.1f}" in page.inner_text("#scores")

        low, high = (-100 * end for end in reversed(bm25["difference_interval"]))
        verdict = "better" if bm25["p"] < 0.05 else "not significant"
        cell = page.locator("#differences tr", has_text="Hits@10").locator("td").first
        assert cell.inner_text().splitlines() == [
            f"{-100 * bm25['difference']:+.1f}, {verdict}",
            f"{low:+.1f} to {high:+.1f}",
        ]

        miss = page.locator("#worst li", has_text="checkmated").filter(has_text="<img src=x")
        rank = 1 + [name for name, _ in runs[1][1]["miss"]].index("chess")
        assert f"BM25: rank {rank} · Dual encoder: rank" in miss.inner_text()
        assert miss.locator(".pair > div").first.locator("mark").all_inner_texts() == ["king"]

        cluster = page.locator("#tree > details > div > details", has_text="Pedals drive")
        assert not cluster.locator("> div").is_visible()
        cluster.locator("summary").first.click()
        assert cluster.locator("> div").is_visible()
        page.set_viewport_size(PHONE)
        assert not overflows(page)
        shown = cell.evaluate("e => getComputedStyle(e, '::before').content")
        assert shown == '"DSI minus BM25"'
        assert miss.inner_text().startswith("Query miss: ")
        assert re.match(r"\S+ \(\d+ documents?\)", cluster.locator("summary").first.inner_text())


def test_the_report_explains_a_miss_that_left_the_beam(tmp_path):
    index = Index.load(STORED / "version-1/paper")
    last = index.search(QUERY, k=20)[-1]
    out = tmp_path / "report.html"
    index.report(queries={"q7": QUERY}, qrels=[("q7", last.id)], out=out, baselines=False)
    page = out.read_text()
    assert "dropped at level 2, where its prefix ranked 12 of 12 and the beam kept 10" in page
    assert "A document whose prefix is dropped cannot be found" in page


def test_a_miss_in_the_report_has_its_documents_title(trained, tmp_path):
    index, out = Index.load(trained), tmp_path / "report.html"
    first, second = index.search("lava", k=2)
    index.report(queries={"q": "lava"}, qrels=[("q", second.id)], out=out, baselines=False)
    assert re.findall(r'class="title">(.*?)<', out.read_text()) == [second.title, first.title]


def test_the_report_of_a_t5_draws_its_curves(trained, beir, tmp_path):
    Index.load(trained).report(beir, out=tmp_path / "report.html", baselines=False)
    lines = re.findall(r'points="(.*?)"', (tmp_path / "report.html").read_text())
    points = np.array([point.split(",") for line in lines for point in line.split()], float)
    assert len(lines) == 4
    assert (points.min(axis=0)[1], points.max(axis=0)[0]) == (0, 380)
    assert points[:, 1].max() <= 160
