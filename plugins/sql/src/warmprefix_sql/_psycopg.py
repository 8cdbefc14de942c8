"""A connection that gives up on a frozen server. Its kernel still answers, so no timeout of TCP's would."""

import time
from collections.abc import Generator
from typing import Any

import psycopg

SILENT_SECONDS = 10.0


class Connection(psycopg.Connection[Any]):
    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **keywords: Any) -> Any:
        return super().wait(self._until_silent(gen), *arguments, **keywords)

    def _until_silent(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes it several times a second, with whether the socket is ready."""
        heard = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                if ready:
                    heard = time.monotonic()
                elif time.monotonic() - heard > SILENT_SECONDS:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"the server has not answered for {SILENT_SECONDS:g} seconds")
                wanted = exchange.send(ready)
        except StopIteration as end:
            return end.value
