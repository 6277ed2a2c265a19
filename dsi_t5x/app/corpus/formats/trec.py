"""TREC's documents and topics: SGML, whose tags need not close and whose `&` may stand bare."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from dsi_t5x.app.corpus import files
from dsi_t5x.app.corpus.columns import Layout
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Row

_RECORD_TAG = re.compile(r"(</?(?:doc|top|topic)(?:\s[^<>]*)?>)", re.IGNORECASE)
_TAG = re.compile(r"<(/?[A-Za-z][\w.-]*+)[^<>]*>")
_ATTRIBUTE = re.compile(r"""\b(number|id|title)=(["'])(.*?)\2""")
_LABEL = re.compile(r"^(?:Number|Topic|Description|Narrative):\s*")
_TITLES = ("title", "headline", "head", "hl", "ti")
_PARTS = dict.fromkeys(_TITLES, "title") | {"docno": "id", "text": "text", "dochdr": "header"}


def is_trec(opening: str) -> bool:
    return opening.startswith("<") and bool(_RECORD_TAG.search(opening))


def read_trec(path: Path, layout: Layout) -> Iterator[Row]:
    start, tag, parts, size = "", "", [], 0
    for place, line in files.read_lines(path, layout):
        for i, piece in enumerate(_RECORD_TAG.split(line)):
            if i % 2 == 0 and start:
                files.require_record_size(start, size := size + len(piece))
                parts.append(piece)
            elif i % 2 and piece.startswith("</") and start:
                given = {name: html.unescape(v) for name, _, v in _ATTRIBUTE.findall(tag)}
                yield start, (_document if tag[1] in "dD" else _topic)(given, "".join(parts))
                start = ""
            elif i % 2 and (start or piece.startswith("</")):
                raise DsiError(f"{place}: {piece[:20]} is out of turn; open and close each record")
            elif i % 2:
                start, tag, parts, size = place, piece, [], 0
    if start:
        raise DsiError(f"{start}: {tag[:20]} is never closed; get the whole file")


def _document(attributes: dict[str, str], body: str) -> dict[str, str]:
    """With no <TEXT>, the text is all that is not the number, the title or a web page's header."""
    found: dict[str, list[str]] = {part: [] for part in ("id", "title", "text", "header", "rest")}
    part, closing = "rest", ""
    for tag, text in _tagged(body):
        if tag == closing:
            part, closing = "rest", ""
        elif not closing and tag in _PARTS:
            part, closing = _PARTS[tag], f"/{tag}"
        if text:
            found[part].append(text)
    name, title = (" ".join(found[part]) or attributes.get(part, "") for part in ("id", "title"))
    return {"docno": name, "title": title, "text": "\n".join(found["text"] or found["rest"])}


def _topic(attributes: dict[str, str], body: str) -> dict[str, str]:
    fields = {
        tag: _LABEL.sub("", " ".join(text.split()))
        for tag, text in _tagged(body)
        if tag and text and not tag.startswith("/")
    }
    return fields if fields.keys() & {"num", "number"} else attributes | fields


def _tagged(body: str) -> Iterator[tuple[str, str]]:
    """Each tag's name in lower case, and the text up to the next tag."""
    pieces = ["", *_TAG.split(body)]
    for tag, text in zip(pieces[::2], pieces[1::2], strict=True):
        yield tag.lower(), html.unescape(text).strip()
