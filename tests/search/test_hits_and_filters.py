import dataclasses
import json
import pickle
import re
import unicodedata

import numpy as np
import pytest

from dsi_t5x import Document, DsiError, Hit, Index
from dsi_t5x.app.search.filters import Catalogue, Filter
from dsi_t5x.app.search.hits import passage_of
from dsi_t5x.app.search.retriever import generate
from dsi_t5x.records import SourceFile
from tests.dummies import TOPICS, build_pag, build_t5

MANUAL = "\n\n".join([*[TOPICS["violin"]] * 30, "Set max_retries to 7.", *[TOPICS["bread"]] * 30])
ROWS = [
    {"id": f"{'ab'[i % 2]}/{name}", "text": text, "n": i, "tags": ["all", f"t{i % 3}"]}
    for i, (name, text) in enumerate([*TOPICS.items(), ("manual", MANUAL)])
]
BUILDS = {
    "pag": build_pag,
    "paper": lambda *a: build_t5(*a, steps=1, docids="naive"),
}


@pytest.fixture(scope="module", params=BUILDS)
def folder(request, shared_folder):
    return shared_folder(f"rows-{request.param}", lambda out: BUILDS[request.param](ROWS, out))


def test_a_filtered_search_is_the_whole_ranking_without_the_others(folder):
    index = Index.load(folder)
    everything = index.search("lava and strings", 1_000)
    assert len(everything) == len(ROWS)
    for options, passes in [
        ({"where": {"N": "7"}}, lambda hit: hit.fields["n"] == 7),
        ({"where": {"n": [2.0, 12], "tags": "all"}}, lambda hit: hit.fields["n"] in (2, 12)),
        ({"where": {"tags": "t0"}, "under": "./a/"}, lambda hit: hit.fields["n"] % 6 == 0),
        ({"where": {"id": "a/chess"}}, lambda hit: hit.id == "a/chess"),
        ({"where": {"n": 99}}, lambda hit: False),
    ]:
        found, expected = (
            index.search("lava and strings", 1_000, **options),
            list(filter(passes, everything)),
        )
        assert [hit.id for hit in found] == [hit.id for hit in expected]
        np.testing.assert_allclose([h.score for h in found], [h.score for h in expected], atol=1e-3)
    assert index.search("lava", 1, where={"id": everything[-1].id})[0].id == everything[-1].id


@pytest.mark.parametrize(
    ("options", "flag", "message"),
    [
        ({"where": {"team": "ops"}}, "--where=n>=3", "has the field .*; choose from 'id', 'n'"),
        ({"where": {"$or": []}}, "--where=n!=3", "no document has the field"),
        ({"where": {"n": {"$gte": 3}}}, '--where=n={"$gte": 3}', "can only ask for a value"),
        ({"where": {"n": range(3)}}, "--where=n=>3", "can only ask for a value"),
        ({"where": {"n": None}}, "--where=n==3", "can only ask for a value"),
        ({"under": ["a", "a/che"]}, "--under=c", "no document is in the folder .*'a/', 'b/'"),
    ],
)
def test_a_filter_that_cannot_be_understood_is_refused(dsi, shared_folder, options, flag, message):
    folder = shared_folder("rows-pag", lambda out: build_pag(ROWS, out))
    with pytest.raises(DsiError, match=message):
        Index.load(folder).search("lava", **options)
    status, out, err = dsi("search", folder, "lava", flag)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert re.search(message, err)


def test_filters_see_through_the_ways_to_spell_a_name():
    apart = unicodedata.normalize("NFD", "Küche")
    names = [f"{apart}/a", "Küche/a", "https://host/docs/a", "/srv/a", "Küchen/a"]
    catalogue = Catalogue(enumerate(Document(n, "text", fields={apart: n[:1]}) for n in names))
    passing = lambda where, under: catalogue.passing(Filter.of(where, under)).tolist()
    assert passing(None, "Küche") == passing(None, f".\\{apart}\\") == [0, 1]
    assert passing(None, ["https://host/docs", "/"]) == [2, 3]
    assert passing({"Küche": "K"}, ".") == [0, 1, 4]
    assert [passing(None, own) for own in ("KÜCHE", "/küche", " Küche/ ", "Küche ")] == [[0, 1]] * 4


def test_a_folder_that_is_spelt_exactly_is_the_only_one():
    catalogue = Catalogue(enumerate(Document(n, "text") for n in ["Shed/a", "shed/a", "/shed/a"]))
    found = [catalogue.passing(Filter.of(None, n)).tolist() for n in ("shed", "/shed", "SHED")]
    assert found == [[1], [2], [0, 1, 2]]


@pytest.mark.parametrize("recipe", ["terms", "pag"])
def test_a_filter_changes_no_score_where_few_passages_are_candidates(tmp_path, recipe):
    if recipe == "terms":
        index = build_t5(ROWS, tmp_path, ["Terms.candidate_passages = 3"], recipe=recipe, steps=1)
    else:
        index = build_pag(ROWS, tmp_path, ["Pag.look_ahead = 3"])
    queries = ["lava ash bow strings", "yeast dough and the hot oven", "the ice and the sun"]
    for under in "ab":
        for query, hits in zip(queries, index.search_many(queries, 4, under=under), strict=True):
            unfiltered = index.score(query, [hit.id for hit in hits])
            np.testing.assert_allclose([hit.score for hit in hits], unfiltered, atol=1e-3)


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notes")
    files = {f"{name}.md": text for name, text in TOPICS.items()}
    files |= {"empty.md": "", "blank.txt": " \n\n", "party.md": "Ada's aunt's party's theme."}
    files |= {"2031-02-09.md": "Sowed leeks.", "2031-09-02.md": "Lifted onions."}
    files |= {"quote_4471.html": "<title>Roofing</title>Slates and labour."}
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("recipe", ["pag", "paper"])
def test_an_empty_file_is_never_a_hit(notes, shared_folder, tmp_path, recipe):
    index = Index.load(shared_folder(f"notes-{recipe}", lambda out: BUILDS[recipe](notes, out)))
    others = {path.name for path in notes.iterdir()} - {"empty.md", "blank.txt"}
    for options in ({}, {"under": "."}, {"passages": True}):
        assert {hit.id for hit in index.search("the", len(others), **options)} == others
    assert index.search("empty", where={"id": "empty.md"}) == []
    assert index.explain("empty", document="empty.md")["document"]["rank"] is None
    judged = {"queries": {"q": "empty"}, "qrels": [("q", "empty.md")]}
    assert index.evaluate(**judged, measures=["Hits@100"])["Hits@100"] == 0
    index.report(**judged, out=tmp_path / "report.html", baselines=False)
    assert "No relevant document is in the index" in (tmp_path / "report.html").read_text()


def test_a_files_name_is_searched_and_a_possessive_is_not(notes, shared_folder, capsys):
    index = Index.load(shared_folder("notes-pag", lambda out: build_pag(notes, out)))
    asked = {"2031-02-09": "2031-02-09.md", "2031-09-02": "2031-09-02.md"}
    asked |= {"quote 4471": "quote_4471.html"}
    found = [hits[0] for hits in index.search_many(asked)]
    assert [hit.id for hit in found] == list(asked.values())
    assert [hit.title for hit in found] == ["", "", "Roofing"]
    capsys.readouterr()
    index.search("zzyzx's")
    assert "no word of the query is in the corpus" in capsys.readouterr().err


def test_a_folder_whose_name_is_stored_decomposed(dsi, tmp_path):
    apart = unicodedata.normalize("NFD", "Küche")
    build_pag({f"{apart}/{name}": TOPICS[name] for name in ("bread", "coffee")} | TOPICS, tmp_path)
    hits = json.loads(dsi("search", tmp_path, "yeast", "--under", "Küche", "--json")[1])
    assert [hit["id"] for hit in hits] == [f"{apart}/bread", f"{apart}/coffee"]


def test_a_hit_has_the_passage_that_answers(dsi, folder):
    [hit] = Index.load(folder).search("the max_retries", where={"n": 12})
    passage = hit.passage
    assert (hit.text, hit.text[passage.start : passage.end]) == (MANUAL, passage.text)
    copy = pickle.loads(pickle.dumps(hit))
    assert (copy.passage, copy.cosine) == (passage, hit.cosine)
    assert [passage.text[a:b] for a, b in passage.matches] == ["max_retries"]
    assert passage.line == 61
    out = dsi("search", folder, "max_retries", "--where", "n=12")[1]
    assert out.startswith(" 1. a/manual:61 ")
    assert "Set *max_retries* to 7." in out


@pytest.mark.parametrize(
    ("query", "note"),
    [("camels", ""), ("zzyzx", "no word of the query"), ("\U0001f984", "tokenizer cannot read")],
)
def test_a_query_that_means_nothing_to_the_index_gets_a_note(folder, capsys, query, note):
    assert Index.load(folder).search(query)
    notes = capsys.readouterr().err
    assert note in notes if note else not notes


@pytest.mark.parametrize(("unit", "separator"), [("page", "\n\f"), ("line", "\n")])
@pytest.mark.parametrize("filler", ["Sales rose.", TOPICS["violin"] * 2])
def test_the_place_cited_is_the_one_that_answers(unit, separator, filler):
    parts = ["Review.", filler, filler, "A warehouse.", "The warehouse moves to Leeds.", filler]
    document = Document("slides", separator.join(parts), file=SourceFile(unit))
    passage = passage_of(document, None, "warehouse Leeds", "english")
    assert getattr(passage, unit) == 5
    assert parts[4] in passage.text[slice(*passage.excerpt)]


@pytest.mark.parametrize("heading", ["# Lawn mower\n", "Lawn mower\n==========", "Lawn mower\n"])
@pytest.mark.parametrize(
    ("query", "answer", "line"),
    [
        ("lawn mower blade", "Sharpen the blade in March.", 4),
        ("where's the lawn mower's fuel?", "Its fuel is in the red can.", 5),
    ],
)
def test_the_excerpt_begins_with_the_sentence_that_answers(heading, query, answer, line):
    filler = " ".join(list(TOPICS.values())[:6])
    lines = [heading, f"The lawn mower is green. {filler}", f"Sharpen the blade in March. {filler}"]
    text = "\n".join([*lines, "Its fuel is in the red can."])
    passage = passage_of(Document("a", text, file=SourceFile("line")), (0, len(text)), query, None)
    assert text[slice(*passage.shown)].startswith(answer)
    assert passage.line == line


@pytest.mark.parametrize("filler", ["and so on ", "\u96e8"])
def test_the_excerpt_of_a_long_sentence_holds_its_match(filler):
    text = f"{filler * 400}\u732b{filler * 400}"
    passage = passage_of(Document("a", text), (0, len(text)), "\u732b", None)
    assert [piece for piece, is_match in passage.pieces() if is_match] == ["\u732b"]


def test_several_passages_of_one_document(folder):
    index, query = Index.load(folder), "yeast dough oven bow strings"
    hits = index.search(query, 3, passages=True, where={"n": 12})
    assert [hit.id for hit in hits] == ["a/manual"] * 3
    assert len({hit.passage.end for hit in hits}) == 3
    assert hits[0].passage == index.search(query, where={"n": 12})[0].passage
    hits = index.search(query, 1_000, passages=True)
    assert list(dict.fromkeys(h.id for h in hits)) == [h.id for h in index.search(query, 1_000)]
    if "paper" not in folder.name:
        assert len(hits) == index.info()["passages"]


def test_the_cosine_is_near_that_of_the_embeddings(folder):
    index, query = Index.load(folder), TOPICS["comet"]
    hits = [hit for hit in index.search(query, 20) if hit.id != "a/manual"]
    if "paper" in folder.name:
        assert {hit.cosine for hit in hits} == {None}
    else:
        exact = index.embed([hit.text for hit in hits]) @ index.embed([query], as_queries=True)[0]
        assert np.abs([hit.cosine for hit in hits] - exact).mean() < 0.1
        assert np.corrcoef([hit.cosine for hit in hits], exact)[0, 1] > 0.9


def test_pag_reads_past_a_long_greeting_and_looks_up_every_word(pag, capsys):
    index = Index.load(pag)
    assert index.search("and the " * 35 + TOPICS["desert"])[0].id == "desert"
    assert not capsys.readouterr().err
    unknown = " ".join(f"z{n}" for n in range(1_500))
    [without], [with_word] = (index.score(f"{unknown} {w}", ["desert"]) for w in ("", "camels"))
    assert with_word > without


def test_every_way_to_ask_says_that_a_query_is_cut(dsi, folder, tmp_path, capsys):
    index, long = Index.load(folder), "lava " * 200
    (queries := tmp_path / "queries.tsv").write_text(f"id\ttext\nq\t{long}\nr\tlava\n")
    for ask in (index.search, index.explain, lambda text: index.score(text, ["a/volcano"])):
        ask(long)
        assert "the query is cut" in capsys.readouterr().err
    assert "is cut" in dsi("search", folder, "--queries", queries, "--run", tmp_path / "run")[2]
    scores = index.evaluate(queries=queries, qrels=[("q", "a/volcano"), ("r", "a/volcano")])
    assert scores["queries_cut"] == 1
    assert "1 of 2 queries are cut" in capsys.readouterr().err


def test_programs_that_know_only_the_first_fields_still_work(trained):
    hit = Index.load(trained).search("lava")[0]
    name, text, title = Document(hit.id, hit.text, hit.title).core
    plain = Hit(id=name, docid=hit.docid, score=hit.score, title=title, text=text)
    assert (plain.passage, plain.cosine, {plain}) == (None, None, {hit})
    assert json.loads(json.dumps(dataclasses.asdict(hit)))["passage"]["text"] == text


def test_a_search_that_was_traced_before_is_read_from_disk(trained, tmp_path, monkeypatch):
    def search():
        generate.clear_cache()
        return [(hit.id, round(hit.score, 3)) for hit in Index.load(trained).search("lava")]

    expected = search()
    monkeypatch.setenv("DSI_PROGRAMS_DIR", str(tmp_path))
    assert search() == expected
    [file] = tmp_path.iterdir()
    file.write_bytes(b"damaged")
    assert search() == expected
    monkeypatch.setattr(
        "dsi_t5x.app.search.retriever.decode", lambda *_: pytest.fail("It was traced.")
    )
    assert search() == expected
    generate.clear_cache()
