import re

import pytest

from dsi_t5x import Document, DsiError, Judgement, Query
from dsi_t5x.app.corpus.sources import read_corpus, read_judgements, read_queries
from dsi_t5x.app.corpus.splits import read_split

LINE = b'{"_id": "a", "text": "one"}\n'


def saved(tmp_path, content):
    path = tmp_path / "file"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_json_lines_as_people_save_them(tmp_path):
    path = saved(
        tmp_path,
        '\ufeff{"ID": "007", "Text": "one\u2028line", "title": null}\r\n\r\n'
        '{"id": 1e3, "text": "two", "title": "Two", "extra": []}',
    )
    expected = [Document("007", "one\u2028line"), Document("1e3", "two", "Two")]
    assert read_corpus(path).documents == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINE + b'{"_id": "b", "text": "tw', r"file:2: broken JSON"),
        (LINE + b"\n" + LINE, r"file:3: the id 'a' is already used at .*file:1"),
        (LINE + b'{"_id": "b", "memo": "two"}', r"file:2: no \"text\" among .*'memo'"),
        (LINE + b'{"text": "two"}', r'file:2: no "_id"'),
        (b'{"_id": " ", "text": "one"}', r"file:1: the id '' is empty"),
        (b'{"_id": "a", "text": [17, 4]}', r"file:1: the text is of type list"),
        (b'{"_id": "a", "text": "\\ud800"}', r"file:1: the text is not valid Unicode"),
        (LINE + b'{"_id": "b", "text": "caf\xe9"}', r"file:2: .*save it as UTF-8"),
        (LINE.decode().encode("utf-16-le"), r"file:1: .*save it as UTF-8"),
        (b"[1, 2]", r"file:1: expected a record"),
        (b"[" * 100_000, r"file:1: the JSON is nested too deeply"),
        (b"\n\n", r"file is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_corpus_is_refused_in_one_line(tmp_path, content, message):
    with pytest.raises(DsiError, match=message) as error:
        read_corpus(saved(tmp_path, content))
    assert "\n" not in str(error.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DsiError, match=r"nowhere\.jsonl: No such file"):
        read_corpus(tmp_path / "nowhere.jsonl")


def test_a_folder_of_text_files(tmp_path, capsys):
    for name in ("b.TXT", "sub/a note.md", ".git/x.txt", "photo.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"first\r\nsecond\r\n")
    expected = [Document(name, "first\nsecond") for name in ("b.TXT", "sub/a note.md")]
    assert [d.core for d in read_corpus(tmp_path).documents] == [d.core for d in expected]
    assert (
        "1 file (1 .png) of a kind that only --include reads: 'photo.png'"
        in capsys.readouterr().err
    )


def test_a_folder_without_text_is_refused(tmp_path):
    with pytest.raises(DsiError, match=r"holds no readable document"):
        read_corpus(tmp_path)


@pytest.mark.parametrize(
    "source",
    [
        [Document("0", "one"), Document("1", "two")],
        [{"_id": 0, "text": "one"}, {"id": "1", "text": "two"}],
        [("0", "one"), ("1", "two")],
        {"0": "one", "1": {"text": "two"}},
        iter(["one", "two"]),
    ],
)
def test_documents_in_memory(source):
    assert read_corpus(source).documents == [Document("0", "one"), Document("1", "two")]


def test_an_empty_query_is_refused():
    with pytest.raises(DsiError, match=r"queries\[1\]: the query is empty"):
        read_queries([Query("a", "text"), Query("b", " ")])


@pytest.mark.parametrize(
    "content",
    [
        "query-id\tcorpus-id\tscore\nq1\td 1\t2\nq2\t007\t0\n",
        "q1\td 1\t2\nq2\t007\t0",
        "q1,d 1,2\nq1,d 1,2\nq2,007,0",
        '\ufeffLabels;;\r\n;;\r\nQuery ID;Corpus ID;SCORE\r\n"q1";"d 1";2.0\r\n;;\r\nq2;007;0\r\n',
        "score, note, doc_id, qid\n2, fine, d 1, q1\n0, , 007, q2\n",
        'qid docid rel\nq1  "d 1"  2\nq2 007 0\n',
    ],
)
def test_judgements_as_people_save_them(tmp_path, content):
    expected = [Judgement("q1", "d 1", 2), Judgement("q2", "007", 0)]
    assert read_judgements(saved(tmp_path, content)) == (expected, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("q1\td1\t1\nq2\td2\n", "file:2: expected 3 columns and found 2"),
        ("q1\td1\t1\nq2\td2\t1\t7\n", "file:2: expected 3 columns and found 4"),
        ("q1\td1\tyes\n", "file:1: the grade 'yes' is not a whole number"),
        ("q1\td1\t1\nq1\td1\t0\n", "file:2: query 'q1' and document 'd1' have grade 0 here and 1"),
    ],
)
def test_broken_judgements_are_refused_by_line(tmp_path, content, message):
    with pytest.raises(DsiError, match=re.escape(message)):
        read_judgements(saved(tmp_path, content))


def test_a_split_keeps_grades_above_zero_and_counts_what_is_unknown(capsys):
    qrels = {"q1": {"a": 2, "b": 1, "c": 0, "gone": 1}, "q2": {"a": -1}, "lost": {"a": 1}}
    split = read_split({"q1": "one", "q2": "two"}, qrels, {"a", "b", "c"})
    assert split.grades == {"q1": {"a": 2, "b": 1, "gone": 1}}
    assert [name for _, name in split.pairs({"a", "b", "c"})] == ["a", "b"]
    notes = capsys.readouterr().err
    assert "1 judgement names an unknown document: 'gone'" in notes
    assert "1 judgement names an unknown query: 'lost'" in notes


def test_a_split_of_another_corpus_is_refused():
    with pytest.raises(DsiError, match=r"unknown document: 'x'.*belong together"):
        read_split({"q": "text"}, [("q", "x")], {"a"})
