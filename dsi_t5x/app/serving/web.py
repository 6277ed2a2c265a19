"""`dsi serve`: the search API and its pages. It changes nothing."""

import asyncio
import contextlib
import functools
import queue
import socket
from pathlib import Path
from typing import Annotated, Any, TypeVar

import fastapi
import pydantic
import uvicorn
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response

from dsi_t5x import console, limits
from dsi_t5x.app.search.filters import Filter, read_conditions
from dsi_t5x.app.search.hits import as_json
from dsi_t5x.app.search.snapshot import checked_queries
from dsi_t5x.app.serving.connections import TimedConnection
from dsi_t5x.app.serving.guard import OPEN_PATH, Guard, is_loopback
from dsi_t5x.app.serving.responses import LONGEST_QUERY, checksum, failure, page
from dsi_t5x.app.serving.searcher import Answer, Asked, Searcher
from dsi_t5x.errors import DsiError


class _Query(pydantic.BaseModel, extra="forbid"):
    q: str = pydantic.Field("", max_length=LONGEST_QUERY)
    k: int = pydantic.Field(10, ge=1, le=limits.K)
    passages: bool = pydantic.Field(False, description="Allow several from one document.")
    text: bool = pydantic.Field(True, description="If false, a hit has no text but its passage's.")


class SearchParameters(_Query):
    where: list[str] = pydantic.Field([], description="COLUMN=VALUE")
    under: list[str] = pydantic.Field([], description="A folder that ids must begin with.")

    def allowed(self) -> Filter:
        """A form sends its empty fields too."""
        return Filter.of(read_conditions(filter(str.strip, self.where)), filter(None, self.under))


class SearchBody(_Query):
    where: dict[str, Any] | None = None
    under: str | list[str] | None = None


class _PageParameters(SearchParameters, extra="ignore"):
    """A shared address gains parameters on its way, such as `utm_source`."""


class _DocumentParameters(_PageParameters):
    id: str
    start: int = 0
    end: int = 0
    checksum: int | None = None


_T = TypeVar("_T")
InAddress = Annotated[_T, fastapi.Query()]


def create_app(searcher: Searcher, token: str | None, on_loopback: bool) -> fastapi.FastAPI:
    name = Path(searcher.snapshot.stored.location).resolve().name

    async def describe(request: fastapi.Request) -> None:
        size = console.counted(searcher.snapshot.stored.manifest.documents, "document")
        request.scope["index"] = {"name": name, "size": size}

    # FastAPI's pages for reading the schema load their scripts from other hosts.
    app = fastapi.FastAPI(title="dsi serve", docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token, on_loopback=on_loopback)
    pages = functools.partial(
        app.get, include_in_schema=False, dependencies=[fastapi.Depends(describe)]
    )

    async def answer(asked: _Query, allowed: Filter) -> Answer:
        [text] = checked_queries([asked.q], asked.k)
        future = searcher.submit(Asked(text, asked.k, allowed, asked.passages))
        return await asyncio.wrap_future(future)

    async def json_answer(asked: _Query, allowed: Filter) -> Response:
        found = await answer(asked, allowed)
        hits = {"hits": [as_json(hit, asked.text) for hit in found.hits]}
        return JSONResponse(hits | {"notes": found.notes} if found.notes else hits)

    @app.get("/search", response_model=Answer)
    async def search(asked: InAddress[SearchParameters]) -> Response:
        return await json_answer(asked, asked.allowed())

    @app.post("/search", response_model=Answer)
    async def search_by_body(asked: SearchBody) -> Response:
        return await json_answer(asked, Filter.of(asked.where, asked.under))

    @app.get(OPEN_PATH)
    async def health() -> dict[str, str | int]:
        return {"status": "ok", "documents": searcher.snapshot.stored.manifest.documents}

    @pages("/")
    async def search_page(request: fastapi.Request, asked: InAddress[_PageParameters]) -> Response:
        found = vars(await answer(asked, asked.allowed())) if asked.q.strip() else {}
        return page(request, **found, passages=asked.passages)

    @pages("/document")
    def document_page(request: fastapi.Request, asked: InAddress[_DocumentParameters]) -> Response:
        document, span = (latest := searcher.latest()).required(asked.id), (asked.start, asked.end)
        if checksum(document.text[slice(*span)]) != asked.checksum:
            passage = latest.passage(document, asked.q)
            span = passage.shown if passage.matches else (0, 0)
        return page(request, document=document, span=span, passages=asked.passages)

    @app.exception_handler(404)
    async def unknown(request: fastapi.Request, _: Exception) -> Response:
        await describe(request)
        return failure(request, 404, "there is nothing at this address")

    @app.exception_handler(DsiError)
    async def mistake(request: fastapi.Request, error: DsiError) -> Response:
        return failure(request, 400, str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(request: fastapi.Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        name = ".".join(part for part in first["loc"][1:] if isinstance(part, str)) or "body"
        return failure(request, 422, f"the value of {name} is wrong: {first['msg']}")

    @app.exception_handler(queue.Full)
    async def busy(request: fastapi.Request, _: queue.Full) -> Response:
        return failure(request, 503, "too many queries are waiting; try again")

    return app


def serve(location: str, host: str, port: int, token: str | None) -> None:
    """Takes the port first, so that a mistake shows at once, and listens once it has compiled."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family, proto=socket.IPPROTO_TCP) as listener:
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
            config = uvicorn.Config(
                app, log_level="warning", http=TimedConnection, ws="none", backlog=1_024
            )
            config.load()
            listener.listen(1_024)
            console.note(f"Ready at http://{f'[{address}]' if ':' in address else address}:{port}")
            with contextlib.suppress(KeyboardInterrupt):
                uvicorn.Server(config).run([listener])
