import json
import sys

import docx
import pytest

from dsi_t5x import DsiError
from dsi_t5x.corpus.formats import converters
from dsi_t5x.corpus.options import ReadOptions
from dsi_t5x.corpus.sources import read_corpus
from dsi_t5x.search.hits import passage_of


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def ids(folder, **options):
    return list(read_corpus(folder, ReadOptions.of("documents", **options)).places)


def pdf(*pages):
    """A PDF with a line of text on each page."""
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * i} 0 R" for i in range(len(pages)))
    parts = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for i, text in enumerate(pages):
        drawn = f"BT /F 9 Tf 20 700 Td ({text}) Tj ET"
        parts.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{font}/Contents {4 + 2 * i} 0 R>>"
        )
        parts.append(f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream")
    body = "".join(
        f"{number} 0 obj\n{part}\nendobj\n" for number, part in enumerate(parts, start=1)
    )
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n"


def test_each_kind_of_file_gives_its_text(tmp_path):
    word = docx.Document()
    word.add_paragraph("Before.")
    word.add_table(1, 1).cell(0, 0).text = "In a table."
    word.save(tmp_path / "d.docx")
    cells = [{"cell_type": "markdown", "source": ["A ", "plot."], "metadata": {}}]
    page = "<title>Tides</title><nav>Menu</nav><h2>High</h2>"
    page += "<p>At <b>n</b>oon\n&amp; night<script>x</script><pre>a\n  b</pre>Then"
    files = {
        "a.HTML": page,
        "b.pdf": pdf("", "Second page."),
        "c.ipynb": json.dumps({"nbformat": 4, "nbformat_minor": 2, "metadata": {}, "cells": cells}),
        "e.py": "\n\nx = 1\n",
        "NOTES": "No suffix.",
    }
    found = {d.id: d for d in read_corpus(write(tmp_path, files)).documents}
    assert {name: d.content for name, d in found.items()} == {
        "NOTES": "No suffix.",
        "a.HTML": "Tides ## High\n\nAt noon & night\n\na\n  b\n\nThen",
        "b.pdf": "Second page.",
        "c.ipynb": "A plot.",
        "d.docx": "Before.\n\nIn a table.",
        "e.py": "x = 1",
    }
    places = (passage_of(found[name], None, "x", None) for name in ("b.pdf", "e.py", "a.HTML"))
    assert [(p.line, p.page) for p in places] == [(None, 2), (3, None), (None, None)]


def test_a_file_that_cannot_be_read_is_named_and_stops_no_other(tmp_path, capsys, monkeypatch):
    files = {
        "a.md": "Fine.",
        "b.txt": b"na\xefve",
        "c.pdf": pdf(""),
        "d.pdf": "no",
        "run": b"\x7fELF\0",
    }
    write(tmp_path, files | {"e.docx": b"PK\5\6" + bytes(18), "f.png": "", "g.png": ""})
    (tmp_path / "link.md").symlink_to("nowhere")
    monkeypatch.setitem(sys.modules, "docx", None)
    assert ids(tmp_path) == ["a.md"]
    notes = capsys.readouterr().err
    for told in (
        "b.txt: this is not UTF-8",
        "c.pdf has no text",
        "d.pdf is no readable",
        "link.md",
    ):
        assert told in notes
    for counted in ("(2 .png)", "as text: 'run'", "'.[documents]': 'e.docx'"):
        assert counted in notes


def test_a_file_is_not_converted_again_while_its_bytes_are_the_same(tmp_path, monkeypatch):
    known = {d.id: d for d in read_corpus(write(tmp_path, {"a.html": "One"})).documents}
    monkeypatch.setitem(converters.CONVERTERS, ".html", lambda *_: ("", "Converted"))
    assert read_corpus(tmp_path, known=known).documents[0].text == "One"
    assert (
        read_corpus(write(tmp_path, {"a.html": "Two"}), known=known).documents[0].text
        == "Converted"
    )


def test_gitignore_and_globs(tmp_path):
    names = "a.md", "draft.md", "out/b.md", "api/c.md", "api/draft.md", "api/d.py", "e.log"
    write(tmp_path, {".git/HEAD": "", ".gitignore": "draft.md\nsite/\n"})
    folder = write(
        tmp_path / "docs",
        dict.fromkeys(names, "x") | {".gitignore": "/out\n!\n", "api/.gitignore": "!draft.md"},
    )
    assert ids(folder) == ["a.md", "api/c.md", "api/d.py", "api/draft.md"]
    assert ids(folder, include=["*.PY", "*.log"]) == ["api/d.py", "e.log"]
    assert ids(folder, include="*.md", exclude="api") == ["a.md"]
    assert ids(write(tmp_path / "site", {"a.html": "Ignored as a whole, but asked for."})) == [
        "a.html"
    ]
    with pytest.raises(DsiError, match="give a folder"):
        ids(folder / "a.md", exclude="x")


def test_an_index_is_never_read_even_while_it_is_unfinished(tmp_path):
    rows = '{"_id": "a", "text": "b"}'
    write(
        tmp_path,
        {"a.jsonl": rows, "out/build-1/corpus.jsonl": rows, "out/build-1/dsi-inputs.json": "{}"},
    )
    assert ids(tmp_path) == ["a"]
    with pytest.raises(DsiError, match="is an index"):
        ids(tmp_path / "out")


@pytest.mark.parametrize(
    ("files", "expected", "note"),
    [
        (
            {"README.md": "x", "qrels.txt": "1 0 7 1", "all.xml": "<doc><docno>7</docno>x</doc>"},
            ["7"],
            "'qrels.txt'",
        ),
        ({"rows.csv": "id,text\n7,x", "make.py": "x"}, ["7"], "'make.py'"),
        ({"a.md": "x", "corpus.jsonl": '{"id": 7, "text": "x"}'}, ["7"], "--exclude corpus.jsonl"),
        (
            {f"{n}.html": "x" for n in range(6)} | {"v.json": "{}"},
            [f"{n}.html" for n in range(6)],
            "'v.json'",
        ),
    ],
)
def test_a_folder_of_data_and_other_files(tmp_path, capsys, files, expected, note):
    assert ids(write(tmp_path, files)) == expected
    assert note in capsys.readouterr().err


def test_a_beir_folders_judgements_in_other_formats(tmp_path):
    files = {"corpus.jsonl": '{"id": 7, "text": "x"}', "qrels/train.jsonl": "", "qrels/dev.tsv": ""}
    splits = read_corpus(write(tmp_path, files | {"qrels/dev.csv": ""})).splits
    assert [split.qrels.name for split in splits.values()] == ["dev.tsv", "train.jsonl"]
