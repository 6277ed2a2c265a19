import csv
import gzip
import html
import io
import json
import subprocess
import sys

import hypothesis
import pyarrow.parquet
import pytest
from hypothesis import strategies as st

from dsi_t5x import Document, DsiError, Judgement, Query, limits
from dsi_t5x.app.corpus.formats import json_files
from dsi_t5x.app.corpus.generated import read_generated
from dsi_t5x.app.corpus.options import USUAL, ReadOptions
from dsi_t5x.app.corpus.sources import read_corpus, read_judgements, read_queries
from dsi_t5x.app.corpus.splits import read_dataset
from dsi_t5x.app.corpus.training_data import TrainingData

DOCUMENTS = [
    Document("007", 'Say "hello", then;\n\nwave <b> & go | run', "Caf\u00e9"),
    Document("NA", "=SUM(A1)\tand more", ""),
    Document("1e3", '"Weird Al" Yankovic', "null"),
]
RECORDS = [{"id": d.id, "text": d.text, "title": d.title} for d in DOCUMENTS]


def table(separator, header=("id", "text", "title"), above=""):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows(
        [header, *(d.core for d in DOCUMENTS), [""] * 3, header]
    )
    return above + file.getvalue()


def parquet(records, **options):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file := io.BytesIO(), **options)
    return file.getvalue()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


FILES = {
    "a.jsonl": lines(RECORDS),
    "pyserini.json": lines({"id": i, "contents": t, "title": h} for i, t, h, *_ in DOCUMENTS),
    "array.JSON": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "documents": RECORDS}),
    "keyed.json": json.dumps({i: {"text": t, "title": h} for i, t, h, *_ in DOCUMENTS}, indent=1),
    "a.csv": table(","),
    "a.tsv": table("\t", ("PID", "Passage", "Title")),
    "excel.csv": table(";", ("Doc ID", "Body", "TITLE"), "\ufeffsep=;\r\nText;;\r\n;;\r\n"),
    "a.parquet": parquet(RECORDS),
    "trec.txt": "".join(
        f"<DOC>\n<DOCNO> {i} </DOCNO>\n<DATE>1990</DATE><HEADLINE><P>{h}</P></HEADLINE>\n"
        f"<TEXT>\n{html.escape(t)}\n</TEXT>\n</DOC>\n"
        for i, t, h, *_ in DOCUMENTS
    ),
}


def saved(folder, name, content):
    content = content if isinstance(content, bytes) else content.encode()
    (path := folder / name).parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(content, 1) if name.endswith(".gz") else content)
    return path


@pytest.mark.parametrize("packed", ["", ".gz"])
@pytest.mark.parametrize("name", FILES)
def test_one_corpus_in_each_format_gives_the_same_documents(tmp_path, name, packed):
    assert read_corpus(saved(tmp_path, name + packed, FILES[name])).documents == DOCUMENTS
    assert read_corpus(tmp_path).documents == DOCUMENTS


def test_a_json_array_is_read_a_window_at_a_time(tmp_path, monkeypatch):
    records = [{"id": n, "text": "\u00e9" * n, "flag": False} for n in range(1, 40)]
    path = saved(tmp_path, "a.json", json.dumps(records, indent=1))
    for size in range(1, 30):
        monkeypatch.setattr(json_files, "_CHUNK", size)
        corpus = read_corpus(path)
        assert [document.text for document in corpus.documents] == [r["text"] for r in records]
        assert corpus.places["3"] == f"{path}:12"


def test_ms_marcos_files_have_no_header_and_quote_nothing(tmp_path):
    passages = saved(tmp_path, "collection.tsv", '0\t"Open, never closed\n1\tsix feet, 2"\n')
    assert read_corpus(passages).documents == [
        Document("0", '"Open, never closed'),
        Document("1", 'six feet, 2"'),
    ]
    pages = saved(tmp_path, "docs.tsv", "D1\thttp://a.example\tA title\tA body\n")
    assert read_corpus(pages).documents == [
        Document("D1", "A body", "A title", {"url": "http://a.example"})
    ]
    assert read_queries(saved(tmp_path, "queries.tsv", "5\twho, me\n")) == [Query("5", "who, me")]
    for row in ("5\t0\t1\t1\n", "5 Q0  1 1\n"):
        assert read_judgements(saved(tmp_path, "qrels", row))[0] == [Judgement("5", "1", 1)]
    with pytest.raises(DsiError, match=r"'queries\.tsv', which may not be documents"):
        read_corpus(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        "<top>\n<num> Number: 1\n<title> oil &\n gas\n<desc> Description:\nMore.\n</top>",
        '<topics>\n<topic number="1"><query>oil &amp; gas</query></topic></topics>',
        '{"1": "oil & gas"}',
        "oil & gas\n",
    ],
)
def test_queries_as_topics_a_mapping_or_bare_lines(tmp_path, content):
    assert read_queries(saved(tmp_path, "topics.txt", content)) == [Query("1", "oil & gas")]


@pytest.mark.parametrize(
    ("content", "message", "columns"),
    [
        ("id,body,abstract\na,one,x\n", "any of 'body', 'abstract' could be", {"text": "Body"}),
        ("ticket,memo\na,one\n", 'no "text" among .*text=NAME', {"id": "ticket", "text": "memo"}),
        ("a,x 1,one\n", "3 columns and no header", {"id": "1", "text": "3"}),
    ],
)
def test_unclear_columns_are_refused_until_they_are_named(tmp_path, content, message, columns):
    path = saved(tmp_path, "a.csv", content)
    with pytest.raises(DsiError, match=rf"a\.csv:1: .*{message}"):
        read_corpus(path)
    (document,) = read_corpus(path, ReadOptions(columns=columns)).documents
    assert document.core == ("a", "one", "")


def test_text_before_its_id_is_not_read_the_other_way_round(tmp_path):
    path = saved(tmp_path, "a.tsv", "how long is tea\tq1\n")
    with pytest.raises(DsiError, match="2 columns and no header"):
        read_queries(path)
    assert read_queries(path, ReadOptions(columns={"query": "1", "query-id": "2"})) == [
        Query("q1", "how long is tea")
    ]


def test_rows_without_ids_are_named_by_their_file_and_the_user_is_told(tmp_path, capsys):
    path = saved(tmp_path, "a.csv", "text,author\none,x\ntwo,y\n")
    assert [d[:2] for d in read_corpus(path).documents] == [("a.csv#1", "one"), ("a.csv#2", "two")]
    assert (
        "kept as fields 'author'; with no id column, rows are numbered" in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'id,text\na,"one\nb,two\n', r"csv:2: a quotation mark opens"),
        ("a.csv", "id,text\na,one, two\n", r"csv:2: expected 2 columns and found 3"),
        ("a.json", '[{"id": "a", "text": "one"},\n{"id": "b" "text"}]', r"json:2: broken JSON"),
        ("a.json", '[{"id": "a", "text": "one"},\n', r"json:2: broken JSON"),
        (
            "a.json",
            '{"data": [{"paragraphs": [{}]}]}',
            r"data\[0\]: .*SQuAD, but it lacks 'context'",
        ),
        ("a.sgml", "<DOC><DOCNO>1</DOCNO>\n<DOC>", r"sgml:2: <DOC> is out of turn"),
        ("a.parquet", "PAR1", "get the whole Parquet file"),
    ],
)
def test_a_broken_file_is_refused_with_its_place(tmp_path, name, content, message):
    with pytest.raises(DsiError, match=message):
        read_corpus(saved(tmp_path, name, content))


def read_splits(corpus, **given):
    data = TrainingData().with_files(given, corpus.places, USUAL, corpus.splits)
    return data.train, data.dev


def test_dsi_qgs_files(tmp_path):
    rows = [{"text_id": 7, "text": "Passage: one"}, {"text_id": 7, "text": "Question: first?"}]
    train = saved(tmp_path, "train.json", lines(rows))
    dev = saved(tmp_path, "dev.json", lines([{"text_id": 7, "text": "Question: second?"}]))
    for source, dev_qrels in ((train, dev), (tmp_path, None)):
        corpus = read_corpus(source)
        assert corpus.documents == [Document("7", "one")]
        splits = read_splits(corpus, dev_qrels=dev_qrels)
        pairs = [[(q.text, name) for q, name in split.pairs({"7"})] for split in splits]
        assert pairs == [[("first?", "7")], [("second?", "7")]]
    assert read_dataset(dev, "test", None, None, {"7"}) == splits[1]
    generated = saved(
        tmp_path, "corpus.tsv.q10.docTquery", lines([{"text_id": 7, "text": "q"}] * 2)
    )
    assert read_generated(generated) == {"7": ["q", "q"]}


def test_a_held_out_file_that_is_named_for_training_is_not_watched_too(tmp_path):
    rows = [{"text_id": 7, "text": "Passage: one"}, {"text_id": 7, "text": "Question: first?"}]
    dev = saved(tmp_path, "dev.json", lines(rows))
    assert [len(split.queries) for split in read_splits(read_corpus(dev))] == [0, 1]
    assert [len(split.queries) for split in read_splits(read_corpus(dev), qrels=dev)] == [1, 0]


def test_a_gzipped_beir_folder(tmp_path, beir):
    for path in beir.rglob("*.*"):
        saved(tmp_path, f"{path.relative_to(beir)}.gz", path.read_bytes())
    plain, packed = read_corpus(beir), read_corpus(tmp_path)
    assert packed.documents == plain.documents
    assert read_splits(packed) == read_splits(plain)


def test_the_samples_are_read_whole(data_dir):
    def counts(name):
        corpus = read_corpus(data_dir / "formats" / name)
        return len(corpus.documents), {n: len(split.queries) for n, split in corpus.splits.items()}

    (squad,) = (data_dir / "formats/squad").iterdir()
    paragraphs = [p for a in json.loads(squad.read_text())["data"] for p in a["paragraphs"]]
    assert counts(squad) == (len(paragraphs), {"train": sum(len(p["qas"]) for p in paragraphs)})

    (dpr,) = (data_dir / "formats/dpr").iterdir()
    rows = json.loads(dpr.read_text())
    ids = {p["passage_id"] for row in rows for key in row if key.endswith("ctxs") for p in row[key]}
    assert counts(dpr) == (len(ids), {"dev": len(rows)})

    pages = {"train": [], "dev": []}
    for path in (data_dir / "formats/nq-original").iterdir():
        pages[path.name.split("-")[1]] += gzip.decompress(path.read_bytes()).splitlines()
    titles = {json.loads(page)["document_title"] for page in pages["train"] + pages["dev"]}
    assert counts("nq-original") == (len(titles), {name: len(p) for name, p in pages.items()})
    assert counts("nq-simplified") == (2, {"train": 1, "dev": 1})

    assert len(read_queries(data_dir / "formats/dsi-transformers/valid.jsonl")) == 10
    with pytest.raises(DsiError, match=r"train\.jsonl:40: broken JSON"):
        counts("dsi-transformers")


def test_an_ir_datasets_name_brings_its_judgements(tmp_path, monkeypatch):
    monkeypatch.setenv("IR_DATASETS_HOME", str(tmp_path))
    ir_datasets = pytest.importorskip("ir_datasets")
    parts = {"docs_tsv": "007\tone\n", "queries_tsv": "q\twhich\n", "qrels_trec": "q 0 007 2\n"}
    paths = {name: str(saved(tmp_path, name, content)) for name, content in parts.items()}
    ir_datasets.registry.register("mine/test", ir_datasets.create_dataset(**paths))
    corpus = read_corpus("irds:mine/test")
    assert (corpus.documents, list(corpus.splits)) == ([Document("007", "one")], ["test"])
    assert read_dataset("irds:mine/test", "test", None, None, {"007"}).grades == {"q": {"007": 2}}
    with pytest.raises(DsiError, match="irds:nowhere could not be read"):
        read_corpus("irds:nowhere")


def test_a_hugging_face_data_set(tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)  # Or it reports the download.
    for split in ("train", "test"):
        saved(tmp_path, f"set/{split}.parquet", parquet(RECORDS))
    assert read_corpus(f"hf:{tmp_path}/set:train").documents == DOCUMENTS
    with pytest.raises(DsiError, match="end the name with one of :train, :test"):
        read_corpus(f"hf:{tmp_path}/set")


PIECES = [
    *'{}[]",:;|\t\n\r \\<>&\0\u00e9',
    "id", "text", "1", "null", "NaN", "1e999", '"_id":', '"text":',
    '"paragraphs":', '"positive_ctxs":', "<DOC>", "</DOC>", "<top>", "</top>", "&#x110000;",
]  # fmt: skip


@hypothesis.settings(max_examples=600)
@hypothesis.given(
    st.sampled_from([*FILES, "plain"]),
    st.lists(
        st.tuples(st.integers(0, 999), st.integers(0, 9), st.sampled_from(PIECES)), max_size=6
    ),
)
def test_any_file_gives_records_or_one_line(tmp_path_factory, name, edits):
    content = FILES.get(name, "")
    content = content if isinstance(content, bytes) else content.encode()
    for start, length, piece in edits:
        start %= len(content) + 1
        content = content[:start] + piece.encode() + content[start + length :]
    path = saved(tmp_path_factory.getbasetemp(), f"edited/{name}", content)
    for read in (read_corpus, read_queries, read_judgements, read_generated):
        try:
            result = read(path)
        except DsiError as error:
            result = str(error)
        assert not isinstance(result, str) or (str(path) in result and "\n" not in result)


def test_input_past_a_limit_is_refused_within_two_gigabytes(tmp_path):
    def bomb(name, start, piece):
        path = tmp_path / name
        path.write_bytes(gzip.compress(start) + gzip.compress(piece * 2**24) * 200)
        return path

    endless = b"x" * (limits.RECORD_CHARACTERS + 1)
    expected = {
        bomb("a.jsonl.gz", b"", b"\n"): "unpacks to over",
        bomb("a.txt.gz", b"", b"x"): "unpacks to over",
        saved(tmp_path, "a.csv", b"id,text\na," + endless): "a.csv:2: the record is over",
        saved(tmp_path, "a.json", b'["' + endless): "a.json:1: the record is over",
        saved(tmp_path, "a.md", endless[: limits.DOCUMENT_CHARACTERS + 1]): "the text is over",
        saved(tmp_path, "deep.json", b"[" * 200 + b"]" * 200): "nested too deeply",
    }
    script = """
import resource, sys
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
from dsi_t5x import DsiError
from dsi_t5x.app.corpus.sources import read_corpus
for path in sys.argv[1:]:
    try:
        read_corpus(path)
    except DsiError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script, *expected], capture_output=True, text=True)
    for message, line in zip(expected.values(), done.stdout.splitlines(), strict=True):
        assert message in line


def test_a_parquet_file_that_repeats_one_huge_value_is_refused(tmp_path):
    column = pyarrow.DictionaryArray.from_arrays([0] * 5_000, ["x" * 1_000_000])
    path = tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"text": column}), path, compression="zstd")
    with pytest.raises(DsiError, match="unpacks to over"):
        read_corpus(path)
