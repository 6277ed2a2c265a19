import dataclasses
import json
import pickle

import jax
import numpy as np
import pytest

from dsi_t5x import Document, DsiError, Hit, Index
from dsi_t5x.search.retriever import generate
from tests.dummies import TOPICS, build_fast, build_pag, build_t5

MANUAL = "\n\n".join([*[TOPICS["violin"]] * 30, "Set max_retries to 7.", *[TOPICS["bread"]] * 30])
ROWS = [
    {"id": f"{'ab'[i % 2]}/{name}", "text": text, "n": i, "tags": ["all", f"t{i % 3}"]}
    for i, (name, text) in enumerate([*TOPICS.items(), ("manual", MANUAL)])
]
BUILDS = {
    "pag": build_pag,
    "ripor": lambda *a: build_pag(*a, ["Ripor.dim = 16", "Training.max_steps = 0"], "ripor"),
    "fast": lambda *a: build_fast(*a, ["Training.max_steps = 0"]),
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
        ({"under": "a/che"}, lambda hit: False),
    ]:
        found, expected = (
            index.search("lava and strings", 1_000, **options),
            list(filter(passes, everything)),
        )
        assert [hit.id for hit in found] == [hit.id for hit in expected]
        np.testing.assert_allclose([h.score for h in found], [h.score for h in expected], atol=1e-3)
    assert index.search("lava", 1, where={"id": everything[-1].id})[0].id == everything[-1].id
    with pytest.raises(DsiError, match="no document has the field 'team'; choose from 'id', 'n'"):
        index.search("lava", where={"team": "ops"})


def test_a_hit_has_the_passage_that_answers(dsi, folder):
    [hit] = Index.load(folder).search("the max_retries", where={"n": 12})
    passage = hit.passage
    assert (hit.text, hit.text[passage.start : passage.end]) == (MANUAL, passage.text)
    assert passage.line == 1 + MANUAL[: passage.start].count("\n")
    assert pickle.loads(pickle.dumps(hit)).passage == passage
    if "ripor" not in folder.name:  # Its small memory cannot tell which passage it is.
        assert [passage.text[a:b] for a, b in passage.matches] == ["max_retries"]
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


def test_after_warming_up_nothing_is_compiled(shared_folder):
    index = Index.load(shared_folder("rows-pag", lambda out: build_pag(ROWS, out)))
    jax.clear_caches()
    index.warm_up()
    compiled = generate._cache_size()
    for k, length in zip([1, 7, 33, 500, 1_000], [1, 17, 30, 50, 900], strict=True):
        assert index.search("lava " * length, k)
        assert index.search("lava " * length, k, under="b")
    assert generate._cache_size() == compiled


def test_programs_that_know_only_the_first_fields_still_work(trained):
    hit = Index.load(trained).search("lava")[0]
    name, text, title = Document(hit.id, hit.text, hit.title).core
    plain = Hit(id=name, docid=hit.docid, score=hit.score, title=title, text=text)
    assert (plain.passage, {plain}) == (None, {hit})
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
        "dsi_t5x.search.retriever._decode", lambda *_: pytest.fail("It was traced.")
    )
    assert search() == expected
    generate.clear_cache()
