"""`dsi mcp`: two tools for assistants, which only read."""

from collections.abc import Callable
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from dsi_t5x.app.search.current import Current, Result
from dsi_t5x.app.search.filters import Filter
from dsi_t5x.app.search.hits import as_json
from dsi_t5x.app.search.snapshot import Snapshot, checked_queries
from dsi_t5x.errors import DsiError

_MOST_HITS, _MOST_CHARACTERS = 50, 50_000
_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_WHERE = "For each field, the value that it must have, or a list of those that it may have."


def create_server(location: str) -> MCPServer:
    current, server = Current(location), MCPServer("dsi", log_level="WARNING")

    def read(call: Callable[[Snapshot], Result]) -> Result:
        try:
            return current.read(call)
        except DsiError as error:
            raise ToolError(str(error)) from error

    @server.tool(annotations=_READS)
    def search(
        query: Annotated[str, Field(description="A question, some words or an exact term.")],
        k: Annotated[int, Field(ge=1, le=_MOST_HITS, description="How many hits.")] = 5,
        where: Annotated[dict[str, Any] | None, Field(description=_WHERE)] = None,
        under: Annotated[str | None, Field(description="A folder that ids must be in.")] = None,
        passages: Annotated[bool, Field(description="Allow several from one document.")] = False,
    ) -> dict[str, Any]:
        """Searches the indexed documents, and returns the best passage of each that is found."""

        def call(snapshot: Snapshot) -> dict[str, Any]:
            texts, allowed = checked_queries([query], k), Filter.of(where, under)
            [hits] = snapshot.search(texts, k, allowed, passages=passages)
            short = [as_json(hit, with_text=False) for hit in hits]
            return {"hits": short, "notes": snapshot.notes(query, hits, allowed)}

        return read(call)

    @server.tool(annotations=_READS)
    def read_document(
        id: Annotated[str, Field(description="A hit's id.")],
        start: Annotated[int, Field(ge=0, description="The character to begin at.")] = 0,
        length: Annotated[int, Field(ge=1, le=_MOST_CHARACTERS)] = 20_000,
    ) -> dict[str, Any]:
        """Reads a document as it was indexed. If it goes on, `next_start` says where."""
        document, end = read(lambda snapshot: snapshot.required(id)), start + length
        return {
            "id": document.id,
            "title": document.title,
            "text": document.text[start:end],
            "fields": document.fields,
            "next_start": end if end < len(document.text) else None,
        }

    return server
