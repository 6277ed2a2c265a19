"""A file's text is what its own program shows."""

import json

import pytest

from dsi_t5x import DsiError, Index, limits
from dsi_t5x.app.corpus.formats import converters
from dsi_t5x.app.corpus.sources import read_corpus
from dsi_t5x.methods.word_sets.words import matches, words
from tests.corpus.made_files import paragraph, pdf, run, word
from tests.corpus.test_formats import saved
from tests.dummies import TOPICS, build_pag


def text_of(folder, name, content):
    return read_corpus(saved(folder, name, content)).documents[0].text


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<details><summary>Fares</summary>Four pounds</details>", "Fares Four pounds"),
        ("10<sup>3</sup> <button>On</button><button>Off</button>", "10 3 On Off"),
        ("<a>Home</a><a>Help</a> <span>T</span>ide<wbr>s, H<sub>2</sub>O", "Home Help Tides, H2O"),
        ("<code><span>os</span><span>.</span><span>path</span></code>", "os.path"),
        ("<ul role=navigation><li>Menu</ul><p hidden>No<p style='DISPLAY: none'>No<p>Yes", "Yes"),
        ("<main hidden>Wait</main><main>Tides</main><footer>Us</footer>", "Tides"),
        ("<main></main><p>Tides", "Tides"),
        ("<head><title>A</title><section>One</section></body></html>two", "One two"),
        ("Press <img alt=Save> for tide&shy;tables", "Press Save for tidetables"),
        (b"<meta charset=iso-8859-1>\x93\x805\x94", "\u201c\u20ac5\u201d"),
        ("<meta charset=gb2312>Saved as \u00fctf-8", "Saved as \u00fctf-8"),
        ("<pre>a&#1;b</pre><h1>&#2;c</h1>", "a b # c"),
        ("<div>" * 1_000 + "Deep", "Deep"),
    ],
    ids=lambda value: value[:30],
)
def test_html(tmp_path, page, expected):
    assert text_of(tmp_path, "a.html", page).split() == expected.split()


def test_word(tmp_path):
    body = (
        f"<w:p>{run('Ask ')}<w:sdt><w:sdtContent>{run('Ada')}</w:sdtContent></w:sdt>"
        f"<w:hyperlink><w:ins>{run(' for ')}</w:ins></w:hyperlink>"
        "<w:del><w:r><w:delText>less</w:delText></w:r></w:del>"
        "<m:oMath><m:r><m:t>x=2</m:t></m:r></m:oMath>"
        '<w:r><w:footnoteReference w:id="1"/></w:r></w:p>'
    )
    content = word(body, header=paragraph("Memo 7"), footnote=paragraph("By Friday."))
    assert text_of(tmp_path, "a.docx", content) == "Memo 7\n\nAsk Ada for x=2\n\nBy Friday."


def test_word_comments_are_read_only_if_asked_for(tmp_path, dsi, monkeypatch):
    (notes := tmp_path / "notes").mkdir()
    saved(notes, "comet.md", TOPICS["comet"])
    saved(notes, "bid.docx", word(paragraph("We bid ten."), comment=paragraph("Go to twelve.")))
    with monkeypatch.context() as earlier:  # As an index was made when comments were always read.
        earlier.setattr(converters, "VERSION", converters.VERSION - 1)
        earlier.setitem(converters.BY_SUFFIX, ".docx", lambda *_: ("", "We bid ten. Go to twelve."))
        build_pag(notes, out := tmp_path / "index")

    def synced(*options):
        assert dsi("sync", out, *options)[0] == 0
        return next(out.glob("build-*/corpus.jsonl")).read_text()

    assert "twelve" not in synced()
    assert all(own in synced("--word-comments") for own in ("twelve", "Ines"))
    assert "twelve" in synced()
    assert not any(own in synced("--reset") for own in ("twelve", "Ines"))
    assert Index.load(out).search("bid", where={"id": "bid.docx"})[0].text == "We bid ten."


@pytest.mark.parametrize("part", ["body", "header", "footnote"])
@pytest.mark.parametrize("tag", ["</w:t>", "</w:r>", "</w:p>"])
def test_a_word_file_with_an_unclosed_tag_is_refused(tmp_path, part, tag):
    broken = paragraph("One").replace(tag, "") + paragraph("Two")
    with pytest.raises(DsiError, match=r"could not be read .*; .*save it as \.docx"):
        text_of(tmp_path, "a.docx", word(**{"body": paragraph("Whole"), part: broken}))


def test_a_word_that_a_pdf_breaks_is_found_whole_and_in_parts(tmp_path):
    lines = "a night-", "train with a time-", "table, form AB-", "12, and re-", "funds on refunds"
    text = text_of(tmp_path, "a.pdf", pdf(" ".join(f"({line}) Tj T*" for line in lines)))
    assert text == "a night\u2010train with a time\u2010table, form AB-12, and refunds on refunds"
    for query in ("night train", "timetable", "AB-12"):
        assert set(words(query, "english")) <= set(words(text, "english"))
    ((start, end),) = matches(text, set(words("timetable", "english")), "english")
    assert text[start:end] == "time\u2010table"


def test_a_pdfs_form_accents_and_pages_with_no_text(tmp_path, capsys):
    drawn = r"[(K) -111 (\310) 444 (oln, l\302eau)] TJ"
    assert text_of(tmp_path, "a.pdf", pdf(drawn, "", "")) == "K\u00f6ln, l\u00b4eau"
    assert "a.pdf has no text on 2 of 3 pages" in capsys.readouterr().err
    assert text_of(tmp_path, "b.pdf", pdf("Name:", filled="Ada Byron")) == "Name:\nAda Byron"


def test_an_embedded_picture_is_no_text_and_keeps_the_lines(tmp_path):
    picture = "data:image/png;base64," + "iVBORw0K" * 20 + "\n" + "Gg+/" * 20
    text = text_of(tmp_path, "a.md", f"![plan]({picture})\nAfter")
    assert text == "![plan](data:image/png;base64,\n)\nAfter"


LOCKED = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'1' * 64}>/U<{'2' * 64}>>>/Root"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.html", lambda: "<div>" * 40_000 + "Deep", "nests its tags over"),
        ("a.html", lambda: "<p>" * (limits.TAGS + 1), "over the limit of 2,000,000 tags"),
        ("a.html", lambda: "<p" + " a=1" * 5_000 + ">x", "5,000 attributes or more"),
        ("a.docx", lambda: word("<w:p/>" * limits.TAGS), "over the limit of 2,000,000 tags"),
        ("a.pdf", lambda: pdf("x").replace("/Root", LOCKED), "a copy that has no password"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, name, content, message):
    with pytest.raises(DsiError, match=message):
        text_of(tmp_path, name, content())


def test_an_empty_notebook_is_neither_a_scan_nor_unreadable(tmp_path, capsys):
    saved(tmp_path, "a.ipynb", json.dumps({"nbformat": 4, "metadata": {}, "cells": []}))
    saved(tmp_path, "b.md", "x")
    corpus, notes = read_corpus(tmp_path), capsys.readouterr().err
    assert (list(corpus.places), corpus.unreadable) == (["b.md"], [])
    assert "a.ipynb has no text to show" in notes
