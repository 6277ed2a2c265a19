"""What a request must pass before it is read: its Host header, its token and its size."""

import base64
import contextlib
import ipaddress
import re
import secrets

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from dsi_t5x.app.serving.responses import failure

MOST_BYTES = 65_536
OPEN_PATH = "/health"
_NO_TOKEN = "the token is missing or wrong; give it as a Bearer token, or as a browser's password"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """On loopback, another Host means that a web page has pointed its own name at this machine."""

    def __init__(self, app: ASGIApp, token: str | None, on_loopback: bool) -> None:
        self._app, self._token, self._on_loopback = app, token, on_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        app = failure(HTTPConnection(scope), *refusal) if refusal else self._app
        await app(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        if self._on_loopback and not is_loopback(re.sub(r":\d*$", "", headers.get("host", ""))):
            return 400, "the Host header does not name this machine; use localhost"
        if self._token and scope["path"] != OPEN_PATH and not self._has_token(headers):
            return 401, _NO_TOKEN
        if "transfer-encoding" in headers:
            return 411, "the body's length is not given; send Content-Length"
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return 413, f"the body is over {MOST_BYTES:,} bytes; shorten it"
        return None

    def _has_token(self, headers: Headers) -> bool:
        """A browser sends it as the password, with any user name."""
        scheme, _, value = headers.get("authorization", "").partition(" ")
        given = value.strip().encode("latin-1")
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                given = base64.b64decode(given).partition(b":")[2]
        return secrets.compare_digest(given, str(self._token).encode())
