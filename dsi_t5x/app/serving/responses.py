"""Pages for people, and errors for them and for programs."""

from pathlib import Path
from typing import Any

import jinja2
from fastapi.responses import HTMLResponse, JSONResponse, Response
from starlette.requests import HTTPConnection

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


def page(request: HTTPConnection, status: int = 200, **values: Any) -> Response:
    """It names the index only once the request has passed the guard."""
    index, asked = request.scope.get("index"), request.query_params
    html = _TEMPLATES.get_template("page.html").render(values, index=index, asked=asked)
    return HTMLResponse(html, status, _HEADERS | _BY_STATUS.get(status, {}))


def failure(request: HTTPConnection, status: int, message: str) -> Response:
    message = message.encode(errors="replace").decode()
    if request.scope["path"] in _PAGES:
        return page(request, status, error=message)
    return JSONResponse({"error": message}, status, _BY_STATUS.get(status))
