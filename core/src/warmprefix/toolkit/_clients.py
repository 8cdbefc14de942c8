"""The SDKs' default clients, which the conversations of a process share."""

import asyncio
import math
import os
from collections.abc import AsyncGenerator, Callable, Hashable
from typing import Any

from .._memory import Table

_clients = Table[Any](16)  # Keyed by objects, since a client serves only its own process.
_closers: dict[Hashable, AsyncGenerator[None, None]] = {}


def default_client(create: Callable[[bool], Any], asynchronous: bool, environment: tuple[str, ...]) -> Any:
    """One client for each event loop, process and set of environment variables."""
    loop = asyncio.get_running_loop() if asynchronous else None
    variables = tuple((name, os.environ[name]) for name in os.environ if name.startswith(environment))
    key = (create, loop, os.getpid(), variables)
    client = _clients.get(key)
    if client is not None:
        return client

    client = create(asynchronous)
    _clients.put(key, client, math.inf)
    if asynchronous:
        _close_with_loop(key, client)
    return client


def _close_with_loop(key: Hashable, client: Any) -> None:
    """Connections must close on their own loop. Its only shutdown hook is that it closes open async generators."""

    async def closer() -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            _clients.pop(key)
            del _closers[id(client)]
            await getattr(client, "aio", client).__aexit__(None, None, None)

    if hasattr(getattr(client, "aio", client), "__aexit__"):
        generator = _closers[id(client)] = closer()
        next(generator.asend(None).__await__(), None)  # Runs it up to its yield, which tells the loop of it.
