"""Formats whose records hold documents and questions together: SQuAD, DPR, NQ and others.

Where a format names no document or question, the id comes from its text. So it is the same in a
training file and a test file, and no two texts share one.
"""

import hashlib
import html
import re
import urllib.parse
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeGuard

from dsi_t5x.corpus.columns import DOCUMENTS
from dsi_t5x.corpus.fields import WrittenNumber, to_document, to_judgement, to_query
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, Judgement, Query

Record = Document | Query | Judgement
Fields = Mapping[str, Any]

_HTML_TOKEN = re.compile(r"</?[A-Za-z]\S*>")
_LIKE_AN_ID = re.compile(r"[\w.:/#-]*", re.ASCII)
_DSI_PROMPT = re.compile(r"(document|passage|question):\s", re.IGNORECASE)


def unpack(place: str, fields: object) -> list[Record] | None:
    """What a record holds, or None if it is in none of these formats."""
    if is_numbered_text(fields) and not _LIKE_AN_ID.fullmatch(fields[0]):  # GenRet's.
        return list(_asked(place, None, *fields))
    if not isinstance(fields, Mapping) or not (found := _format_of(fields)):
        return None
    name, read = found
    try:
        return list(read(place, fields))
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else "a field is of another type"
        raise DsiError(f"{place}: this looks like {name}, but {cause}; correct it") from error


def is_numbered_text(row: object) -> TypeGuard[list[Any]]:
    """Whether it is a text and then a document's number, as in `["who makes honey", 7]`."""
    return isinstance(row, list) and list(map(type, row)) == [str, WrittenNumber]


def _format_of(fields: Fields) -> tuple[str, Callable[[str, Fields], Iterator[Record]]] | None:
    if isinstance(fields.get("paragraphs"), list):
        return "SQuAD", _squad_article
    if "context" in fields and "question" in fields and _has_no_other_text(fields):
        return "SQuAD", _squad_question
    if "positive_ctxs" in fields:
        return "DPR", _dpr
    if "positive_passages" in fields:
        return "Tevatron's", _tevatron
    if "question_text" in fields and ("document_tokens" in fields or "document_text" in fields):
        return "Natural Questions", _natural_question
    if all(isinstance(fields.get(name), Mapping) for name in ("document", "question")):
        return "Natural Questions", _natural_question_on_the_hub
    if "text_id" in fields and _DSI_PROMPT.match(str(fields.get("text"))):
        return "DSI-transformers", _dsi
    return None


def _has_no_other_text(fields: Fields) -> bool:
    return not DOCUMENTS.candidates("text", [str(name) for name in fields if name != "context"])


def _squad_article(place: str, article: Fields) -> Iterator[Record]:
    for paragraph in article["paragraphs"]:
        yield (document := _paragraph(place, article.get("title"), paragraph["context"]))
        for question in paragraph.get("qas", ()):
            grade = int(not question.get("is_impossible"))
            yield from _asked(place, question.get("id"), question["question"], document.id, grade)


def _squad_question(place: str, row: Fields) -> Iterator[Record]:
    """SQuAD as Hugging Face lays it out, a question to a row."""
    yield (document := _paragraph(place, row.get("title"), row["context"]))
    yield from _asked(place, row.get("id"), row["question"], document.id)


def _paragraph(place: str, title: str | None, text: str) -> Document:
    name = f"{title or 'paragraph'}#{_digest(text)}"
    return to_document(place, name, text, (title or "").replace("_", " "))


def _dpr(place: str, row: Fields) -> Iterator[Record]:
    """Negative passages are documents too."""
    for kind in ("positive_ctxs", "negative_ctxs", "hard_negative_ctxs"):
        for passage in row.get(kind, ()):
            name = passage.get("passage_id") or passage.get("psg_id") or _digest(passage["text"])
            yield (document := to_document(place, name, passage["text"], passage.get("title")))
            if kind == "positive_ctxs":
                yield from _asked(place, None, row["question"], document.id)


def _tevatron(place: str, row: Fields) -> Iterator[Record]:
    for kind in ("positive_passages", "negative_passages"):
        for passage in row.get(kind, ()):
            yield to_document(place, passage["docid"], passage["text"], passage.get("title"))
            if kind == "positive_passages":
                yield from _asked(place, row.get("query_id"), row["query"], passage["docid"])


def _natural_question(place: str, row: Fields) -> Iterator[Record]:
    """A page is named by its title, and its text is its tokens without the markup."""
    if "document_tokens" in row:
        words = [token["token"] for token in row["document_tokens"] if not token["html_token"]]
    else:
        words = [w for w in row["document_text"].split(" ") if not _HTML_TOKEN.fullmatch(w)]
    if not (title := row.get("document_title")):
        address = urllib.parse.urlsplit(html.unescape(row["document_url"]))
        title = urllib.parse.parse_qs(address.query)["title"][0].replace("_", " ")
    yield to_document(place, title, " ".join(words), title)
    yield from _asked(place, row.get("example_id"), row["question_text"], title)


def _natural_question_on_the_hub(place: str, row: Fields) -> Iterator[Record]:
    title, tokens = row["document"]["title"], row["document"]["tokens"]
    words = (w for w, is_tag in zip(tokens["token"], tokens["is_html"], strict=True) if not is_tag)
    yield to_document(place, title, " ".join(words), title)
    yield from _asked(place, row.get("id"), row["question"]["text"], title)


def _dsi(place: str, row: Fields) -> Iterator[Record]:
    prompt, _, text = row["text"].partition(":")
    if prompt.lower() == "question":
        yield from _asked(place, None, text, row["text_id"])
    else:
        yield to_document(place, row["text_id"], text)


def _asked(place: str, name: object, text: str, answer: object, grade: int = 1) -> Iterator[Record]:
    yield (query := to_query(place, name or f"q-{_digest(text)}", text))
    yield to_judgement(place, query.id, answer, grade)


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:12]
