"""Ends connections that have stalled. uvicorn times out only those that idle after a response."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

_SECONDS = 10


class TimedConnection(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check(before=None)

    def shutdown(self) -> None:
        if self.cycle and self.cycle.more_body:
            self.transport.abort()
        else:
            super().shutdown()

    def _check(self, before: object) -> None:
        """Progress is a new request's headers, or more of a response sent."""
        cycle = self.cycle
        now = cycle, cycle and cycle.response_started, self.transport.get_write_buffer_size()
        is_waiting_for_us = cycle and not (cycle.more_body or cycle.response_started)
        if now == before and not is_waiting_for_us:
            self.transport.abort()
        elif self in self.connections:
            self.loop.call_later(_SECONDS, self._check, now)
