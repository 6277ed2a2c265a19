"""HTML, PDF, Word and notebooks as a title and a text, each through its library."""

import io
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

from dsi_t5x.corpus import files

Converted = tuple[str, str]
"""The title, and the text."""

_UNSEEN = ["head", "title", "script", "style", "template", "noscript", "nav", "svg"]
_BLOCKS = re.compile(r"^(p|div|h[1-6]|li|tr|d[td]|pre|section|article|blockquote|table|figure)$")


def _html(path: Path, content: bytes, encoding: str | None) -> Converted:
    """The page's main part, if it marks one. Headings are written as Markdown's."""
    import bs4

    page = bs4.BeautifulSoup(content, "html.parser", from_encoding=encoding)
    title = " ".join(page.title.get_text().split()) if page.title else ""
    main = page.find("main") or page.find(role="main") or page
    for tag in main.find_all(_UNSEEN):
        if tag.name != "head" or not tag.find("body"):  # A head that was never closed holds all.
            tag.extract()
    pieces = []
    for node in main.descendants:
        before = node.previous_sibling
        if any(_BLOCKS.match(getattr(n, "name", None) or "") for n in (node, before)):
            pieces.append("\n\n")
        if isinstance(node, bs4.Tag):
            is_heading = re.fullmatch(r"h[1-6]", node.name)
            gap = {"br": "\n", "td": " ", "th": " "}.get(node.name, "")
            pieces.append("#" * int(node.name[1]) + " " if is_heading else gap)
        elif type(node) is bs4.NavigableString:
            pieces.append(node if node.find_parent("pre") else re.sub(r"\s+", " ", node))
    return title, re.sub(r" *\n\s*\n ?(?! )| *\n\s*\n", "\n\n", "".join(pieces))


def _pdf(path: Path, content: bytes, encoding: str | None) -> Converted:
    import pypdfium2

    with pypdfium2.PdfDocument(content) as pdf:
        pages = [page.get_textpage().get_text_bounded().replace("\f", "\n") for page in pdf]
    # PDFium marks a hyphen at the end of a line with one of these two characters.
    return "", re.sub("[\r\x02\ufffe]", "", "\n\f".join(pages))


def _word(path: Path, content: bytes, encoding: str | None) -> Converted:
    import docx

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        files.require_unpacked_size(path, sum(part.file_size for part in archive.infolist()))
    body = docx.Document(io.BytesIO(content)).element.body
    # These are the paragraphs of tables and text boxes too, with any tracked insertions.
    paragraphs = body.xpath(".//w:p[not(ancestor::*[local-name()='Fallback'])]")
    runs = (p.xpath("w:r | */w:r[not(parent::w:moveFrom)]") for p in paragraphs)
    return "", "\n\n".join(filter(None, ("".join(run.text for run in own) for own in runs)))


def _notebook(path: Path, content: bytes, encoding: str | None) -> Converted:
    """The cells, without their output."""
    import nbformat

    notebook = nbformat.convert(nbformat.reader.reads(content), 4)
    return "", "\n\n".join(cell.source for cell in notebook.cells)


CONVERTERS: dict[str, Callable[[Path, bytes, str | None], Converted]] = {
    ".html": _html,
    ".htm": _html,
    ".xhtml": _html,
    ".pdf": _pdf,
    ".docx": _word,
    ".ipynb": _notebook,
}
