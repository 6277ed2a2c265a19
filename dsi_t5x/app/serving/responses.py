"""Pages for people, and errors for them and for programs."""

import zlib
from pathlib import Path
from typing import Any

import jinja2
from fastapi.responses import HTMLResponse, JSONResponse, Response
from starlette.requests import HTTPConnection

from dsi_t5x import console
from dsi_t5x.app.search.filters import as_conditions

LONGEST_QUERY = 4_096
_PAGES = "/", "/document"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_BY_STATUS = {
    401: {"WWW-Authenticate": 'Basic realm="dsi", charset="UTF-8"'},
    503: {"Retry-After": "1"},
}


def checksum(text: str) -> int:
    """A link has that of its excerpt, and so can tell when other text has taken its place."""
    return zlib.crc32(text.encode())


def page(request: HTTPConnection, status: int = 200, **values: Any) -> Response:
    """It names the index only once the request has passed the guard."""
    html = _TEMPLATES.get_template("page.html").render(
        values,
        index=request.scope.get("index"),
        asked=request.query_params,
        top="../" * (request.scope["path"].count("/") - 1) or "./",
        longest=LONGEST_QUERY,
        checksum=checksum,
        as_conditions=as_conditions,
        snippet=console.snippet,
    )
    return HTMLResponse(html, status, _HEADERS | _BY_STATUS.get(status, {}))


def failure(request: HTTPConnection, status: int, message: str) -> Response:
    message = message.encode(errors="replace").decode()
    is_lost_browser = status == 404 and "text/html" in request.headers.get("accept", "")
    if is_lost_browser or request.scope["path"] in _PAGES:
        return page(request, status, error=message)
    return JSONResponse({"error": message}, status, _BY_STATUS.get(status))
