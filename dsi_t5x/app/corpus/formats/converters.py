"""HTML, PDF, Word and notebooks as a title and a text, each through its library."""

import functools
import io
import re
import unicodedata
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dsi_t5x import console, limits
from dsi_t5x.app.corpus import files
from dsi_t5x.app.corpus.columns import Layout
from dsi_t5x.errors import DsiError

Converted = tuple[str, str]
"""The title, and the text."""

VERSION = 3
"""Part of a file's digest. Raise it when a converter's output changes, so that sync reads again."""

_UNSEEN = ("title", "script", "style", "template", "noscript", "nav", "iframe", "dialog", "rt")
_HIDDEN = re.compile(
    r"\nhidden=(?!until-found)|\naria-hidden=true|\nrole=(navigation|menu|search\b)"
    r"|\nstyle=.*(display\s*:\s*none|visibility\s*:\s*hidden)",
    re.IGNORECASE,
)
_CROWDED = re.compile(r"""<\w++(?:\s++[^\s<>="']++(?:=(?:"[^"]*+"|'[^']*+'|[^\s<>]*+))?+){5000}""")
"""lxml's time grows with the square of a tag's attributes."""
_IN_WORDS = ("a", "span", "b", "i", "u", "em", "strong", "mark", "font", "sub", "wbr", "code")
_BLOCKS = ("section", "summary", "address", "caption", "option")
_CONTROLS = dict.fromkeys([*range(32), 0xFFFE, 0xFFFF], " ")  # lxml reads them, and sets none.
_SPACES, _STAND_INS = " \n\t", "\ufdd0\ufdd1\ufdd2"  # html-text would collapse those of <pre>.
_ACCENTS = dict(
    zip(
        "`\xb4\u02c6\u02dc\xaf\u02d8\u02d9\xa8\u02da\u02dd\u02c7\xb8",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        strict=True,
    )
)


def _html(path: Path, content: bytes, layout: Layout) -> Converted:
    """What a browser shows of the page's main part. Headings are written as Markdown's."""
    import html_text
    from lxml import etree
    from w3lib.encoding import html_body_declared_encoding, html_to_unicode

    def parsed(markup: str) -> Any:
        parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
        page = etree.fromstring(markup.encode(), parser)
        if parser.error_log.filter_from_fatals():
            raise DsiError(f"{path} nests its tags over 2,048 deep; close them, or save it as text")
        return page

    _require_few_tags(path, content.count(b"<"))
    if not (encoding := layout.encoding) or html_body_declared_encoding(content):
        encoding, _ = html_to_unicode(None, content)
    markup = content.decode(files.encoding_of(content, encoding), "replace")
    if _CROWDED.search(markup):
        raise DsiError(f"{path} has a tag with 5,000 attributes or more; save it as text")
    # Browsers begin the body by themselves and read on past its end, and lxml does neither.
    page = parsed("<body>" + re.sub(r"(?i)</?(?:html|head|body)\b[^<>]*>", "", markup))
    etree.strip_elements(page, "svg", with_tail=False)
    title = " ".join(page.findtext(".//title", "").split())
    for element in list(page.iter()):
        attributes = "".join(f"\n{name}={value}" for name, value in element.items())
        if _HIDDEN.search(attributes) and element.get("role") != "tabpanel":
            element.tag = "template"
        elif element.tag == "img":
            element.tag, element.text = "label", element.get("alt", "").translate(_CONTROLS)
        elif re.fullmatch("h[1-6]", element.tag):
            element.text = f"{'#' * int(element.tag[1])} {element.text or ''}".translate(_CONTROLS)
    for element in list(page.iter("pre", "code")):
        etree.strip_tags(element, *_IN_WORDS)
    for element in page.iter("a", "span"):
        if not element.tail and element.getnext() is not None:  # Styles set such neighbours apart.
            element.tail = " "
    etree.strip_elements(page, *_UNSEEN, with_tail=False)
    etree.strip_tags(page, *_IN_WORDS)  # html-text puts a space at every tag.
    page = parsed(etree.tostring(page, method="html", encoding=str))  # Joins the pieces of text.
    kept = _CONTROLS | str.maketrans(_SPACES, _STAND_INS)
    for element in page.iter("pre"):
        element.text = (element.text or "").strip("\n").translate(kept)
    mains = [e for e in page.iter() if "main" in (e.tag, e.get("role"))] or [page]
    main = mains[0] if mains[0] in (mains[-1], *mains[-1].iterancestors()) else page
    main = main if "".join(main.itertext()).strip() else page
    text = html_text.etree_to_text(main, newline_tags=html_text.NEWLINE_TAGS.union(_BLOCKS))
    return title, text.translate(str.maketrans(_STAND_INS, _SPACES))


def _pdf(path: Path, content: bytes, layout: Layout) -> Converted:
    import pypdfium2

    with pypdfium2.PdfDocument(content) as pdf:
        pdf.init_forms()
        for page in pdf:  # What was filled in becomes part of the page, once that is loaded again.
            pypdfium2.raw.FPDFPage_Flatten(page, pypdfium2.raw.FLAT_NORMALDISPLAY)
            page.close()
        pages = [_page_text(page.get_textpage()) for page in pdf]
    if (blank := sum(not page.strip() for page in pages)) == len(pages):
        raise DsiError(f"{path} has no text; if it is a scan, run OCR on it first")
    if blank:
        console.note(f"{path} has no text on {blank} of {len(pages)} pages; scans need OCR.")
    text = "\n\f".join(pages)
    words = set(re.findall(r"\w+(?:-\w+)*", text.lower()))

    def rejoined(broken: re.Match[str]) -> str:
        """Where the file does not show which it is, `docids.words` reads U+2010 both ways."""
        first, second = broken.groups()
        if (first + second).lower() in words:
            return first
        is_real = f"{first}-{second}".lower() in words or not second.islower()
        return first + ("-" if is_real else "\u2010")

    # PDFium marks a hyphen at the end of a line with one of these two characters.
    return "", re.sub(r"(?<!\w)(\w*)[\x02\ufffe](?=(\w*))", rejoined, text)


def _page_text(page: Any) -> str:
    """TeX draws an accent and then, under it, its letter. Beside a letter, it is an apostrophe."""

    @functools.cache
    def composed(pair: str) -> str:
        if found := page.search(pair, match_case=True).get_next():
            (left, _, right, _), letter = page.get_charbox(found[0]), page.get_charbox(found[0] + 1)
            if letter[0] < (left + right) / 2 < letter[2]:
                accented = pair[1].replace("\u0131", "i") + _ACCENTS[pair[0]]
                return unicodedata.normalize("NFC", accented)
        return pair

    text = page.get_text_bounded().replace("\f", "\n").replace("\r", "")
    return re.sub(rf"[{''.join(_ACCENTS)}][A-Za-z\u0131]", lambda pair: composed(pair[0]), text)


def _word(path: Path, content: bytes, layout: Layout) -> Converted:
    """office_oxide reads every comment, and stops in silence at broken XML, so lxml goes first."""
    import office_oxide
    from lxml import etree

    if zipfile.is_zipfile(file := io.BytesIO(content)):  # One with a password is not.
        parts = (archive := zipfile.ZipFile(file)).infolist()
        files.require_unpacked_size(path, sum(part.file_size for part in parts))
        kept = {p.filename: archive.read(p) for p in parts if "media/" not in p.filename}
        _require_few_tags(path, sum(markup.count(b"<") for markup in kept.values()))
        with zipfile.ZipFile(checked := io.BytesIO(), "w") as copy:
            for name, markup in kept.items():
                if name.endswith(".xml") and not name.startswith(("customXml/", "docProps/")):
                    root = etree.fromstring(markup, etree.XMLParser(huge_tree=True))
                    if root.tag.endswith("}comments") and not layout.word_comments:
                        markup = etree.tostring(etree.Element(root.tag, nsmap=root.nsmap))
                copy.writestr(name, markup)
        content = checked.getvalue()
    text = office_oxide.Document.from_bytes(content, "docx").plain_text()
    return "", re.sub(r"\n+", "\n\n", text).replace("\u2011", "-")


def _notebook(path: Path, content: bytes, layout: Layout) -> Converted:
    """The cells, without their output."""
    import nbformat

    notebook = nbformat.convert(nbformat.reader.reads(content), 4)
    return "", "\n\n".join(cell.source for cell in notebook.cells)


def _require_few_tags(path: Path, count: int) -> None:
    if count > limits.TAGS:
        raise DsiError(f"{path} is over the limit of {limits.TAGS:,} tags; split it")


BY_SUFFIX: dict[str, Callable[[Path, bytes, Layout], Converted]] = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
    ".pdf": _pdf,
    ".docx": _word,
    ".ipynb": _notebook,
}
