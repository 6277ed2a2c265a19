"""Files that are easy to misread. Each gives its right value, or a refusal whose remedy works."""

import csv
import io
import json
import re

import hypothesis
import pandas as pd
import pytest
from hypothesis import strategies as st

from dsi_t5x import Document, DsiError, Judgement, Query
from dsi_t5x.app.cli import options
from dsi_t5x.app.corpus.docid_files import read_docid_table
from dsi_t5x.app.corpus.generated import read_generated_for
from dsi_t5x.app.corpus.options import ReadOptions
from dsi_t5x.app.corpus.sources import read_corpus, read_judgements, read_queries
from tests.corpus.test_formats import read_splits, saved

READERS = {
    "documents": lambda *given: [d[:2] for d in read_corpus(*given).documents],
    "queries": read_queries,
    "qrels": lambda *given: read_judgements(*given)[0],
    "generated": lambda path, reading: read_generated_for(path, {"n4"}, reading),
}


def read(kind, path, flags=""):
    given = (re.findall(rf"--{name} (\S+)", flags) for name in ("column", "format", "encoding"))
    return READERS[kind](
        path,
        ReadOptions.of(
            kind, **options.for_the_api(kind, dict(zip(options.FILES, given, strict=True)))
        ),
    )


def numbered(*texts):
    return [(str(number), text) for number, text in enumerate(texts, start=1)]


@pytest.mark.parametrize(
    ("kind", "name", "content", "expected"),
    [
        (
            "queries",
            "q.txt",
            "tide times\nquery id\nferry fares\n",
            numbered("tide times", "query id", "ferry fares"),
        ),
        (
            "queries",
            "q.txt",
            "tide times\nquestion\nfares\n",
            numbered("tide times", "question", "fares"),
        ),
        (
            "queries",
            "q.txt",
            "In 1815, who won?\nParis, or Rome?\n",
            numbered("In 1815, who won?", "Paris, or Rome?"),
        ),
        (
            "queries",
            "q.txt",
            "[WARN] low ink\n{name} is unset\n",
            numbered("[WARN] low ink", "{name} is unset"),
        ),
        ("queries", "q.txt", '"Jaws" cast\n"Up\nfares\n', numbered('"Jaws" cast', '"Up', "fares")),
        ("queries", "q.tsv", "1\t\u00e9t\u00e9\r\n".encode("utf-16"), numbered("\u00e9t\u00e9")),
        ("queries", "q", "windows 11\nb12\n", numbered("windows 11", "b12")),
        ("queries", "q.json", '[[1, "tide times"]]', numbered("tide times")),
        (
            "queries",
            "q",
            "3.5 inch disks\n10:30 ferry\n",
            numbered("3.5 inch disks", "10:30 ferry"),
        ),
        ("documents", "wiki_00", '<doc id="1" title="Bee">\nHums.\n</doc>', numbered("Hums.")),
        ("generated", "g.json", '[["n4", "why"], ["n4", "how"]]', {"n4": ["why", "how"]}),
        ("documents", "d.csv", "Stock, 2024\nid,text\n1,a\n", numbered("a")),
        ("qrels", "j.csv", "1,a,\n", [("1", "a", 1)]),
        ("queries", "q.tsv", "1;tides\n2;fares\n", numbered("tides", "fares")),
        ("queries", "q.txt", "1,tides\n2,fares\n", numbered("tides", "fares")),
        ("queries", "q.tsv", "1\ttides\n2\tferry\tfares\n", numbered("tides", "ferry\tfares")),
        (
            "queries",
            "q.xml",
            "<topic><number>1</number><title>tides</title></topic>",
            numbered("tides"),
        ),
        (
            "documents",
            "d.csv",
            "id,text,question,context\n1,a,why,x\n2,b,how,x\n",
            numbered("a", "b"),
        ),
        (
            "documents",
            "d.tsv",
            'id\ttext\n1\t"Fares:\nadult\t4"\n2\tb\n',
            numbered("Fares:\nadult\t4", "b"),
        ),
        (
            "documents",
            "d.csv",
            "1;red, round\n2;green, long\n",
            numbered("red, round", "green, long"),
        ),
        (
            "documents",
            "d.csv",
            "1,red; round\n2,green; long\n",
            numbered("red; round", "green; long"),
        ),
        ("documents", "d.csv", "1,body\n2,text\n", numbered("body", "text")),
        ("documents", "d.json", '["a", "b"]', [("0", "a"), ("1", "b")]),
        ("qrels", "qrels", "1 0 Ely,_Cambs 1\n", [("1", "Ely,_Cambs", 1)]),
        ("qrels", "j.csv", "qid,docid,relevant\n1,a,0\n", [("1", "a", 0)]),
    ],
)
def test_it_is_read_rightly(tmp_path, kind, name, content, expected):
    assert read(kind, saved(tmp_path, name, content)) == expected


@pytest.mark.parametrize(
    ("kind", "name", "content", "flags", "expected"),
    [
        (
            "queries",
            "q.tsv",
            "who built the pier\t['Birch']\n",
            "--column query=1",
            numbered("who built the pier"),
        ),
        (
            "queries",
            "q",
            "1 tide times\n2 fares\n",
            "--format queries=spaces",
            numbered("tide times", "fares"),
        ),
        (
            "queries",
            "q",
            "1984 plot\n2001 cast\n",
            "--format queries=lines",
            numbered("1984 plot", "2001 cast"),
        ),
        (
            "queries",
            "q",
            ".I 1\n.W\nTides\n",
            "--format queries=lines",
            numbered(".I 1", ".W", "Tides"),
        ),
        (
            "queries",
            "q.xml",
            "<q><t>tides</t></q>",
            "--format queries=lines",
            numbered("<q><t>tides</t></q>"),
        ),
        (
            "documents",
            "d.csv",
            "No.,Notes (long)\n1,a\n2,b\n",
            "--column id=No. --column text=NotesLong",
            numbered("a", "b"),
        ),
        (
            "documents",
            "d.tsv",
            "1\ta\nid\ttext\n",
            "--column id=1 --column text=2",
            [("1", "a"), ("id", "text")],
        ),
        (
            "documents",
            "d.tsv",
            "oak\ta tall tree\n",
            "--column id=1 --column text=2",
            [("oak", "a tall tree")],
        ),
        ("documents", "d.tsv", 'id\ttext\n1\t"a\n7\tb"\n', "--format tsv", numbered("a\n7\tb")),
        (
            "documents",
            "d.json",
            '{"aim": "a", "body": "b"}',
            "--format mapping",
            [("aim", "a"), ("body", "b")],
        ),
        ("documents", "d.json", '{"0": {"id": "1", "text": "a"}}', "--column id=id", numbered("a")),
        (
            "documents",
            "d.json",
            '{"1": {"id": "x", "text": "a"}}',
            "--column id=key",
            numbered("a"),
        ),
        (
            "documents",
            "d.csv",
            "id,text\n1,\u20ac5\n".encode("cp1252"),
            "--encoding cp1252",
            numbered("\u20ac5"),
        ),
        (
            "queries",
            "q.txt",
            "\u00e9t\u00e9".encode("utf-16-le"),
            "--encoding queries=utf-16-le",
            numbered("\u00e9t\u00e9"),
        ),
        ("queries", "q.json", '[["tide times", "d1"]]', "--column query=1", numbered("tide times")),
        ("queries", "q.json", '[["tides", 7]]', "--column query=1", numbered("tides")),
        (
            "queries",
            "q",
            "T-1 tides\nT-2 fares\n",
            "--format queries=spaces",
            [("T-1", "tides"), ("T-2", "fares")],
        ),
        ("qrels", "j.csv", "qid,docid,ok\n1,a,0\n", "--column grade=ok", [("1", "a", 0)]),
        ("qrels", "j.csv", "qid,docid,place\n1,a,0\n", "--column grade=none", [("1", "a", 1)]),
        (
            "generated",
            "g.tsv",
            "why tides\t5\tn4\t3-1\n",
            "--column generated-id=3 --column generated-query=1",
            {"n4": ["why tides"]},
        ),
    ],
)
def test_it_is_refused_with_a_flag_that_reads_it(tmp_path, kind, name, content, flags, expected):
    path = saved(tmp_path, name, content)
    with pytest.raises(DsiError) as error:
        read(kind, path)
    assert all(flag in str(error.value) for flag in re.findall(r"--\w+ (?:[\w-]+=)?", flags))
    assert read(kind, path, flags) == expected


@pytest.mark.parametrize(
    "form",
    [
        "{}:",
        "q{}: ",
        "{}. ",
        "{}) ",
        "[{}] ",
        "{} - ",
        "{}::",
        "{}=",
        "Topic {}: ",
        "#{} ",
        "{}\u00a6",
    ],
)
def test_ids_before_an_unknown_separator_do_not_become_text(tmp_path, form):
    path = saved(tmp_path, "q.txt", f"{form.format(1)}tide times\n{form.format(2)}ferry fares\n")
    with pytest.raises(DsiError, match="put a tab alone after each id"):
        read("queries", path)


def test_genrets_pairs_are_questions_and_their_documents_numbers(tmp_path):
    path = saved(tmp_path, "train.json", '[["who makes honey", 0], ["what moves tides", 1]]')
    assert [query.text for query in read_queries(path)] == ["who makes honey", "what moves tides"]
    train, _ = read_splits(read_corpus(["Bees.", "The moon."]), queries=path, qrels=path)
    pairs = [(query.text, name) for query, name in train.pairs({"0", "1"})]
    assert pairs == [("who makes honey", "0"), ("what moves tides", "1")]
    assert read_generated_for(path, {"0", "1"}) == {name: [text] for text, name in pairs}


def test_natural_questions_as_on_the_hub(tmp_path):
    tokens = {"token": ["<P>", "Owls", "hoot"], "is_html": [True, False, False]}
    row = {"id": "9", "document": {"title": "Owl", "tokens": tokens}, "question": {"text": "who"}}
    corpus = read_corpus(saved(tmp_path, "train.jsonl", json.dumps(row)))
    assert corpus.documents == [Document("Owl", "Owls hoot", "Owl")]
    assert corpus.splits == {"train": ([Query("9", "who")], [Judgement("9", "Owl")])}


def test_the_users_columns_win_over_a_question_set(tmp_path):
    path = saved(tmp_path, "a.csv", "id,question,context\n1,why,because\n")
    assert read("documents", path, "--column text=question") == numbered("why")


def test_what_is_passed_over_and_the_first_record_are_shown(tmp_path, capsys):
    read("documents", saved(tmp_path, "a.csv", "Stock\n\nid,text\n1,a\nid,text\n2,b\n"))
    notes = capsys.readouterr().err
    assert "a.csv:3 is the header, and what is above it is passed over" in notes
    assert "a.csv:5 repeats the header" in notes
    assert "a.csv: id '1', text 'a'\n" in notes


def test_a_key_with_two_values_is_refused(tmp_path):
    with pytest.raises(DsiError, match="the key 'a' has two values"):
        read("documents", saved(tmp_path, "a.json", '{"a": "one", "a": "two"}'))


def test_a_frames_empty_cells_and_other_columns():
    frame = pd.read_csv(io.StringIO("id,title,text,year\n1,Tides,a,2020\n2,,b,\n"))
    documents = read_corpus(frame).documents
    assert [d.core for d in documents] == [("1", "a", "Tides"), ("2", "b", "")]
    assert [d.fields for d in documents] == [{"year": 2020}, {}]


def test_one_record_in_memory_is_one_record():
    for one in Document("a", "b"), {"id": "a", "text": "b"}:
        assert read_corpus(one).documents == [Document("a", "b")]
    assert read_queries(Query("a", "b")) == [Query("a", "b")]
    assert read_judgements(Judgement("a", "b", 2))[0] == [Judgement("a", "b", 2)]


def test_tevatrons_rows_are_a_question_set(tmp_path):
    passages = {
        f"{kind}_passages": [{"docid": kind, "text": "a"}] for kind in ("positive", "negative")
    }
    corpus = read_corpus(
        saved(tmp_path, "a.jsonl", json.dumps({"query_id": 5, "query": "b"} | passages))
    )
    assert list(corpus.places) == ["positive", "negative"]
    assert read_splits(corpus)[0].grades == {"5": {"positive": 1}}


@pytest.mark.parametrize(
    "content", ["a\t7,250\nb\t7,251\n", '{"a": [-1, 7, 250], "b": [-1, 7, 251]}']
)
def test_other_systems_docid_tables(tmp_path, content):
    table = read_docid_table(saved(tmp_path, "table", content), {"a": "", "b": ""})
    assert [table.docid(row) for row in (0, 1)] == ["7 250", "7 251"]


PIECES = [
    *"\t\n,;|\"' \\#",
    "id",
    "text",
    "title",
    "007",
    "1e3",
    "NA",
    "x",
    "[1]",
    '{"a": 1}',
    "<DOC>",
]
CELLS = (
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=5)
    .map("".join)
    .map(str.strip)
    .filter(bool)
)
IDS = CELLS.filter(lambda name: name != "id" and not re.search("[\t\n]", name))


def with_csv(separator, **options):
    def write(frame, path):
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter=separator, **options).writerows(
                [frame.columns, *frame.values]
            )

    return write


PLAIN = {
    "csv.csv": with_csv(","),
    "quoted.csv": with_csv(",", quoting=csv.QUOTE_ALL),
    "pandas.csv": lambda frame, path: frame.to_csv(path),
    "excel.csv": lambda frame, path: frame.to_csv(path, sep=";", encoding="utf-8-sig", index=False),
    "lines.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "array.json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
}
OTHERS = {
    "csv.tsv": with_csv("\t"),
    "columns.json": lambda frame, path: frame.to_json(path),
    "index.json": lambda frame, path: frame.to_json(path, orient="index"),
    "mapping.json": lambda frame, path: path.write_text(json.dumps(dict(frame.values.tolist()))),
    "bare.csv": lambda frame, path: frame.to_csv(path, header=False, index=False),
    "bare.tsv": lambda frame, path: frame.to_csv(path, sep="\t", header=False, index=False),
}


@hypothesis.settings(max_examples=700, phases=[hypothesis.Phase.generate])
@hypothesis.given(
    st.sampled_from([*PLAIN, *OTHERS]),
    st.sampled_from(["documents", "queries"]),
    st.dictionaries(IDS, CELLS, min_size=2, max_size=5),
)
def test_records_come_back_the_same_or_are_refused(tmp_path_factory, name, kind, records):
    if name.startswith("bare"):  # Without a header, only the first id can show that there is none.
        records = {"d1": records.pop(next(iter(records))), **records}
    path = tmp_path_factory.getbasetemp() / name
    (PLAIN | OTHERS)[name](pd.DataFrame(records.items(), columns=["id", "text"]), path)
    try:
        found = read(kind, path)
    except DsiError:
        if name in PLAIN:
            raise
    else:
        assert found == list(records.items())
