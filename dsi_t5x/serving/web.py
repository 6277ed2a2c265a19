"""`dsi serve`: the search API and its one page. It changes nothing."""

import asyncio
import contextlib
import queue
import socket
from pathlib import Path
from typing import Annotated, Any

import fastapi
import jinja2
import pydantic
import uvicorn
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse

from dsi_t5x import console, limits
from dsi_t5x.errors import DsiError
from dsi_t5x.search.filters import Filter, read_conditions
from dsi_t5x.search.hits import Passage, marked
from dsi_t5x.search.snapshot import checked_queries
from dsi_t5x.serving.guard import OPEN_PATH, Guard, failure, is_loopback
from dsi_t5x.serving.searcher import Asked, Searcher

_LONGEST_QUERY = 4_096
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
Value = str | bool | int | float


class _Query(pydantic.BaseModel, extra="forbid"):
    q: str = pydantic.Field(max_length=_LONGEST_QUERY)
    k: int = pydantic.Field(10, ge=1, le=limits.K)


class SearchParameters(_Query):
    where: list[str] = pydantic.Field([], description="COLUMN=VALUE")
    under: list[str] = pydantic.Field([], description="A folder that ids must begin with.")


class SearchBody(_Query):
    where: dict[str, Value | list[Value]] | None = None
    under: str | list[str] | None = None


class Hit(pydantic.BaseModel):
    id: str
    docid: str
    score: float
    title: str
    text: str
    passage: Passage
    fields: dict[str, Any]


class Hits(pydantic.BaseModel):
    hits: list[Hit]
    notes: list[str] = pydantic.Field([], description="Why the hits may mean little.")


def create_app(searcher: Searcher, token: str | None, on_loopback: bool) -> fastapi.FastAPI:
    # FastAPI's pages for reading the schema load their scripts from other hosts.
    app = fastapi.FastAPI(title="dsi serve", docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token, on_loopback=on_loopback)
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")

    async def answer(text: str, k: int, allowed: Filter) -> dict[str, Any]:
        [text] = checked_queries([text], k)
        return await asyncio.wrap_future(searcher.submit(Asked(text, k, allowed)))

    @app.get("/search", response_model=Hits)
    async def search(asked: Annotated[SearchParameters, fastapi.Query()]) -> JSONResponse:
        allowed = Filter.of(read_conditions(asked.where), asked.under)
        return JSONResponse(await answer(asked.q, asked.k, allowed))

    @app.post("/search", response_model=Hits)
    async def search_by_body(asked: SearchBody) -> JSONResponse:
        return JSONResponse(await answer(asked.q, asked.k, Filter.of(asked.where, asked.under)))

    @app.get(OPEN_PATH)
    async def health() -> dict[str, str | int]:
        return {"status": "ok", "documents": searcher.snapshot.stored.manifest.documents}

    @app.get("/", include_in_schema=False)
    async def page(
        q: Annotated[str, fastapi.Query(max_length=_LONGEST_QUERY)] = "",
    ) -> HTMLResponse:
        found = await answer(q, 10, Filter()) if q.strip() else {"hits": []}
        return HTMLResponse(template.render(found, query=q, marked=marked), headers=_PAGE_HEADERS)

    @app.exception_handler(DsiError)
    async def mistake(_: fastapi.Request, error: DsiError) -> JSONResponse:
        return failure(400, str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: fastapi.Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        return failure(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}")

    @app.exception_handler(queue.Full)
    async def busy(_: fastapi.Request, error: queue.Full) -> JSONResponse:
        return failure(503, "too many queries are waiting; try again", {"Retry-After": "1"})

    return app


def serve(location: str, host: str, port: int, token: str | None) -> None:
    """Takes the port first, so that a mistake shows at once, and listens once it has compiled."""
    with socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP
    ) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            raise DsiError(
                f"{host}:{port}: {error.strerror}; choose another --port or --host"
            ) from error
        address, port = listener.getsockname()[:2]
        if not (is_loopback(address) or token):
            console.note("With no --token, anyone who can reach this machine can read the index.")
        console.note("Compiling.")
        with contextlib.closing(Searcher(location)) as searcher:
            app = create_app(searcher, token, is_loopback(address))
            config = uvicorn.Config(app, log_level="warning", http="h11", ws="none", backlog=1_024)
            config.load()
            listener.listen(1_024)
            console.note(f"Ready at http://{f'[{address}]' if ':' in address else address}:{port}")
            with contextlib.suppress(KeyboardInterrupt):
                uvicorn.Server(config).run([listener])
