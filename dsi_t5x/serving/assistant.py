"""`dsi mcp`: two tools for assistants, which only read."""

from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from dsi_t5x.errors import DsiError
from dsi_t5x.search.current import Current
from dsi_t5x.search.filters import Filter
from dsi_t5x.search.snapshot import Snapshot, checked_queries
from dsi_t5x.serving.searcher import as_json

_MOST_HITS, _MOST_CHARACTERS = 50, 50_000
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
Value = str | bool | int | float


def create_server(location: str) -> MCPServer:
    current, server = Current(location), MCPServer("dsi", log_level="WARNING")

    def read(call: Any) -> dict[str, Any]:
        try:
            return current.read(call)
        except DsiError as error:
            raise ToolError(str(error)) from error

    @server.tool(annotations=_READS)
    def search(
        query: Annotated[str, Field(description="A question, some words or an exact term.")],
        k: Annotated[int, Field(ge=1, le=_MOST_HITS, description="How many documents.")] = 5,
        where: Annotated[
            dict[str, Value | list[Value]] | None,
            Field(description="Values that fields must have."),
        ] = None,
        under: Annotated[
            str | None, Field(description="A folder that ids must begin with.")
        ] = None,
    ) -> dict[str, Any]:
        """Searches the indexed documents, and returns the best passage of each that is found."""

        def call(snapshot: Snapshot) -> dict[str, Any]:
            [hits] = snapshot.search(checked_queries([query], k), k, Filter.of(where, under))
            short = [{n: v for n, v in as_json(hit).items() if n != "text"} for hit in hits]
            return {"hits": short, "notes": snapshot.notes(query, hits)}

        return read(call)

    @server.tool(annotations=_READS)
    def read_document(
        id: Annotated[str, Field(description="A hit's id.")],
        start: Annotated[int, Field(ge=0, description="The character to begin at.")] = 0,
        length: Annotated[int, Field(ge=1, le=_MOST_CHARACTERS)] = 20_000,
    ) -> dict[str, Any]:
        """Reads a document as it was indexed. If it goes on, `next_start` says where."""

        def call(snapshot: Snapshot) -> dict[str, Any]:
            if (document := snapshot.document(id)) is None:
                raise DsiError(f"there is no document {id!r}; give an id that search returned")
            end = start + length
            return {
                "id": document.id,
                "title": document.title,
                "text": document.text[start:end],
                "fields": document.fields,
                "next_start": end if end < len(document.text) else None,
            }

        return read(call)

    return server
