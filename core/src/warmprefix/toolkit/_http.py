"""What only an SDK's httpx client sees of a request: the tries that the SDK repeats, and the connection."""

import socket
from functools import partial
from inspect import iscoroutinefunction
from typing import Any

from .._attempt import MANAGED_HEADER, current_attempt
from .._failures import LOST_ANSWER_STATUSES
from .._hosts import session_header


def observe(http_client: Any) -> None:
    """Add our hooks to the client, once. They do nothing outside an attempt."""
    hooks = getattr(http_client, "event_hooks", None)
    if not isinstance(hooks, dict):
        return
    if _on_request in hooks["request"] or _on_async_request in hooks["request"]:
        return
    is_async = iscoroutinefunction(http_client.send)
    on_request, on_response = (_on_async_request, _on_async_response) if is_async else (_on_request, _on_response)
    hooks["response"].insert(0, on_response)  # The user's own may raise.
    hooks["request"].append(on_request)


def _on_request(request: Any) -> None:
    attempt = current_attempt()
    attempt.unanswered += 1
    if attempt.managed:
        request.headers[MANAGED_HEADER] = "1"
    if attempt.session and (name := session_header(request.url.host)):
        request.headers.setdefault(name, attempt.session)


def _on_response(response: Any) -> None:
    attempt = current_attempt()
    attempt.hang_up = partial(_hang_up, response)
    if response.status_code not in LOST_ANSWER_STATUSES:
        attempt.unanswered = max(attempt.unanswered - 1, 0)


async def _on_async_request(request: Any) -> None:
    _on_request(request)


async def _on_async_response(response: Any) -> None:
    _on_response(response)


def _hang_up(response: Any) -> bool:
    """End a read that another thread is blocked in. Closing the socket would not wake it."""
    # An HTTP/2 connection is shared, and a closed response's is back in its pool.
    if response.http_version not in ("HTTP/1.0", "HTTP/1.1") or response.is_closed:
        return False
    try:
        response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
    except (KeyError, AttributeError, OSError):  # Not every transport has a socket.
        return False
    return True
