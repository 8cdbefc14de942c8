"""Whether a call on a client's sync side would go round the route that the user chose for a request."""

import asyncio
from typing import Any

from ._remote import client_options

_ROUTING_KEYS = ("transport", "proxy", "proxies", "mounts", "connector")


def may_be_async() -> bool:
    """False only where no event loop runs in this thread, so that a request made here is surely sync."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def customises_only_async(client: Any) -> bool:
    """Whether the client's async side has a transport, proxy or the like that its sync side lacks."""
    options = client_options(client)
    if options.httpx_client:
        return False
    sync_routing = _routing(options.client_args or {})
    if options.httpx_async_client or options.aiohttp_client:
        return not sync_routing
    return bool(_routing(options.async_client_args or {}) - sync_routing)


def _routing(arguments: dict[str, Any]) -> set[str]:
    return {key for key in _ROUTING_KEYS if arguments.get(key)}
