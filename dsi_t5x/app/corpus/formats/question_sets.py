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

from dsi_t5x.app.corpus.columns import DOCUMENTS
from dsi_t5x.app.corpus.fields import WrittenNumber, to_document, to_judgement, to_query
from dsi_t5x.errors import DsiError
from dsi_t5x.records import Document, Judgement, Query

Record = Document | Query | Judgement
Fields = Mapping[str, Any]

_PASSAGES = "positive_ctxs negative_ctxs hard_negative_ctxs positive_passages negative_passages"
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
        return "SQuAD", _squad
    if "positive_ctxs" in fields or "positive_passages" in fields:
        return "DPR or Tevatron", _with_passages
    is_on_hub = all(isinstance(fields.get(name), Mapping) for name in ("document", "question"))
    if is_on_hub or (
        "question_text" in fields and {"document_tokens", "document_text"} & {*fields}
    ):
        return "Natural Questions", _natural_question
    if "text_id" in fields and _DSI_PROMPT.match(str(fields.get("text"))):
        return "DSI-transformers", _dsi
    if "context" in fields and "question" in fields:
        others = [str(name) for name in fields if name != "context"]
        return None if DOCUMENTS.candidates("text", others) else ("SQuAD", _squad)
    return None


def _squad(place: str, article: Fields) -> Iterator[Record]:
    """As Hugging Face lays it out, one row is an article, its paragraph and its question."""
    title = article.get("title")
    for paragraph in article.get("paragraphs") or [article] * ("context" in article):
        name = f"{title or 'paragraph'}#{_digest(text := paragraph['context'])}"
        yield (document := to_document(place, name, text, (title or "").replace("_", " ")))
        for question in [article] if paragraph is article else paragraph.get("qas", ()):
            grade = int(question.get("is_impossible") not in (True, "1", "True", "true"))
            yield from _asked(place, question.get("id"), question["question"], document.id, grade)


def _with_passages(place: str, row: Fields) -> Iterator[Record]:
    """DPR's, and Tevatron's names for the same. Negative passages are documents too."""
    for kind in _PASSAGES.split():
        for passage in row.get(kind, ()):
            name = passage.get("passage_id") or passage.get("psg_id") or _digest(passage["text"])
            name = passage.get("docid", name)
            yield (document := to_document(place, name, passage["text"], passage.get("title")))
            if kind.startswith("positive"):
                question = row["question" if kind.endswith("ctxs") else "query"]
                yield from _asked(place, row.get("query_id"), question, document.id)


def _natural_question(place: str, row: Fields) -> Iterator[Record]:
    """A page is named by its title, and its text is its tokens without the markup."""
    name, question, title = map(row.get, ("example_id", "question_text", "document_title"))
    if "document_tokens" in row:
        tokens = [(token["token"], token["html_token"]) for token in row["document_tokens"]]
    elif "document_text" in row:
        tokens = [(word, _HTML_TOKEN.fullmatch(word)) for word in row["document_text"].split(" ")]
    else:  # As on the Hugging Face hub.
        name, question, title = row.get("id"), row["question"]["text"], row["document"]["title"]
        tokens = list(zip(*map(row["document"]["tokens"].get, ("token", "is_html")), strict=True))
    if not title:
        address = urllib.parse.urlsplit(html.unescape(row["document_url"]))
        title = urllib.parse.parse_qs(address.query)["title"][0].replace("_", " ")
    yield to_document(place, title, " ".join(word for word, is_tag in tokens if not is_tag), title)
    yield from _asked(place, name, question, title)


def _dsi(place: str, row: Fields) -> Iterator[Record]:
    prompt, _, text = row["text"].partition(":")
    if prompt.lower() == "question":
        yield from _asked(place, None, text, row["text_id"])
    else:
        yield to_document(place, row["text_id"], text)


def _asked(place: str, name: object, text: Any, answer: object, grade: int = 1) -> Iterator[Record]:
    yield (query := to_query(place, name or f"q-{_digest(text)}", text))
    yield to_judgement(place, query.id, answer, grade)


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:12]
